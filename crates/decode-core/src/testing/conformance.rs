use crate::{Error, Limits, Model, Node, NodeId, NodeTable, Rng, TokenId};

/// A way in which a model breaks the contract of [`Model`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Nonconformance {
    #[error("a valid call failed: {0}")]
    Failed(#[from] Error),
    #[error("the logits after {tokens:?} differ by {difference} between a tree and a token-by-token run")]
    Logits { tokens: Vec<TokenId>, difference: f32 },
    #[error("the model must refuse {what} with the matching error")]
    NotRefused { what: &'static str },
}

const ROUNDS: usize = 14;
const MAX_DEPTH: usize = 24;

/// Grows and prunes a random forest within the model's limits, and checks every row against the same path evaluated
/// a token at a time. Bad calls on the way must be refused and change nothing. The model is cleared before and after.
///
/// Logits may differ by `tolerance`, or not at all if the model claims to be shape-independent.
pub fn check_model(model: &mut dyn Model, tolerance: f32) -> Result<(), Nonconformance> {
    let limits = model.limits();
    let tolerance = if limits.shape_independent { 0.0 } else { tolerance };
    model.retain(&[])?;
    let mut walk = Walk { model, limits, table: NodeTable::new(limits), rng: Rng::new(7), seen: Vec::new() };
    for round in 0..ROUNDS {
        walk.grow(if round == 0 { 7 } else { 1 + round % 6 })?;
        walk.refusals()?;
        if round % 3 != 0 {
            walk.prune()?;
        }
    }
    for (tokens, row) in walk.seen {
        let alone = token_by_token(model, &tokens)?;
        let gap = |(a, b): (&f32, &f32)| if a == b { 0.0 } else { (a - b).abs() };
        let difference = row.iter().zip(&alone).map(gap).max_by(f32::total_cmp).unwrap_or(0.0);
        if difference.is_nan() || difference > tolerance {
            return Err(Nonconformance::Logits { tokens, difference });
        }
    }
    Ok(model.retain(&[])?)
}

fn token_by_token(model: &mut dyn Model, tokens: &[TokenId]) -> Result<Vec<f32>, Error> {
    model.retain(&[])?;
    let mut last = Vec::new();
    for node in Node::chain(tokens, None) {
        let rows = model.extend(&[node])?;
        if node.wants_row() {
            last = rows.row(0)?.to_vec();
        }
    }
    Ok(last)
}

struct Walk<'a> {
    model: &'a mut dyn Model,
    limits: Limits,
    /// What the model should hold.
    table: NodeTable,
    rng: Rng,
    /// Each path whose row was asked for, and that row.
    seen: Vec<(Vec<TokenId>, Vec<f32>)>,
}

impl Walk<'_> {
    fn below(&mut self, bound: usize) -> usize {
        (self.rng.next_u64() % bound.max(1) as u64) as usize
    }

    /// A held node at or near the end of a branch.
    fn pick(&mut self) -> Option<NodeId> {
        let (branch, up) = (self.below(self.table.leaves().len()), self.below(5).saturating_sub(2));
        let &leaf = self.table.leaves().get(branch)?;
        self.table.ancestry(leaf).take(up + 1).last().map(|slot| self.table.id(slot))
    }

    fn grow(&mut self, count: usize) -> Result<(), Nonconformance> {
        let (mut nodes, mut rows) = (Vec::<Node>::new(), 0);
        for _ in 0..count.min(self.limits.nodes_per_call) {
            let parent = match self.below(12) {
                0 => None,
                1..=5 if !nodes.is_empty() => nodes.last().map(Node::id),
                _ => self.pick(),
            };
            let depth = parent.map_or(Ok(0), |parent| self.table.slot(parent).map(|slot| self.table.position(slot)))?;
            let wants_row = rows < self.limits.rows_per_call && self.below(4) > 0;
            let node = Node::new(self.below(self.limits.vocab_size) as TokenId, parent).with_row(wants_row);
            if depth < MAX_DEPTH && self.table.extend(&[node]).is_ok() {
                nodes.push(node);
                rows += usize::from(wants_row);
            }
        }
        let answer = self.model.extend(&nodes)?;
        if answer.count() != rows {
            return Err(Error::RowCount { expected: rows, actual: answer.count() }.into());
        }
        for (index, node) in nodes.iter().filter(|node| node.wants_row()).enumerate() {
            let (mut path, row) = (Vec::new(), answer.row(index)?);
            if row.len() != self.limits.vocab_size {
                return Err(Error::RowWidth { values: row.len(), width: self.limits.vocab_size }.into());
            }
            self.table.path(self.table.slot(node.id())?, &mut path);
            self.seen.push((path, row.to_vec()));
        }
        refused("a row past the last", answer.row(rows).is_err())
    }

    fn prune(&mut self) -> Result<(), Nonconformance> {
        let before: Vec<_> = self.table.leaves().iter().map(|&leaf| self.table.id(leaf)).collect();
        let tips: Vec<_> = (0..=self.below(3)).filter_map(|_| self.pick()).collect();
        self.table.retain(&tips)?;
        self.model.retain(&tips)?;
        let Some(&dropped) = before.iter().find(|&&id| self.table.slot(id).is_err()) else { return Ok(()) };
        let as_parent = self.model.extend(&[Node::new(0, Some(dropped))]).map(drop);
        refused("a dropped parent", matches!(as_parent, Err(Error::StaleNode { .. })))?;
        refused("a dropped tip", matches!(self.model.retain(&[dropped]), Err(Error::StaleNode { .. })))
    }

    fn refusals(&mut self) -> Result<(), Nonconformance> {
        let good = Node::new(0, self.pick()).with_row(false);
        let bad = Node::new(self.limits.vocab_size as TokenId, Some(good.id()));
        let expected = self.table.extend(&[good, bad]).map(drop).err().as_ref().map(std::mem::discriminant);
        let actual = self.model.extend(&[good, bad]).map(drop).err().as_ref().map(std::mem::discriminant);
        refused("a token outside the vocabulary", actual == expected)?;
        refused("a node of a failed call as a tip", self.model.retain(&[good.id()]).is_err())
    }
}

fn refused(what: &'static str, was_refused: bool) -> Result<(), Nonconformance> {
    if was_refused { Ok(()) } else { Err(Nonconformance::NotRefused { what }) }
}
