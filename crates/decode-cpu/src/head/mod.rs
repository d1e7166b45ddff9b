//! Trained heads: more blocks that share the model's memory, its cache and its output matrix.
//!
//! A head *follows* each of the model's passes, to cache what it needs of the true states. What it keeps of a node so
//! depends only on the path, and comes and goes with the model's own keys and values.

mod mtp;
mod recent;
mod slice;
mod states;

use decode_checkpoint::{self as source, Architecture};
use decode_core::{Guesses, Node, NodeTable};
use mtp::Mtp;
use slice::Slice;
use states::FinalStates;

use crate::activations::BAND_ROWS;
use crate::band::Band;
use crate::blocks::{Pass, View};
use crate::kept::{Kept, Newcomer};
use crate::layout::Layout;
use crate::packed::Packed;
use crate::weights::Weights;
use crate::{CpuOptions, Error};

/// What a head works with.
pub(crate) struct Work<'a> {
    pub(crate) weights: &'a Weights,
    pub(crate) table: &'a NodeTable,
    pub(crate) pass: Pass<'a>,
}

#[derive(Debug)]
enum Kind {
    Mtp(Mtp),
}

#[derive(Debug)]
pub(crate) struct Head {
    kind: Kind,
    /// How its own attention blocks see the cache. The model's passes need no tiles for these.
    views: Vec<View>,
    states: FinalStates,
    slice: Slice,
    /// The nodes that it has been asked about, which are in the model's table until its next call.
    guessed: Vec<Node>,
    band: Band,
}

impl Head {
    /// Places the head after the blocks of `model`, whose output matrix is `output`.
    pub(crate) fn load(
        source: &source::Head,
        (model, output): (&Architecture, &Packed),
        layout: &mut Layout,
        options: &CpuOptions,
    ) -> Result<Self, Error> {
        let model_views = std::mem::take(&mut layout.views);
        let (kind, own_output) = match source {
            source::Head::Mtp(mtp) => (Kind::Mtp(Mtp::load(mtp, model, layout)?), mtp.output.as_ref()),
            source::Head::Assistant(_) | source::Head::DFlash(_) => {
                return Err(Error::Unsupported { feature: "this kind of trained head".into() });
            }
        };
        let views = std::mem::replace(&mut layout.views, model_views);
        let (matrix, packed) = match own_output {
            Some(matrix) => (matrix, layout.output(matrix)?),
            None => (model.head.as_ref().unwrap_or(&model.embedding), output.clone()),
        };
        let slice = Slice::new(matrix, packed, layout, options.head_vocabulary)?;
        let states = FinalStates::new(model.hidden, &mut layout.needs);
        Ok(Self { kind, views, states, slice, guessed: Vec::new(), band: Band::default() })
    }

    /// Caches what it needs of `band`, which has been through the model and its final norm. It uses the band up.
    pub(crate) fn follow(&mut self, work: &mut Work<'_>, band: &mut Band) -> Result<(), Error> {
        self.states.keep(band);
        match &self.kind {
            Kind::Mtp(mtp) => mtp.follow(work, &self.states, band),
        }
    }

    /// Ends a call of the model's for `nodes`, which gave the rows `logits`.
    pub(crate) fn finish_call(&mut self, table: &NodeTable, kept: &Kept, nodes: &[Newcomer], logits: &[f32]) {
        self.states.prune(kept, &[]);
        let mut rows = logits.chunks_exact(table.limits().vocab_size);
        for &Newcomer { slot, wants_row, .. } in nodes {
            let row = if wants_row { rows.next() } else { None };
            self.slice.note(table.scope(slot), table.token(slot), row);
        }
    }

    /// Forgets what the model has just let go of.
    pub(crate) fn retain(&mut self, kept: &Kept, freed: &[usize]) {
        self.states.prune(kept, freed);
    }

    /// Forgets every node, as the model does after a failure.
    pub(crate) fn clear(&mut self) {
        self.states.clear();
        self.guessed.clear();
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
            if !is_resumable || self.states.get(parent).is_none() {
                return Err(refusal());
            }
        }
        let slots = table.extend_past_limits(nodes)?.to_vec();
        self.guessed.extend(nodes);
        Ok(slots)
    }

    /// The best `count` tokens after each of the admitted `slots`.
    pub(crate) fn guess(&mut self, work: &mut Work<'_>, slots: &[usize], count: usize) -> Result<Vec<Guesses>, Error> {
        work.pass.kept.admit_guesses(work.table, slots)?;
        let mut guesses = Vec::with_capacity(slots.len());
        for slots in slots.chunks(BAND_ROWS) {
            let band = &mut self.band;
            band.place(work.weights, work.table, slots);
            band.look(&self.views, work.table, work.pass.kept);
            match &self.kind {
                Kind::Mtp(mtp) => mtp.guess(work, &self.states, band)?,
            }
            self.states.keep(band);
            guesses.extend(self.slice.best(work, band, count)?);
        }
        Ok(guesses)
    }

    /// Takes the nodes that it was asked about out of the table and the cache.
    pub(crate) fn drop_guesses(&mut self, table: &mut NodeTable, kept: &mut Kept) {
        self.states.forget(&kept.drop_guesses(table));
        table.undo(&self.guessed);
        self.guessed.clear();
    }
}
