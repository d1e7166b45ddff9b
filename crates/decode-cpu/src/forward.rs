//! One call's way through the blocks.

use decode_core::NodeTable;
use rayon::prelude::*;

use crate::activations::BAND_ROWS;
use crate::band::Band;
use crate::blocks::{Pass, Residual, Scratch};
use crate::head::{Head, Work};
use crate::kept::{Kept, Newcomer};
use crate::weights::Weights;
use crate::{Error, kernels};

/// With experts, this many bands go through each block together, so that an expert's weights are read once for all of
/// them. It is enough for a chunk of a prompt and the drafts beside it.
const BANDS_WITH_EXPERTS: usize = 12;

/// The buffers that calls reuse.
#[derive(Debug)]
pub(crate) struct Forward {
    /// The bands of a pass, which go through a block before any goes on to the next.
    bands: Vec<Band>,
    scratch: Scratch,
    /// The final states of the rows that wait for the output matrix, which takes them a band at a time.
    states: Vec<f32>,
    /// The block after which only a node that asks for a row goes on. A trained head can put it off.
    last_kept: Option<usize>,
}

impl Forward {
    pub(crate) fn new(weights: &Weights, head: Option<&Head>) -> Self {
        let count = if weights.blocks.iter().any(Residual::has_experts) { BANDS_WITH_EXPERTS } else { 1 };
        let bands = std::iter::repeat_with(Band::default).take(count).collect();
        let read_by_head = head.map_or(0, Head::blocks_read);
        let last_kept = weights.blocks.iter().rposition(Residual::keeps_something).map(|last| last.max(read_by_head));
        Self { bands, scratch: Scratch::new(&weights.panels), states: Vec::new(), last_kept }
    }

    /// Lends a trained head its buffers.
    pub(crate) fn work<'a>(&'a mut self, weights: &'a Weights, table: &'a NodeTable, kept: &'a mut Kept) -> Work<'a> {
        Work { weights, table, pass: Pass { panels: &weights.panels, kept, scratch: &mut self.scratch } }
    }

    /// Has `kept` keep `nodes`, and fills `logits` with the rows that they ask for.
    pub(crate) fn run(
        &mut self,
        (weights, mut head): (&Weights, Option<&mut Head>),
        table: &NodeTable,
        kept: &mut Kept,
        nodes: &[Newcomer],
        logits: &mut [f32],
    ) -> Result<(), Error> {
        let mut outputs = logits.chunks_mut(BAND_ROWS * table.limits().vocab_size);
        self.states.clear();
        for nodes in nodes.chunks(self.bands.len() * BAND_ROWS) {
            self.pass((weights, head.as_deref_mut()), table, kept, nodes)?;
            while self.states.len() >= BAND_ROWS * weights.hidden
                && let Some(output) = outputs.next()
            {
                self.write_logits(weights, BAND_ROWS, output);
            }
        }
        if let Some(output) = outputs.next() {
            self.write_logits(weights, self.states.len() / weights.hidden, output);
        }
        Ok(())
    }

    fn pass(
        &mut self,
        (weights, mut head): (&Weights, Option<&mut Head>),
        table: &NodeTable,
        kept: &mut Kept,
        nodes: &[Newcomer],
    ) -> Result<(), Error> {
        let Self { bands, scratch, states, last_kept } = self;
        let (panels, bands) = (&weights.panels, &mut bands[..nodes.len().div_ceil(BAND_ROWS)]);
        for (band, nodes) in bands.iter_mut().zip(nodes.chunks(BAND_ROWS)) {
            band.plan(weights, table, kept, nodes)?;
            weights.embedding.run(panels, table, &band.slots, &mut band.state)?;
            if let Some(inputs) = &weights.layer_inputs {
                inputs.run(panels, table, band, scratch)?;
            }
        }

        let mut work = Work { weights, table, pass: Pass { panels, kept, scratch } };
        let mut going: Vec<&mut Band> = bands.iter_mut().collect();
        for (index, block) in weights.blocks.iter().enumerate() {
            let is_last_kept = Some(index) == *last_kept;
            block.run(&mut work.pass, &mut going, is_last_kept);
            going.retain(|band| !is_last_kept || !band.wanted.is_empty());
            if let Some(head) = &mut head {
                head.follow_block(&mut work, index, &going);
            }
        }

        for band in going {
            weights.final_norm.apply_in_place(panels.level(), &mut band.state, &mut work.pass.scratch.outputs[0]);
            for &row in &band.wanted {
                let start = states.len();
                states.resize(start + weights.hidden, 0.0);
                band.state.read_row(row, &mut states[start..]);
            }
            if let Some(head) = &mut head {
                head.follow(&mut work, band)?;
            }
        }
        kept.finish_pass(table);
        Ok(())
    }

    /// Turns the first `rows` of the final states into logits.
    fn write_logits(&mut self, weights: &Weights, rows: usize, logits: &mut [f32]) {
        let Scratch { input, outputs: [output, ..], .. } = &mut self.scratch;
        input.write(|input| input.write_rows(&self.states[..rows * weights.hidden], weights.hidden));
        self.states.drain(..rows * weights.hidden);
        weights.output.parts(rows, output).for_each(|(index, part)| {
            weights.panels.multiply_part(&weights.output, index, input, part);
            if weights.logit_scale != 1.0 || weights.logit_cap.is_some() {
                kernels::scale_and_cap(weights.panels.level(), part, weights.logit_scale, weights.logit_cap);
            }
        });
        logits.par_chunks_mut(logits.len() / rows).enumerate().for_each(|(row, logits)| {
            output.read_row(row, logits);
            for &token in &weights.suppressed_tokens {
                logits[token as usize] = f32::NEG_INFINITY;
            }
        });
    }
}
