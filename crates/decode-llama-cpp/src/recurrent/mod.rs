mod copies;

use decode_core::{
    Limits, Model, Node, NodeId, NodeTable, Result, ResumePoints, Rollback, RowBuffer, Rows, Span, TokenId,
};

use self::copies::Copies;
use crate::context::Context;

/// How many ended sequences and how many anchors are kept. Each costs a copy of the cache.
const REMEMBERED: usize = 4;
const ANCHORS: usize = 8;

/// A model with a state, which llama.cpp can take back by a few tokens at most.
///
/// The context holds one sequence, the *live* one. Others wait as copies in the host's memory, and take turns. Where the
/// copy for a resume point is missing, the tokens since the nearest one are evaluated again.
#[derive(Debug)]
pub(crate) struct Recurrent {
    context: Context,
    table: NodeTable,
    points: ResumePoints,
    copies: Copies,
    /// The slot in which the live sequence ends. With none, the context may hold anything.
    live: Option<usize>,
    /// How many of its last tokens are guesses that llama.cpp can still take back. It does so only once after a batch.
    guesses: usize,
    rows: RowBuffer,
    path: Vec<TokenId>,
}

impl Recurrent {
    pub(crate) fn new(context: Context) -> Self {
        let limits = context.limits.tips(usize::MAX).capacity(usize::MAX).remembered(REMEMBERED);
        let limits = match context.rollback {
            0 => limits.rollback(Rollback::Replay).span(Span::LastRow),
            // The rows of a call bound a draft's length.
            guesses => limits.span(Span::Chain).rows_per_call(guesses + 1),
        };
        Self {
            context,
            table: NodeTable::new(limits),
            points: ResumePoints::default(),
            copies: Copies::default(),
            live: None,
            guesses: 0,
            rows: RowBuffer::default(),
            path: Vec::new(),
        }
    }

    fn evaluate(&mut self, nodes: &[Node], slots: &[usize]) -> Result<()> {
        self.rows.reset(nodes.iter().filter(|node| node.wants_row()).count(), self.limits().vocab_size);
        let (mut first, mut filled) = (0, 0);
        for (last, (node, &slot)) in nodes.iter().zip(slots).enumerate() {
            let is_copied = node.is_anchor() || self.is_fork(slot);
            if !is_copied && nodes.get(last + 1).is_some_and(|next| next.parent() == Some(node.id())) {
                continue;
            }
            self.evaluate_chain(&nodes[first..=last], self.table.parent(slots[first]), slot)?;
            for index in 0..self.context.count() {
                self.rows.set(filled + index, self.context.row(index)?)?;
            }
            (first, filled) = (last + 1, filled + self.context.count());
            if is_copied {
                self.copies.save(&self.context, node.id(), node.is_anchor());
            }
        }
        Ok(())
    }

    fn is_fork(&self, slot: usize) -> bool {
        self.table.children(Some(slot)).nth(1).is_some()
    }

    /// Evaluates `chain`, which hangs below the slot `parent` and ends in the slot `end`.
    fn evaluate_chain(&mut self, chain: &[Node], parent: Option<usize>, end: usize) -> Result<()> {
        if parent.is_none() || parent != self.live {
            self.set_live_aside();
            self.load_nearest(parent)?;
        }
        // A few accepted guesses go in the chain's own batch. After a longer gap, a copy keeps it from coming again.
        if let Some(parent) = parent
            && (self.is_fork(parent) || self.len_to(Some(parent)) - self.len_to(self.live) > self.context.rollback)
        {
            self.run_to(parent, &[])?;
            self.copies.save(&self.context, self.table.id(parent), false);
        }
        self.run_to(end, chain)
    }

    /// Copies the live sequence as it was before its guesses, since a copy cannot be taken back.
    fn set_live_aside(&mut self) {
        self.take_back(self.guesses);
        if let Some(slot) = self.live.take() {
            self.copies.save(&self.context, self.table.id(slot), false);
        }
    }

    /// Takes back this many of the live sequence's last tokens, or gives it up if that cannot be done.
    fn take_back(&mut self, count: usize) {
        if count > 0 {
            let can = count <= std::mem::take(&mut self.guesses);
            let kept = self.live.and_then(|slot| self.table.ancestry(slot).nth(count));
            self.live = kept.filter(|&slot| can && self.context.truncate(0, self.table.position(slot) + 1));
        }
    }

    /// Makes the copy that is nearest to `slot` the live sequence, or else empties the context.
    fn load_nearest(&mut self, slot: Option<usize>) -> Result<()> {
        self.context.truncate(0, 0);
        if let Some(node) = slot.and_then(|slot| self.copies.nearest(&self.table, slot))
            && let Some(state) = self.copies.get(node)
        {
            self.context.restore(state)?;
            self.live = Some(self.table.slot(node)?);
        }
        Ok(())
    }

    /// Brings the live sequence down to the slot `end`. The last of the tokens are those of `chain`, and get its rows.
    fn run_to(&mut self, end: usize, chain: &[Node]) -> Result<()> {
        self.table.path(end, &mut self.path);
        let (mut position, first_of_chain) = (self.len_to(self.live), self.path.len() - chain.len());
        let wants_row = |position: usize| position >= first_of_chain && chain[position - first_of_chain].wants_row();
        self.live = None;
        // The last piece holds all of the chain.
        for piece in self.path[position..].rchunks(self.limits().nodes_per_call).rev() {
            let tokens = piece.iter().zip(position..);
            self.context.evaluate(tokens.map(|(&token, position)| (token, position, &[0][..], wants_row(position))))?;
            position += piece.len();
        }
        self.live = Some(end);
        let rows_at_end = chain.iter().rev().take_while(|node| node.wants_row()).count();
        self.guesses = rows_at_end.saturating_sub(1).min(self.context.rollback);
        Ok(())
    }

    fn len_to(&self, slot: Option<usize>) -> usize {
        slot.map_or(0, |slot| self.table.position(slot) + 1)
    }
}

impl Model for Recurrent {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.points.check(&self.table, nodes)?;
        let slots = self.table.extend(nodes)?.to_vec();
        if let Err(error) = self.evaluate(nodes, &slots) {
            self.table.undo(nodes);
            (self.copies, self.live, self.guesses) = (Copies::default(), None, 0);
            return Err(error);
        }
        self.points.add(&self.table, nodes);
        Ok(&mut self.rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.table.retain(tips)?;
        // A freed slot keeps its entry until the next `extend`.
        let live_path = self.live.into_iter().flat_map(|slot| self.table.ancestry(slot));
        self.take_back(live_path.take_while(|&slot| !self.table.holds(self.table.id(slot))).count());
        // What is kept is no guess any more, and setting the sequence aside should copy all of it.
        self.guesses = 0;

        let nearest = |&tip: &NodeId| self.copies.nearest(&self.table, self.table.slot(tip).ok()?);
        let needed: Vec<_> = tips.iter().filter_map(nearest).collect();
        let anchors = self.copies.retain(&self.table, &needed, ANCHORS);
        self.points.retain(tips.iter().copied().chain(anchors));
        Ok(())
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.points.nearest(&self.table, node)
    }
}
