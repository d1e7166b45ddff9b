//! Lets programs catch a panic around a model, as Burn raises one for a shape or a device that it cannot use.
//!
//! The fused path holds CubeCL's buffers directly, and they lack these traits. Burn's tensors hold the same buffers, and
//! have them.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::{BurnModel, Pass, Transformer};

impl UnwindSafe for Transformer {}
impl RefUnwindSafe for Transformer {}

impl<N: UnwindSafe> UnwindSafe for BurnModel<N> {}
impl<N: RefUnwindSafe> RefUnwindSafe for BurnModel<N> {}

impl RefUnwindSafe for Pass<'_> {}
