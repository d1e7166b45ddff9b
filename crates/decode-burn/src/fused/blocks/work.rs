//! What a block is given when it is loaded, and when it runs.

use burn_cubecl::cubecl::prelude::Client;
use decode_checkpoint::{self as checkpoint, Architecture, NormKind};

use crate::fused::gpu::Gpu;
use crate::fused::kernels::call::{DeviceCall, Pool};
use crate::fused::kernels::normalise::Norm;
use crate::fused::kernels::product::After;
use crate::fused::places::Reach;
use crate::fused::projection::Projection;
use crate::fused::store::{Contents, Layout, Store};
use crate::fused::workspace::Buffers;
use crate::{Error, Result};

/// Gathers what the blocks of a model keep, as they are loaded.
pub(crate) struct Loading<'a> {
    pub(crate) gpu: &'a Gpu,
    pub(crate) architecture: &'a Architecture,
    pub(crate) stores: Vec<Layout>,
    pub(crate) reach: Reach,
}

impl Loading<'_> {
    /// Asks for a store, and returns its place in [`Work::stores`].
    pub(crate) fn store(&mut self, pool: Pool, contents: Contents) -> usize {
        self.stores.push(Layout { pool, contents });
        self.stores.len() - 1
    }

    /// Joins projections that read the same inputs, and compiles their product for every size of call.
    pub(crate) fn projection(
        &self,
        norm: Option<&checkpoint::Norm>,
        parts: &[&checkpoint::Projection],
        after: After,
    ) -> Result<Projection> {
        Projection::load(self.gpu, norm, parts, after).inspect(|projection| projection.compile(self.gpu.client()))
    }

    pub(crate) fn norm(&self, norm: &checkpoint::Norm) -> Result<Norm> {
        self.norms(std::slice::from_ref(norm))
    }

    /// One norm for each of some groups of numbers.
    pub(crate) fn norms(&self, norms: &[checkpoint::Norm]) -> Result<Norm> {
        let (kind, epsilon) = (norms[0].kind, norms[0].epsilon);
        require(norms.iter().all(|norm| (norm.kind, norm.epsilon) == (kind, epsilon)), "groups with unlike norms")?;
        let mut numbers: Vec<f32> = norms.iter().flat_map(|norm| norm.weight.iter().copied()).collect();
        let len = numbers.len();
        for norm in norms {
            numbers.extend(norm.bias.clone().unwrap_or_else(|| vec![0.0; norm.weight.len()]));
        }
        let centres = match kind {
            NormKind::Rms => false,
            NormKind::Layer => true,
        };
        Ok(Norm { numbers: self.gpu.upload(&numbers)?, len, centres, epsilon })
    }
}

/// Refuses what the model has, unless `holds`.
pub(crate) fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Unsupported { what: what.into() }) }
}

/// The bytes that a block needs in each of [`Buffers::scratch`].
pub(crate) type Room = [usize; 4];

/// One call. The launches for it are replayed for others, so nothing in it may shape them but the nodes that it has room
/// for, and the parts into which its longest path can be split.
#[derive(Clone, Copy)]
pub(crate) struct Work<'a> {
    pub(crate) client: &'a Client,
    pub(crate) call: &'a DeviceCall,
    pub(crate) buffers: &'a Buffers,
    pub(crate) stores: &'a [Store],
}
