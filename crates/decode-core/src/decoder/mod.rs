mod budget;
mod calls;
mod pace;
mod plan;
mod prompt;
mod queue;
mod remembered;
mod request;
mod run;
mod scheduler;
mod stream;
mod update;

pub(crate) use calls::{gather_queries, row_count};
pub use prompt::Prompt;
pub use queue::RequestId;
use remembered::Remembered;
pub use scheduler::Scheduler;
pub use stream::Stream;
pub use update::Update;

use crate::{HeldPrefix, Limits, Model, NodeId, NodeTable, Output, Result, RowBuffer, Scope, Strategy, TokenId};

/// With this much of the cache free, no draft is held back, so it is not worth counting what else could be freed.
const PLENTY_OF_NODES: usize = 4096;

/// Runs strategies on a model that it owns.
///
/// It remembers the last sequence, and a new prompt starts from the longest prefix that is still held, so a chat's
/// next turn evaluates only what is new. A [`Stream`] can be dropped at any point. To run several requests together,
/// give the decoder to a [`Scheduler`].
#[derive(Debug)]
pub struct Decoder<M> {
    model: M,
    limits: Limits,
    /// What the model holds.
    held: NodeTable,
    remembered: Remembered,
    /// The rows of a request whose nodes took several calls.
    gathered: RowBuffer,
}

impl<M: Model> Decoder<M> {
    /// A decoder that holds nothing yet.
    pub fn new(model: M) -> Self {
        let limits = model.limits();
        let held = NodeTable::new(limits.nodes_per_call(usize::MAX).rows_per_call(usize::MAX));
        Self { model, limits, held, remembered: Remembered::new(limits.remembered), gathered: RowBuffer::default() }
    }

    /// Keeps up to this many sequences in the model's cache, running ones included; ended ones give way when room runs
    /// out. The default is 1, or under a [`Scheduler`] all that fit. Use one per chat that takes turns on this decoder.
    #[must_use]
    pub fn remember(mut self, sequences: usize) -> Self {
        self.remembered.set_limit(sequences);
        self
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Runs one request to its end.
    pub fn generate(&mut self, prompt: &[TokenId], strategy: impl Strategy) -> Result<Output> {
        self.stream(prompt, strategy)?.finish()
    }

    /// Runs one request a step at a time, giving its text as it is made.
    pub fn stream<S: Strategy>(&mut self, prompt: &[TokenId], strategy: S) -> Result<Stream<'_, M, S>> {
        Stream::new(self, prompt, strategy)
    }

    /// Whether `node` is held and can be a parent in the next call.
    fn can_resume(&self, node: NodeId) -> bool {
        self.held.holds(node) && self.model.resume_point(node) == Some(node)
    }

    fn find_prefix(&self, scope: Scope, tokens: &[TokenId]) -> HeldPrefix {
        self.held.find_prefix(scope, tokens, |node| self.model.resume_point(node))
    }

    /// How many more nodes fit beside the paths to `in_use`. Remembered sequences do not count, as they give way.
    fn free_nodes(&self, in_use: impl Iterator<Item = NodeId>) -> usize {
        let free = self.limits.capacity - self.held.len();
        if free >= PLENTY_OF_NODES || self.remembered.is_empty() {
            return free;
        }
        self.limits.capacity - self.held.count_on_paths(in_use)
    }

    /// Makes the model drop all but the paths to `tips` and the remembered sequences. It is told even if that is
    /// nothing, since a recurrent model lets go of its other resume points only then.
    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        let tips = self.with_remembered(tips);
        self.held.retain(&tips)?;
        self.model.retain(&tips)
    }

    /// Like `retain`, but spares the model a call that drops nothing.
    fn drop_unused(&mut self, tips: &[NodeId]) -> Result<()> {
        let tips = self.with_remembered(tips);
        // With no tips the model is always told, as that is what clears it after a failure.
        if self.held.retain(&tips)?.is_empty() && !tips.is_empty() {
            return Ok(());
        }
        self.model.retain(&tips)
    }

    fn with_remembered(&self, tips: &[NodeId]) -> Vec<NodeId> {
        tips.iter().copied().chain(self.remembered.tips()).collect()
    }

    /// Forgets everything, as after a failure. The next `retain` then clears the model.
    fn reset(&mut self) {
        self.remembered.clear();
        self.held = NodeTable::new(self.held.limits());
    }
}
