mod stats;

use std::fmt;
use std::time::Duration;

pub use stats::DraftStats;

use crate::{History, Result, Rows, TokenId, TokenTree};

/// Guesses what a model will say next. One drafter follows one sequence at a time.
pub trait Drafter {
    /// Begins a sequence after `prompt`, forgetting any earlier one.
    fn start(&mut self, prompt: &[TokenId]) -> Result<()> {
        let _ = prompt;
        Ok(())
    }

    /// Adds guesses to `draft`, which arrives holding only its root, the last token of `history`.
    ///
    /// Within a sequence the history only grows, by any number of tokens between calls: steps may pass undrafted.
    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()>;

    /// Like [`draft`](Self::draft), for a `draft` that arrives holding a chain below its root: tokens that a constraint
    /// forces. Guesses go below the last of them, and `limits` are for the guesses alone. The default adds none.
    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        let _ = (history, limits, draft);
        Ok(())
    }

    /// Like [`draft_below`](Self::draft_below), for a chain that a trained head has guessed. A step may ask this many
    /// times, so only a drafter that takes microseconds should answer. The default adds none.
    fn draft_below_guesses(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        let _ = (history, limits, draft);
        Ok(())
    }

    /// Shows how the last draft fared. It may have been trimmed, or joined with another drafter's.
    fn observe(&mut self, verified: Verified<'_>) -> Result<()> {
        let _ = verified;
        Ok(())
    }

    /// Ends the sequence, whose whole is `history`. It is not called for a sequence that is abandoned.
    fn finish(&mut self, history: History<'_>) -> Result<()> {
        let _ = history;
        Ok(())
    }
}

/// Guesses nothing, for speculation with a trained head or forced tokens alone.
impl Drafter for () {
    fn draft(&mut self, _: History<'_>, _: DraftLimits, _: &mut Draft) -> Result<()> {
        Ok(())
    }
}

impl<D: Drafter + ?Sized> Drafter for Box<D> {
    fn start(&mut self, prompt: &[TokenId]) -> Result<()> {
        (**self).start(prompt)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        (**self).draft(history, limits, draft)
    }

    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        (**self).draft_below(history, limits, draft)
    }

    fn draft_below_guesses(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        (**self).draft_below_guesses(history, limits, draft)
    }

    fn observe(&mut self, verified: Verified<'_>) -> Result<()> {
        (**self).observe(verified)
    }

    fn finish(&mut self, history: History<'_>) -> Result<()> {
        (**self).finish(history)
    }
}

/// The most that a draft may hold.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DraftLimits {
    /// Nodes, the root not counted.
    pub nodes: usize,
    /// Tokens on one path below the root.
    pub depth: usize,
    /// Children of one node. 1 asks for a chain.
    pub branching: usize,
    /// A node with a lower score is not worth adding.
    pub min_score: f32,
    /// The time that one more accepted token saves, if that is known. A slow drafter weighs its own time against it.
    pub token_worth: Option<Duration>,
}

impl DraftLimits {
    /// A tree of any shape with up to `nodes` below the root.
    pub fn new(nodes: usize) -> Self {
        Self { nodes, depth: usize::MAX, branching: usize::MAX, min_score: 0.0, token_worth: None }
    }

    /// Limits the depth.
    #[must_use]
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Limits the children of a node.
    #[must_use]
    pub fn branching(self, branching: usize) -> Self {
        Self { branching, ..self }
    }

    /// Sets the floor for scores. The default is 0.
    #[must_use]
    pub fn min_score(self, min_score: f32) -> Self {
        Self { min_score, ..self }
    }

    /// Says how much time one more accepted token saves.
    #[must_use]
    pub fn token_worth(self, worth: Duration) -> Self {
        Self { token_worth: Some(worth), ..self }
    }
}

/// A tree of guesses. Node 0 is the last token of the context.
///
/// A node's score estimates the chance that the whole path down to it is accepted. It guides how many nodes are
/// worth evaluating, and has no effect on the output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    tree: TokenTree,
    scores: Vec<f32>,
}

impl Draft {
    /// A draft with no guesses.
    pub fn new(root: TokenId) -> Self {
        let mut draft = Self::default();
        draft.reset(root);
        draft
    }

    /// Drops every guess and sets the root, keeping the storage.
    pub fn reset(&mut self, root: TokenId) {
        self.tree.truncate(0);
        self.tree.push(root, None).expect("a root has no parent to be out of order");
        self.scores.clear();
        self.scores.push(1.0);
    }

    /// Adds a guess below node `parent` and returns its node.
    pub fn push(&mut self, token: TokenId, parent: usize, score: f32) -> Result<usize> {
        let node = self.tree.push(token, Some(parent))?;
        self.scores.push(score);
        Ok(node)
    }

    /// The number of guesses, which leaves out the root.
    pub fn guesses(&self) -> usize {
        self.tree.len().saturating_sub(1)
    }

    /// The tokens and their shape. Only a [`default`](Self::default) draft has no root.
    pub fn tree(&self) -> &TokenTree {
        &self.tree
    }

    /// Each node's score. The root's is 1.
    pub fn scores(&self) -> &[f32] {
        &self.scores
    }
}

/// A draft, and what the target model made of it.
#[non_exhaustive]
pub struct Verified<'a> {
    /// The tree that was evaluated.
    pub tree: &'a TokenTree,
    /// The accepted nodes, from the top down, without the root.
    pub accepted: &'a [usize],
    /// The target's logits after each node of the tree.
    pub rows: &'a mut dyn Rows,
}

impl<'a> Verified<'a> {
    /// Bundles the three for [`Drafter::observe`].
    pub fn new(tree: &'a TokenTree, accepted: &'a [usize], rows: &'a mut dyn Rows) -> Self {
        Self { tree, accepted, rows }
    }

    /// The same view, to lend to one of several drafters.
    pub fn reborrow(&mut self) -> Verified<'_> {
        Verified { tree: self.tree, accepted: self.accepted, rows: self.rows }
    }
}

impl fmt::Debug for Verified<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verified").field("tree", self.tree).field("accepted", &self.accepted).finish_non_exhaustive()
    }
}
