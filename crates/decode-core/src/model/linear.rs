use crate::{
    Error, FlatRows, Limits, Model, Node, NodeId, NodeTable, Result, Rollback, RowBuffer, Rows, Scope, Span, TokenId,
};

/// How many ended sequences a model that forks keeps, unless its limits say.
const REMEMBERED_FORKS: usize = 8;

/// A model with an ordinary cache, which holds one sequence. [`Linear`] makes a [`Model`] of it.
///
/// The answers are right with just the required methods. The others make going back cheaper.
pub trait LinearModel: Sized {
    /// The model's limits. Its span is [`Span::Chain`] if `forward` gives a row per token, or else [`Span::LastRow`];
    /// its rollback says which of `truncate` and `fork` it has.
    fn limits(&self) -> Limits;

    /// Evaluates `tokens` after the `position` tokens that the cache holds. Returns the logits after the last one, or
    /// with [`Span::Chain`] after every one, flat.
    fn forward(&mut self, tokens: &[TokenId], position: usize) -> Result<Vec<f32>>;

    /// Empties the cache.
    fn clear(&mut self) -> Result<()>;

    /// Keeps the cache's first `len` tokens and returns true, or returns false and changes nothing.
    fn truncate(&mut self, len: usize) -> Result<bool> {
        let _ = len;
        Ok(false)
    }

    /// A copy with its own cache, if that is cheaper than evaluating the sequence again.
    fn fork(&self) -> Option<Self> {
        None
    }
}

/// Runs a tree of tokens on a [`LinearModel`], one chain at a time.
///
/// For each chain it takes the cache that is closest, by forking or truncating where the model can, and evaluates
/// again whatever is then missing.
#[derive(Debug)]
pub struct Linear<M> {
    table: NodeTable,
    lanes: Vec<Lane<M>>,
    rows: RowBuffer,
    path: Vec<TokenId>,
    can_truncate: bool,
}

/// One cache and the tokens in it, or `None` while a failure leaves that in doubt.
#[derive(Debug)]
struct Lane<M> {
    model: M,
    tokens: Option<Vec<TokenId>>,
    scope: Scope,
}

impl<M: LinearModel> Linear<M> {
    /// Wraps `model`, and clears its cache. If its limits promise a `truncate` that it does not have, they are corrected.
    pub fn new(mut model: M) -> Self {
        let mut limits = model.limits();
        if limits.span == Span::Tree {
            limits.span = Span::Chain;
        }
        // `Truncate` is the default of `Limits`, so a model may claim it by oversight. Speculation would then replay the
        // whole context for each rejected guess.
        if limits.rollback == Rollback::Truncate && model.clear().is_ok() && matches!(model.truncate(0), Ok(false)) {
            limits.rollback = if model.fork().is_some() { Rollback::Snapshot } else { Rollback::Replay };
        }
        // Each sequence that is kept takes a whole cache, and a model that cannot fork has only one.
        if limits.remembered == usize::MAX {
            limits.remembered = if model.fork().is_some() { REMEMBERED_FORKS } else { 1 };
        }
        Self {
            table: NodeTable::new(limits),
            lanes: vec![Lane { model, tokens: None, scope: Scope::default() }],
            rows: RowBuffer::default(),
            path: Vec::new(),
            can_truncate: limits.rollback == Rollback::Truncate,
        }
    }

    /// The lane that can keep the most of `prefix`, and how much that is. The shorter lane wins a tie.
    fn closest(&self, scope: Scope, prefix: &[TokenId]) -> (usize, usize) {
        let kept = |lane: &Lane<M>| {
            let held = lane.tokens.as_deref().unwrap_or_default();
            let shared = held.iter().zip(prefix).take_while(|(a, b)| a == b).count();
            let usable = lane.scope == scope && (shared == held.len() || self.can_truncate);
            (if usable { shared } else { 0 }, std::cmp::Reverse(held.len()))
        };
        let best = self.lanes.iter().map(kept).enumerate().max_by_key(|&(_, kept)| kept);
        best.map_or((0, 0), |(lane, (kept, _))| (lane, kept))
    }

