//! Trained heads: more blocks that share the model's memory, its cache and its output matrix.
//!
//! A head *follows* each of the model's passes, to cache what it needs of the true states. What it keeps of a node so
//! depends only on the path, and comes and goes with the model's own keys and values.

mod assistant;
mod clusters;
mod dflash;
mod mtp;
mod output;
mod recent;
mod slice;
mod states;
mod work;

use assistant::Assistant;
use decode_checkpoint::{self as source, Architecture};
use decode_core::{Guesses, Node, NodeTable};
use dflash::DFlash;
use mtp::Mtp;
use output::Output;
use states::FinalStates;
pub(crate) use work::Work;

use crate::activations::BAND_ROWS;
use crate::band::Band;
use crate::blocks::{Residual, View};
use crate::kept::{Kept, Newcomer};
use crate::layout::Layout;
use crate::packed::Packed;
use crate::{CpuOptions, Error};

#[derive(Debug)]
enum Kind {
    Mtp(Mtp),
    Assistant(Assistant),
    DFlash(DFlash),
}

#[derive(Debug)]
pub(crate) struct Head {
    kind: Kind,
    /// How its own attention blocks see the cache. The model's passes need no tiles for these.
    views: Vec<View>,
    states: FinalStates,
    output: Output,
    /// The nodes that it has been asked about, which are in the model's table until its next call.
    guessed: Vec<Node>,
    band: Band,
}

impl Head {
    /// Places the head after `model`, whose `blocks` and `output` matrix have been placed.
    pub(crate) fn load(
        source: &source::Head,
        (model, blocks, output): (&Architecture, &[Residual], &Packed),
        layout: &mut Layout,
        options: &CpuOptions,
    ) -> Result<Self, Error> {
        layout.keeps_blocks = true;
        let model_views = std::mem::take(&mut layout.views);
        let kind = match source {
            source::Head::Mtp(head) => Kind::Mtp(Mtp::load(head, model, layout)?),
            source::Head::Assistant(head) => Kind::Assistant(Assistant::load(head, (model, blocks), layout)?),
            source::Head::DFlash(head) => Kind::DFlash(DFlash::load(head, model, layout)?),
        };
        let views = std::mem::replace(&mut layout.views, model_views);
        let output = Output::load(source, (model, output), layout, options)?;
        let width = if let Kind::DFlash(_) = kind { 0 } else { model.hidden };
        let states = FinalStates::new(width, &mut layout.needs);
        Ok(Self { kind, views, states, output, guessed: Vec::new(), band: Band::default() })
    }

    /// How many of the model's first blocks it needs every node to go through, also one that asks for no row.
    pub(crate) fn blocks_read(&self) -> usize {
        match &self.kind {
            Kind::Mtp(_) => usize::MAX,
            Kind::Assistant(_) => 0,
            Kind::DFlash(dflash) => dflash.blocks_read(),
        }
    }

    /// Caches what it needs of `bands`, which have just been through the model's `block`.
    pub(crate) fn follow_block(&mut self, work: &mut Work<'_>, block: usize, bands: &[&mut Band]) {
        if let Kind::DFlash(dflash) = &mut self.kind {
            dflash.tap(work, block, bands, &mut self.band);
        }
    }

    /// Caches what it needs of `band`, which has been through the model and its final norm. It uses the band up.
    pub(crate) fn follow(&mut self, work: &mut Work<'_>, band: &mut Band) -> Result<(), Error> {
        match &self.kind {
            Kind::Mtp(mtp) => {
                self.states.keep(band, 0..band.rows());
                mtp.follow(work, &self.states, band)?;
            }
            Kind::Assistant(_) => self.states.keep(band, band.wanted.iter().copied()),
            Kind::DFlash(_) => (),
        }
        Ok(())
    }

    /// Ends a call of the model's for `nodes`, which gave the rows `logits`.
    pub(crate) fn finish_call(&mut self, table: &NodeTable, kept: &Kept, nodes: &[Newcomer], logits: &[f32]) {
        self.states.prune(kept, &[]);
        let Output::Slice(slice) = &mut self.output else { return };
        let mut rows = logits.chunks_exact(table.limits().vocab_size);
        for &Newcomer { slot, wants_row, .. } in nodes {
            let row = if wants_row { rows.next() } else { None };
            slice.note(table.scope(slot), table.token(slot), row);
        }
    }

    /// Forgets what the model has just let go of.
    pub(crate) fn retain(&mut self, kept: &Kept, freed: &[usize]) {
        self.states.prune(kept, freed);
    }

    /// Forgets every node, as the model does after a failure.
    pub(crate) fn clear(&mut self) {
        self.states.clear();
        self.forget_guessed();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.states.bytes()
    }

    /// Adds a level of `nodes` to the table, and returns their slots. After an error nothing has changed.
    pub(crate) fn admit(
        &mut self,
        table: &mut NodeTable,
        kept: &Kept,
        nodes: &[Node],
    ) -> decode_core::Result<Vec<usize>> {
        for node in nodes {
            let refusal = || decode_core::Error::CannotGuess { node: node.id() };
            let parent = table.slot(node.parent().ok_or_else(refusal)?)?;
            let is_resumable = kept.is_guess(parent) || kept.resume_point(table, parent) == Some(parent);
            let has_state = matches!(self.kind, Kind::DFlash(_)) || self.states.get(parent).is_some();
            if !is_resumable || !has_state {
                return Err(refusal());
            }
        }
        let slots = table.extend_past_limits(nodes)?.to_vec();
        self.guessed.extend(nodes);
        if let Kind::DFlash(dflash) = &mut self.kind {
            for &slot in &slots {
                if table.parent(slot).is_some_and(|parent| !kept.is_guess(parent)) {
                    self.guessed.extend(dflash.add_block(table, slot)?);
                }
            }
        }
        Ok(slots)
    }

    /// The best `count` tokens after each of the admitted `slots`.
    pub(crate) fn guess(&mut self, work: &mut Work<'_>, slots: &[usize], count: usize) -> Result<Vec<Guesses>, Error> {
        work.pass.kept.admit_guesses(work.table, slots)?;
        let Self { kind, views, states, output, band, .. } = self;
        let mut guesses = Vec::with_capacity(slots.len());
        match kind {
            Kind::Mtp(mtp) => {
                for slots in slots.chunks(BAND_ROWS) {
                    band.place(&work.weights.rotaries, work.table, slots);
                    band.look(views, work.table, work.pass.kept);
                    mtp.guess(work, states, band)?;
                    guesses.extend(output.best(work, band, count)?);
                    states.keep(band, 0..slots.len());
                }
            }
            Kind::Assistant(assistant) => {
                for slots in slots.chunks(BAND_ROWS) {
                    assistant.guess(work, (states, views), slots, band)?;
                    guesses.extend(output.best(work, band, count)?);
                    assistant.carry_on(work, band);
                    states.keep(band, 0..slots.len());
                }
            }
            Kind::DFlash(dflash) => guesses = dflash.guess(work, (output, views), (slots, count), band)?,
        }
        Ok(guesses)
    }

    /// Takes the nodes that it was asked about out of the table and the cache.
    pub(crate) fn drop_guesses(&mut self, table: &mut NodeTable, kept: &mut Kept) {
        self.states.forget(&kept.drop_guesses(table));
        table.undo(&self.guessed);
        self.forget_guessed();
    }

    fn forget_guessed(&mut self) {
        self.guessed.clear();
        if let Kind::DFlash(dflash) = &mut self.kind {
            dflash.drop_guesses();
        }
    }
}
