use crate::{Error, Limits, Model, Node, NodeId, NodeTable, ResumePoints, Rng, TokenId};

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
    #[error("the resume point of {node} must be {expected}")]
    ResumePoint { node: NodeId, expected: &'static str },
}

const ROUNDS: usize = 14;
const MAX_DEPTH: usize = 24;
const PROMPT_LEN: usize = 12;

/// Grows and prunes a random forest within the model's limits, and checks every row against the same path evaluated
/// a token at a time. Bad calls on the way must be refused and change nothing. The model is cleared before and after.
///
/// A model with its own [`resume_point`](Model::resume_point) is held to its promise. The forest grows from each place
/// that it names, so the logits show whether it kept the right state there.
///
/// Logits may differ by `tolerance`, or not at all if the model claims to be shape-independent.
pub fn check_model(model: &mut dyn Model, tolerance: f32) -> Result<(), Nonconformance> {
    let limits = model.limits();
    let tolerance = if limits.shape_independent { 0.0 } else { tolerance };
    model.retain(&[])?;
    let (table, promised) = (NodeTable::new(limits), ResumePoints::default());
    let mut walk = Walk { model, limits, table, promised, rng: Rng::new(7), seen: Vec::new() };
    for round in 0..ROUNDS {
        walk.grow(if round == 0 { 7 } else { 1 + round % 6 })?;
        walk.resume_points()?;
        walk.refusals()?;
        if round % 3 != 0 {
            walk.prune()?;
            walk.resume_points()?;
        }
    }
    walk.branch_off_a_prompt()?;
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
    /// The nodes that it must be able to go on from.
    promised: ResumePoints,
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
            let is_new = nodes.iter().any(|node| Some(node.id()) == parent);
            let parent = if is_new { parent } else { parent.and_then(|parent| self.model.resume_point(parent)) };
            let depth = parent.map_or(Ok(0), |parent| self.table.slot(parent).map(|slot| self.table.position(slot)))?;
            let wants_row = rows < self.limits.rows_per_call && self.below(4) > 0;
            let node = Node::new(self.below(self.limits.vocab_size) as TokenId, parent).with_row(wants_row);
            let node = node.with_anchor(node.token().is_multiple_of(5));
            if depth < MAX_DEPTH && self.table.extend(&[node]).is_ok() {
                nodes.push(node);
                rows += usize::from(wants_row);
            }
        }
        self.evaluate(&nodes)
    }

    /// Has the model evaluate `nodes`, which are in the table already.
    fn evaluate(&mut self, nodes: &[Node]) -> Result<(), Nonconformance> {
        self.promised.add(&self.table, nodes);
        let rows = nodes.iter().filter(|node| node.wants_row()).count();
        let answer = self.model.extend(nodes)?;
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

    fn retain(&mut self, tips: &[NodeId]) -> Result<(), Error> {
        self.promised.retain(tips.iter().copied());
        self.table.retain(tips)?;
        self.model.retain(tips)
    }

    /// Checks what the model says of each held node, and that it refuses to go on from one that is no resume point.
    fn resume_points(&mut self) -> Result<(), Nonconformance> {
        let mut refusable = None;
        for &leaf in self.table.leaves() {
            let mut nearest = None;
            for slot in self.table.ancestry(leaf).collect::<Vec<_>>().into_iter().rev() {
                let node = self.table.id(slot);
                match self.model.resume_point(node) {
                    point if point == Some(node) => nearest = point,
                    _ if self.promised.contains(node) => {
                        return Err(Nonconformance::ResumePoint { node, expected: "that node itself, as promised" });
                    }
                    point if point == nearest => refusable = Some(node),
                    _ => return Err(Nonconformance::ResumePoint { node, expected: "the nearest one on its path" }),
                }
            }
        }
        let Some(child) = refusable.map(|parent| Node::new(0, Some(parent))) else { return Ok(()) };
        if self.table.extend(&[child]).is_err() {
            return Ok(());
        }
        self.table.undo(&[child]);
        let outcome = self.model.extend(&[child]).map(drop);
        refused("a parent that is not a resume point", matches!(outcome, Err(Error::CannotResume { .. })))
    }

    /// Evaluates a prompt with an anchor, and then goes on from wherever the model says that it can.
    fn branch_off_a_prompt(&mut self) -> Result<(), Nonconformance> {
        self.retain(&[])?;
        let Limits { context, capacity, nodes_per_call, vocab_size, .. } = self.limits;
        let len = PROMPT_LEN.min(nodes_per_call).min(context.min(capacity).saturating_sub(1));
        let tokens: Vec<_> = (0..len).map(|_| self.below(vocab_size) as TokenId).collect();
        let mut prompt = Node::chain(&tokens, None);
        let Some(middle) = prompt.get_mut(len / 2) else { return Ok(()) };
        *middle = middle.with_anchor(true);
        self.table.extend(&prompt)?;
        self.evaluate(&prompt)?;
        for place in [len - 1, len * 3 / 4, len / 2] {
            self.retain(&[prompt[place].id()])?;
            self.resume_points()?;
            let child = [Node::new(tokens[0], self.model.resume_point(prompt[place].id()))];
            if self.table.extend(&child).is_ok() {
                self.evaluate(&child)?;
            }
        }
        Ok(())
    }

    fn prune(&mut self) -> Result<(), Nonconformance> {
        let before: Vec<_> = self.table.leaves().iter().map(|&leaf| self.table.id(leaf)).collect();
        let tips: Vec<_> = (0..=self.below(3)).filter_map(|_| self.pick()).collect();
        self.retain(&tips)?;
        let Some(&dropped) = before.iter().find(|&&id| self.table.slot(id).is_err()) else { return Ok(()) };
        let as_parent = self.model.extend(&[Node::new(0, Some(dropped))]).map(drop);
        refused("a dropped parent", matches!(as_parent, Err(Error::StaleNode { .. })))?;
        refused("a dropped tip", matches!(self.model.retain(&[dropped]), Err(Error::StaleNode { .. })))
    }

    fn refusals(&mut self) -> Result<(), Nonconformance> {
        let good = Node::new(0, self.pick().and_then(|node| self.model.resume_point(node))).with_row(false);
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
