//! DFlash: one pass over the newest token and some masks gives the guesses for every level of a draft.
//!
//! Its keys and values for a node of the model's are made of that node's states after a few of the model's blocks.

use std::collections::HashMap;

use decode_checkpoint::{self as source, Architecture, Rotary};
use decode_core::{Guesses, Node, NodeTable, TokenId};

use super::{Output, Work};
use crate::Error;
use crate::activations::BAND_ROWS;
use crate::band::Band;
use crate::blocks::{Residual, Scratch, Sight, View};
use crate::embedding::Embedding;
use crate::layout::Layout;
use crate::norm::{Norm, write_input};
use crate::packed::Packed;

#[derive(Debug)]
pub(super) struct DFlash {
    taps: Vec<usize>,
    fc: Packed,
    context_norm: Norm,
    block_size: usize,
    mask_token: TokenId,
    embedding: Embedding,
    rotaries: Vec<Rotary>,
    blocks: Vec<Residual>,
    is_causal: bool,
    final_norm: Norm,
    /// For each band of the pass under way, as `[row][tap][hidden]`.
    tapped: Vec<Vec<f32>>,
    /// The slots of the blocks that wait for their pass, one block after another.
    waiting: Vec<usize>,
    /// By the slot of a block's first token, the guesses for each level below it.
    levels: HashMap<usize, Vec<Guesses>>,
}

impl DFlash {
    pub(super) fn load(source: &source::DFlash, model: &Architecture, layout: &mut Layout) -> Result<Self, Error> {
        let source::DFlash {
            taps,
            fc,
            context_norm,
            block_size,
            mask_token,
            embedding,
            embedding_scale,
            rotaries,
            blocks,
            is_causal,
            final_norm,
            output: _,
            logit_scale: _,
            logit_cap: _,
        } = source;
        if *block_size > BAND_ROWS {
            return Err(Error::Unsupported {
                feature: format!("a DFlash head with blocks of over {BAND_ROWS} tokens"),
            });
        }
        Ok(Self {
            taps: taps.clone(),
            fc: layout.projection(fc)?,
            context_norm: Norm::new(context_norm),
            block_size: *block_size,
            mask_token: *mask_token,
            embedding: Embedding::new(model, layout.quantises())
                .for_head(embedding.as_ref())
                .only_scaled(*embedding_scale),
            rotaries: rotaries.clone(),
            blocks: blocks.iter().map(|block| Residual::load(block, &[], layout)).collect::<Result<_, _>>()?,
            is_causal: *is_causal,
            final_norm: Norm::new(final_norm),
            tapped: Vec::new(),
            waiting: Vec::new(),
            levels: HashMap::new(),
        })
    }

    /// How many of the model's first blocks it reads the states of.
    pub(super) fn blocks_read(&self) -> usize {
        self.taps.iter().max().map_or(0, |last| last + 1)
    }

    /// Takes what it needs of `bands` after the model's `block`, and at the last tap caches their keys and values.
    pub(super) fn tap(&mut self, work: &mut Work<'_>, block: usize, bands: &[&mut Band], spare: &mut Band) {
        if !self.taps.contains(&block) {
            return;
        }
        let (weights, width) = (work.weights, self.taps.len() * work.weights.hidden);
        self.tapped.resize_with(self.tapped.len().max(bands.len()), Vec::new);
        for (band, tapped) in bands.iter().zip(&mut self.tapped) {
            let mut state = &band.state;
            if block + 1 == weights.blocks.len() {
                weights.final_norm.apply(weights.panels.level(), state, &mut spare.state);
                state = &spare.state;
            }
            tapped.resize(band.rows() * width, 0.0);
            for (row, of_row) in tapped.chunks_exact_mut(width).enumerate() {
                let places = of_row.chunks_exact_mut(weights.hidden).zip(&self.taps);
                places.filter(|&(_, &tap)| tap == block).for_each(|(place, _)| state.read_row(row, place));
            }
        }
        if block + 1 == self.blocks_read() {
            for (band, tapped) in bands.iter().zip(&self.tapped) {
                spare.place(&self.rotaries, work.table, &band.slots);
                self.cache(work, tapped, spare);
            }
        }
    }

    fn cache(&self, work: &mut Work<'_>, tapped: &[f32], band: &mut Band) {
        let (panels, Scratch { input, .. }) = (work.pass.panels, &mut *work.pass.scratch);
        input.write(|input| input.write_rows(tapped, tapped.len() / band.rows()));
        panels.multiply(&self.fc, input, &mut band.state);
        write_input(panels.level(), Some(&self.context_norm), &band.state, input);
        for block in &self.blocks {
            block.cache_input(&mut work.pass, band);
        }
    }

    /// Adds masks to the table after the newest token in `first`, and returns their nodes.
    pub(super) fn add_block(&mut self, table: &mut NodeTable, first: usize) -> decode_core::Result<Vec<Node>> {
        let masks = Node::chain(&vec![self.mask_token; self.block_size - 1], Some(table.id(first)));
        let slots = table.extend_past_limits(&masks)?;
        self.waiting.extend([first].iter().chain(slots));
        Ok(masks)
    }

    /// The best `count` tokens after each of `slots`. They depend only on how far it is below its block's first token.
    pub(super) fn guess(
        &mut self,
        work: &mut Work<'_>,
        (output, views): (&mut Output, &[View]),
        (slots, count): (&[usize], usize),
        band: &mut Band,
    ) -> Result<Vec<Guesses>, Error> {
        let waiting = std::mem::take(&mut self.waiting);
        for block in waiting.chunks(self.block_size) {
            work.pass.kept.admit_guesses(work.table, &block[1..])?;
        }
        for blocks in waiting.chunks(BAND_ROWS / self.block_size * self.block_size) {
            self.fill(work, views, blocks, band)?;
            let lists = output.best(work, band, count)?;
            for (block, lists) in blocks.chunks(self.block_size).zip(lists.chunks(self.block_size)) {
                self.levels.insert(block[0], lists[1..].to_vec());
            }
        }
        let list = |&slot: &usize| {
            let first = work.first_guess(slot);
            let level = self.levels[&first].get(work.table.position(slot) - work.table.position(first));
            level.into_iter().flatten().take(count).copied().collect()
        };
        Ok(slots.iter().map(list).collect())
    }

    /// Leaves in `band` the final states of `slots`, which are whole blocks.
    fn fill(&self, work: &mut Work<'_>, views: &[View], slots: &[usize], band: &mut Band) -> Result<(), Error> {
        band.place(&self.rotaries, work.table, slots);
        band.look_at(views, work.table, work.pass.kept, |row, window| {
            let after = if self.is_causal { 0 } else { self.block_size - 1 - row % self.block_size };
            let ahead = after.min(window - 1);
            Sight { last: slots[row + ahead], count: window.saturating_add(ahead) }
        });
        self.embedding.run(work.pass.panels, work.table, slots, &mut band.state)?;
        work.run(&self.blocks, &self.final_norm, band);
        Ok(())
    }

    pub(super) fn drop_guesses(&mut self) {
        self.waiting.clear();
        self.levels.clear();
    }
}
