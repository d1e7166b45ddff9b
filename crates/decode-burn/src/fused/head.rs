//! A trained head that predicts further tokens: more blocks, which share the model's embedding and output matrix.
//!
//! Its input at a node is that node's token and the state that its parent left. So each node keeps its last state by
//! slot: the model's own, or under a guess the head's. The first node of a sequence has no parent, and so no keys.

use decode_checkpoint::{self as checkpoint, Block};

use super::blocks::{Blocks, Loading, Room, Work, require, widest};
use super::embedding::{Embedding, Unembedding};
use super::kernels::call::{Extent, Pool};
use super::kernels::normalise::{By, NodeRows, Norm, Normalise};
use super::kernels::product::After;
use super::projection::Projection;
use super::store::Contents;
use super::workspace::Buffers;
use crate::Result;

pub(super) struct Mtp {
    embedding: Embedding,
    embedding_norm: Norm,
    /// The model's final norm, and the store of the states that it and `final_norm` give.
    target_norm: Norm,
    last_states: usize,
    state_norm: Norm,
    fc: Projection,
    blocks: Blocks,
    final_norm: Norm,
    pub(super) output: Projection,
}

impl Mtp {
    /// `target_embedding` and `target_output` are the model's own.
    pub(super) fn load(
        loading: &mut Loading,
        source: &checkpoint::Mtp,
        target_embedding: &Embedding,
        target_output: &Unembedding<'_>,
    ) -> Result<Self> {
        let checkpoint::Mtp { embedding, embedding_norm, state_norm, fc, blocks, final_norm, output } = source;
        let keeps_nothing = |block: &Block| matches!(block, Block::Mlp(_) | Block::Experts(_));
        let is_one_layer = blocks.split_first().is_some_and(|(first, rest)| {
            matches!(first.block, Block::Attention(_)) && rest.iter().all(|residual| keeps_nothing(&residual.block))
        });
        require(is_one_layer, "a trained head that is not one layer of attention")?;
        let own_output = output.as_ref().map(|matrix| Unembedding::load(loading, matrix)).transpose()?;
        Ok(Self {
            embedding: target_embedding.for_head(loading, embedding.as_ref())?,
            embedding_norm: loading.norm(embedding_norm)?,
            target_norm: loading.norm(&loading.architecture.final_norm)?,
            last_states: loading.store(Pool::Slots, Contents::Numbers(loading.architecture.hidden)),
            state_norm: loading.norm(state_norm)?,
            fc: loading.projection(None, &[fc], After::default())?,
            blocks: Blocks::load_head(loading, blocks)?,
            final_norm: loading.norm(final_norm)?,
            output: own_output.as_ref().unwrap_or(target_output).after(loading, final_norm)?,
        })
    }

    fn hidden(&self) -> usize {
        self.fc.width()
    }

    pub(super) fn room(&self, nodes: usize, extent: &Extent) -> Room {
        let state = 4 * nodes * self.hidden();
        widest(self.blocks.room(nodes, extent), [2 * state, state, 0, 0])
    }

    /// Keeps what later guesses need of the nodes that the model has just evaluated, and leaves their states alone.
    pub(super) fn follow(&self, work: Work<'_>) {
        self.keep_states(work, &self.target_norm);
        let buffers = &Buffers { states: work.buffers.head_states.clone(), ..work.buffers.clone() };
        let work = Work { buffers, ..work };
        self.join(work);
        self.blocks.cache_first(work);
    }

    /// Leaves the head's state of each node in the buffer of states.
    pub(super) fn guess(&self, work: Work<'_>) {
        self.join(work);
        self.blocks.run(work);
        self.keep_states(work, &self.final_norm);
    }

    fn keep_states(&self, work: Work<'_>, norm: &Norm) {
        let states = NodeRows::whole(&work.buffers.states, self.hidden());
        Normalise::new(norm).launch(work.client, work.call, states, self.last_states(work, By::Slot));
    }

    fn last_states<'a>(&self, work: Work<'a>, by: By) -> NodeRows<'a> {
        NodeRows { by, ..NodeRows::whole(work.stores[self.last_states].buffer(), self.hidden()) }
    }

    /// Makes each node's first state, from its token and its parent's last.
    fn join(&self, work: Work<'_>) {
        let (Work { client, call, buffers, .. }, hidden) = (work, self.hidden());
        let [joined, embedded, ..] = &buffers.scratch;
        let half = |first| NodeRows { first, ..NodeRows::whole(joined, 2 * hidden) };
        self.embedding.run(work, embedded);
        Normalise::new(&self.embedding_norm).launch(client, call, NodeRows::whole(embedded, hidden), half(0));
        Normalise::new(&self.state_norm).launch(client, call, self.last_states(work, By::ParentSlot), half(hidden));
        self.fc.apply(client, call.nodes(), joined, &buffers.states);
    }
}