    fn evaluate(&mut self, nodes: &[Node]) -> Result<()> {
        let Limits { vocab_size, span, .. } = self.table.limits();
        self.rows.reset(nodes.iter().filter(|node| node.wants_row()).count(), vocab_size);
        let joins = |a: &Node, b: &Node| b.parent() == Some(a.id()) && (span == Span::Chain || !a.wants_row());
        let (mut row, mut done) = (0, 0);
        for chain in nodes.chunk_by(joins) {
            done += chain.len();
            let first = chain[0].parent();
            // The cache is needed as it is by a later sibling, or to go back into a chain of guesses.
            let has_later_sibling = nodes[done..].iter().any(|later| later.parent() == first);
            let has_guesses = chain.iter().filter(|node| node.wants_row()).count() > 1;
            let needed_again = has_later_sibling || (has_guesses && !self.can_truncate);
            let last = self.table.slot(chain[chain.len() - 1].id())?;
            self.table.path(last, &mut self.path);
            let logits = self.run(self.table.scope(last), chain.len(), needed_again)?;
            let mut logits = FlatRows::new(&logits, vocab_size)?;
            for (index, _) in chain.iter().enumerate().filter(|(_, node)| node.wants_row()) {
                self.rows.set(row, logits.row(logits.count() - (chain.len() - index))?)?;
                row += 1;
            }
        }
        Ok(())
    }

    /// Brings a lane to the end of `self.path`, whose last `new` tokens must be evaluated, and returns the logits.
    fn run(&mut self, scope: Scope, new: usize, needed_again: bool) -> Result<Vec<f32>> {
        let (mut index, mut kept) = self.closest(scope, &self.path[..self.path.len() - new]);
        let lane = &self.lanes[index];
        if lane.tokens.as_ref().is_some_and(|held| needed_again || held.len() > kept)
            && let Some(model) = lane.model.fork()
        {
            self.lanes.push(Lane { model, tokens: lane.tokens.clone(), scope });
            index = self.lanes.len() - 1;
        }
        let lane = &mut self.lanes[index];
        let held = lane.tokens.take().map(|held| held.len());
        if held != Some(kept) && (kept == 0 || !lane.model.truncate(kept)?) {
            lane.model.clear()?;
            kept = 0;
        }
        let Limits { vocab_size, span, nodes_per_call, .. } = self.table.limits();
        // A long replay goes in pieces that the model can take. The last piece holds all the new tokens.
        let mut logits = Vec::new();
        for piece in self.path[kept..].rchunks(nodes_per_call.max(1)).rev() {
            logits = lane.model.forward(piece, kept)?;
            kept += piece.len();
            let expected = if span == Span::Chain { piece.len() } else { 1 };
            match FlatRows::new(&logits, vocab_size)?.count() {
                actual if actual != expected => return Err(Error::RowCount { expected, actual }),
                _ => {}
            }
        }
        lane.tokens = Some(self.path.clone());
        lane.scope = scope;
        Ok(logits)
    }

    /// Keeps only the lane closest to each branch, and one in any case.
    fn drop_spare_lanes(&mut self) {
        let mut needed = vec![false; self.lanes.len()];
        needed[0] = self.table.is_empty();
        let mut path = Vec::new();
        for &leaf in self.table.leaves() {
            self.table.path(leaf, &mut path);
            needed[self.closest(self.table.scope(leaf), &path).0] = true;
        }
        let mut needed = needed.into_iter();
        self.lanes.retain(|_| needed.next() == Some(true));
    }
}

impl<M: LinearModel> Model for Linear<M> {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        if self.lanes.len() > self.table.leaves().len().max(1) {
            self.drop_spare_lanes();
        }
        self.table.extend(nodes)?;
        self.evaluate(nodes).inspect_err(|_| self.table.undo(nodes))?;
        Ok(&mut self.rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.table.retain(tips)?;
        self.drop_spare_lanes();
        Ok(())
    }
}
