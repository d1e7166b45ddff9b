//! The blocks of a model, one kind to a file. Each runs a whole `Residual`: it reads the states and moves them on.
//!
//! Each takes its description apart whole, so that a new field does not compile until it is weighed there.

mod attention;
mod convolution;
mod delta_net;
mod experts;
mod layer_input;
mod mamba2;
mod mlp;
mod output;
mod recurrence;
mod short_conv;
mod work;

use decode_checkpoint::{self as checkpoint, KeysAndValues, Residual};

use self::attention::{Attention, Keys};
use self::experts::Experts;
use self::layer_input::LayerInput;
pub(super) use self::layer_input::LayerInputs;
use self::mlp::Mlp;
use self::recurrence::Recurrence;
use self::short_conv::ShortConv;
pub(super) use self::work::{Loading, Room, Work, require};
use super::kernels::call::Extent;
use crate::{Error, Result};

/// Blocks that run one after another.
pub(super) struct Blocks(Vec<Block>);

#[allow(clippy::large_enum_variant, reason = "a model has few blocks")]
enum Block {
    Attention(Attention),
    Mlp(Mlp),
    Experts(Experts),
    LayerInput(LayerInput),
    ShortConv(ShortConv),
    Recurrence(Recurrence),
}

impl Blocks {
    pub(super) fn load(loading: &mut Loading, residuals: &[Residual]) -> Result<Self> {
        Self::load_with(loading, residuals, Keys::Own)
    }

    /// The blocks of a trained head.
    pub(super) fn load_head(loading: &mut Loading, residuals: &[Residual]) -> Result<Self> {
        Self::load_with(loading, residuals, Keys::OfHead)
    }

    fn load_with(loading: &mut Loading, residuals: &[Residual], own_keys: Keys) -> Result<Self> {
        let mut blocks = Self(Vec::with_capacity(residuals.len()));
        for residual in residuals {
            let block = blocks.load_next(loading, residual, own_keys)?;
            blocks.0.push(block);
        }
        Ok(blocks)
    }

    fn load_next(&mut self, loading: &mut Loading, residual: &Residual, own_keys: Keys) -> Result<Block> {
        Ok(match &residual.block {
            checkpoint::Block::Attention(source) => {
                let keys = match source.keys_and_values {
                    KeysAndValues::Own { .. } => own_keys,
                    KeysAndValues::Shared { block } => self.keys_of(block)?,
                };
                Block::Attention(Attention::load(loading, residual, source, keys)?)
            }
            checkpoint::Block::Mlp(source) => Block::Mlp(Mlp::load(loading, residual, source)?),
            checkpoint::Block::Experts(source) => {
                let experts = Experts::load(loading.gpu, residual, source)?;
                experts.compile(loading.gpu.client());
                Block::Experts(experts)
            }
            checkpoint::Block::LayerInput(source) => {
                let earlier = match self.0.last_mut() {
                    Some(Block::Mlp(mlp)) => Some(&mut mlp.output.addition),
                    _ => None,
                };
                Block::LayerInput(LayerInput::load(loading, residual, source, earlier)?)
            }
            checkpoint::Block::ShortConv(source) => Block::ShortConv(ShortConv::load(loading, residual, source)?),
            checkpoint::Block::DeltaNet(source) => {
                Block::Recurrence(Recurrence::load(loading, residual, delta_net::parts(source))?)
            }
            checkpoint::Block::Mamba2(source) => {
                Block::Recurrence(Recurrence::load(loading, residual, mamba2::parts(source))?)
            }
        })
    }

    fn keys_of(&self, block: usize) -> Result<Keys> {
        match self.0.get(block) {
            Some(Block::Attention(owner)) => Ok(Keys::Shared { store: owner.store }),
            _ => Err(Error::Unsupported { what: "keys and values that no earlier block has".into() }),
        }
    }

    /// What the most demanding of them need, for a call with room for `nodes` nodes.
    pub(super) fn room(&self, nodes: usize, extent: &Extent) -> Room {
        let rooms = self.0.iter().map(|block| match block {
            Block::Attention(block) => block.room(nodes),
            Block::Mlp(block) => block.room(nodes),
            Block::Experts(block) => block.room(nodes),
            Block::LayerInput(block) => block.room(nodes),
            Block::ShortConv(block) => block.room(nodes),
            Block::Recurrence(block) => block.room(nodes, extent.scratch_states),
        });
        rooms.fold(Room::default(), widest)
    }

    /// Only caches the keys and values of the first, if it attends.
    pub(super) fn cache_first(&self, work: Work<'_>) {
        if let Some(Block::Attention(block)) = self.0.first() {
            block.cache(work);
        }
    }

    pub(super) fn run(&self, work: Work<'_>) {
        let Work { client, call, buffers, .. } = work;
        for block in &self.0 {
            match block {
                Block::Attention(block) => block.run(work),
                Block::Mlp(block) => block.run(work),
                Block::Experts(block) => block.run(client, call, &buffers.states, buffers.scratch.each_ref()),
                Block::LayerInput(block) => block.run(work),
                Block::ShortConv(block) => block.run(work),
                Block::Recurrence(block) => block.run(work),
            }
        }
    }
}

/// Room for either.
pub(super) fn widest(one: Room, other: Room) -> Room {
    std::array::from_fn(|index| one[index].max(other[index]))
}
