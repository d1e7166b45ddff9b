use decode_core::{FinishReason, Output, Prompt, Sequence};

use super::{Receipt, Recipe};
use crate::RequestId;

/// A request that has been checked, and needs only the model.
pub(crate) struct Prepared {
    pub(crate) id: RequestId,
    pub(crate) prompt: Prompt,
    pub(crate) recipe: Recipe,
    pub(crate) receipt: Receipt,
    /// The most memory that it takes once it has started.
    pub(crate) bytes: usize,
    /// The part of that which it takes already.
    pub(crate) idle_bytes: usize,
    pub(super) prompt_tokens: usize,
}

impl Prepared {
    pub(crate) fn is_out_of_time(&self) -> bool {
        self.recipe.max_time.is_some_and(|limit| self.recipe.clock.elapsed() >= limit)
    }

    /// What it gives if it ends before it starts.
    pub(crate) fn empty_output(&self, reason: FinishReason) -> Output {
        let (mut output, mut sequence) = (Output::default(), Sequence::default());
        sequence.finish_reason = Some(reason);
        sequence.constraint_unmet = self.recipe.grammar.is_some();
        output.sequences = vec![sequence; self.recipe.way.results()];
        output.stats.prompt_tokens = self.prompt_tokens;
        output
    }
}
