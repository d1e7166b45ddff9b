//! The description of a model that runners read.

mod attention;
mod feed_forward;
mod head;
mod model;
mod parts;
mod recurrent;
mod rotary;

pub use self::attention::{Attention, KeysAndValues, QueryGrowth};
pub use self::feed_forward::{Experts, LayerInput, LayerInputs, Mlp, Router, Routing, SharedExpert};
pub use self::head::{Assistant, Clusters, DFlash, Head, Mtp};
pub use self::model::{Architecture, Block, LongContext, Residual};
pub use self::parts::{Activation, Norm, NormKind, Projection};
pub use self::recurrent::{Convolution, DeltaNet, Mamba2, ShortConv};
pub use self::rotary::{DynamicScaling, Rotary};
