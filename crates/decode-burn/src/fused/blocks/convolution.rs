//! A convolution along a path: a window over the inputs of a node's nearest ancestors.

use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint as checkpoint;

use super::work::{Loading, Work};
use crate::Result;
use crate::fused::kernels::call::Pool;
use crate::fused::kernels::convolve;
use crate::fused::store::Contents;

pub(super) struct Convolution {
    filter: Handle,
    pub(super) channels: usize,
    taps: usize,
    store: usize,
}

impl Convolution {
    pub(super) fn load(loading: &mut Loading, source: &checkpoint::Convolution) -> Result<Self> {
        let checkpoint::Convolution { taps, bias } = source;
        let channels = taps[0].len();
        let mut filter = bias.clone().unwrap_or_else(|| vec![0.0; channels]);
        filter.extend(taps.iter().rev().flatten());
        loading.reach.convolution = loading.reach.convolution.max(Some(taps.len() - 1));
        let store = loading.store(Pool::Convolved, Contents::Numbers(channels));
        Ok(Self { filter: loading.gpu.upload(&filter)?, channels, taps: taps.len(), store })
    }

    pub(super) fn kernel<'a>(&'a self, work: Work<'a>) -> convolve::Convolution<'a> {
        let Self { ref filter, channels, taps, store } = *self;
        convolve::Convolution { filter, channels, taps, kept: work.stores[store].buffer() }
    }
}
