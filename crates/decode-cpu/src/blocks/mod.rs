//! The kinds of block, one to a file, and the residual connection around each.

mod attention;
mod convolution;
mod delta_net;
mod experts;
mod layer_input;
mod mamba2;
mod mlp;
mod recurrence;
mod router;
mod short_conv;

use attention::Attention;
pub(crate) use attention::{Sight, Tile, View};
pub(crate) use convolution::{Ancestor, ancestors};
use decode_checkpoint as source;
use delta_net::DeltaNet;
use experts::Experts;
use layer_input::LayerInput;
pub(crate) use layer_input::LayerInputs;
use mamba2::Mamba2;
use mlp::Mlp;
use short_conv::ShortConv;

use crate::activations::{Activations, Line};
use crate::band::Band;
use crate::kept::Kept;
use crate::layout::Layout;
use crate::norm::{Norm, write_input};
use crate::packed::{Input, Packed, Panels};
use crate::{Error, kernels};

/// What a block works with.
pub(crate) struct Pass<'a> {
    pub(crate) panels: &'a Panels,
    pub(crate) kept: &'a mut Kept,
    pub(crate) scratch: &'a mut Scratch,
}

/// The buffers that all blocks share.
#[derive(Debug)]
pub(crate) struct Scratch {
    /// The block's input, after its norm.
    pub(crate) input: Input,
    /// Where a block leaves the input of its last product.
    inner: Input,
    pub(crate) outputs: [Activations; 4],
    attention: attention::Buffers,
    experts: experts::Buffers,
    /// The results of a recurrence's heads.
    heads: Vec<Line>,
}

impl Scratch {
    pub(crate) fn new(panels: &Panels) -> Self {
        Self {
            input: panels.input(),
            inner: panels.input(),
            outputs: Default::default(),
            attention: Default::default(),
            experts: Default::default(),
            heads: Vec::new(),
        }
    }
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a model has few blocks")]
enum Block {
    Attention(Attention),
    Mlp(Mlp),
    Experts(Experts),
    LayerInput(LayerInput),
    ShortConv(ShortConv),
    DeltaNet(DeltaNet),
    Mamba2(Mamba2),
}

#[derive(Debug)]
pub(crate) struct Residual {
    before: Option<Norm>,
    block: Block,
    after: Option<Norm>,
    scale: f32,
    state_scale: f32,
}

impl Residual {
    /// `earlier` are the blocks before this one.
    pub(crate) fn load(source: &source::Residual, earlier: &[Self], layout: &mut Layout) -> Result<Self, Error> {
        let source::Residual { before, block, after, scale, state_scale } = source;
        let earlier_attention = |index: usize| match &earlier.get(index)?.block {
            Block::Attention(attention) => Some(attention),
            _ => None,
        };
        let block = match block {
            source::Block::Attention(block) => Block::Attention(Attention::load(block, earlier_attention, layout)?),
            source::Block::Mlp(block) => Block::Mlp(Mlp::load(block, layout)?),
            source::Block::Experts(block) => Block::Experts(Experts::load(block, layout)?),
            source::Block::LayerInput(block) => Block::LayerInput(LayerInput::load(block, layout)?),
            source::Block::ShortConv(block) => Block::ShortConv(ShortConv::load(block, layout)?),
            source::Block::DeltaNet(block) => Block::DeltaNet(DeltaNet::load(block, layout)?),
            source::Block::Mamba2(block) => Block::Mamba2(Mamba2::load(block, layout)?),
        };
        let (before, after) = (Norm::optional(before), Norm::optional(after));
        Ok(Self { before, block, after, scale: *scale, state_scale: *state_scale })
    }

    pub(crate) fn has_experts(&self) -> bool {
        matches!(self.block, Block::Experts(_))
    }

    /// Whether later nodes need anything that this block computes.
    pub(crate) fn keeps_something(&self) -> bool {
        match &self.block {
            Block::Attention(attention) => attention.has_own_cache(),
            Block::ShortConv(_) | Block::DeltaNet(_) | Block::Mamba2(_) => true,
            Block::Mlp(_) | Block::Experts(_) | Block::LayerInput(_) => false,
        }
    }

    /// Moves the state of each band on. With `only_for_logits`, one that asks for no row gets only what is kept.
    pub(crate) fn run(&self, pass: &mut Pass<'_>, bands: &mut [&mut Band], only_for_logits: bool) {
        let level = pass.panels.level();
        if let Block::Experts(experts) = &self.block {
            experts.run(pass, self.before.as_ref(), bands);
            for (band, result) in bands.iter_mut().zip(pass.scratch.experts.results()) {
                self.add(pass.panels, result, &mut pass.scratch.outputs[0], &mut band.state);
            }
            return;
        }
        for band in bands {
            write_input(level, self.before.as_ref(), &band.state, &mut pass.scratch.input);
            let needs_result = !only_for_logits || !band.wanted.is_empty();
            let last_product = match &self.block {
                Block::Attention(block) => block.run(pass, band, needs_result),
                Block::Mlp(block) => block.run(pass),
                Block::LayerInput(block) => block.run(pass, band),
                Block::ShortConv(block) => block.run(pass, band),
                Block::DeltaNet(block) => block.run(pass, band),
                Block::Mamba2(block) => block.run(pass, band),
                Block::Experts(_) => unreachable!("experts take all the bands at once"),
            };
            if needs_result {
                self.add_product(pass, last_product, &mut band.state);
            }
        }
    }

    /// If it is attention, caches for `band` the keys and values of the input that `pass` already holds.
    pub(crate) fn cache_input(&self, pass: &mut Pass<'_>, band: &Band) {
        if let Block::Attention(block) = &self.block {
            block.run(pass, band, false);
        }
    }

    fn add_product(&self, pass: &mut Pass<'_>, matrix: &Packed, state: &mut Activations) {
        let Scratch { inner, outputs: [result, spare, ..], .. } = pass.scratch;
        if self.after.is_none() && self.scale == 1.0 && self.state_scale == 1.0 {
            pass.panels.add_product(matrix, inner, state);
        } else {
            pass.panels.multiply(matrix, inner, result);
            self.add(pass.panels, result, spare, state);
        }
    }

    fn add(&self, panels: &Panels, result: &mut Activations, spare: &mut Activations, state: &mut Activations) {
        if let Some(norm) = &self.after {
            norm.apply_in_place(panels.level(), result, spare);
        }
        let sums = (state.lines_mut().iter_mut(), self.state_scale);
        kernels::add_scaled(panels.level(), sums, (result.lines().iter(), self.scale));
    }
}
