mod batch;
mod calls;
mod prompt;
mod queue;
mod queued;
mod remembered;
mod scheduler;
mod stream;
mod update;

pub use batch::Batch;
pub(crate) use calls::{gather_queries, row_count};
pub use prompt::Prompt;
pub use queue::RequestId;
use remembered::Remembered;
pub use scheduler::Scheduler;
pub use stream::Stream;
pub use update::Update;

use crate::{Limits, Model, NodeId, NodeTable, Output, Result, RowBuffer, Strategy, TokenId};

/// Runs strategies on a model that it owns.
///
/// It remembers the last sequence, and a new prompt starts from the longest prefix that is still held, so a chat's
/// next turn evaluates only what is new. A [`Stream`] or [`Batch`] can be dropped at any point.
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
    /// A decoder that remembers one sequence.
    pub fn new(model: M) -> Self {
        let limits = model.limits();
        let held = NodeTable::new(limits.nodes_per_call(usize::MAX).rows_per_call(usize::MAX));
        Self { model, limits, held, remembered: Remembered::new(1), gathered: RowBuffer::default() }
    }

    /// Keeps up to this many sequences in the model's cache, running ones included; ended ones give way when room runs
    /// out. The default is 1. Use one per chat that takes turns on this decoder.
    #[must_use]
    pub fn remember(mut self, sequences: usize) -> Self {
        self.remembered.set_limit(sequences);
        self
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Gives the model back, still holding what was remembered.
    pub fn into_model(self) -> M {
        self.model
    }

    /// Runs one request to its end.
    pub fn generate(&mut self, prompt: &[TokenId], strategy: impl Strategy) -> Result<Output> {
        self.stream(prompt, strategy)?.finish()
    }

    /// Runs one request a step at a time, giving its text as it is made.
    pub fn stream<S: Strategy>(&mut self, prompt: &[TokenId], strategy: S) -> Result<Stream<'_, M, S>> {
        Stream::new(self.batch(), prompt, strategy)
    }

    /// Runs several requests together. For a mix of strategies, let `S` be `Box<dyn Strategy>`.
    pub fn batch<S: Strategy>(&mut self) -> Batch<'_, M, S> {
        Batch::new(self)
    }

    /// Makes the model drop all but the paths to `tips` and the remembered sequences.
    fn retain(&mut self, tips: &mut Vec<NodeId>) -> Result<()> {
        tips.extend(self.remembered.tips());
        let drops_nothing = self.held.retain(tips)?.is_empty();
        // With no tips the model is always told, as that is what clears it after a failure.
        if drops_nothing && !tips.is_empty() {
            return Ok(());
        }
        self.model.retain(tips)
    }

    /// Forgets everything after a failure of the model, which the next step then clears.
    fn reset(&mut self) {
        self.remembered.clear();
        self.held = NodeTable::new(self.held.limits());
    }
}
