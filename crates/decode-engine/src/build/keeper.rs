//! Adds to the cache of drafts the sequences that no drafter follows, so that its text does not depend on the method.

use decode_core::{History, Sequence, TokenId};
use ngram_cache::DraftCache;

/// Enough of a prompt that the cache holds already to find the answer after it.
const LEAD_IN: usize = 32;

pub(super) struct Keeper {
    pub(super) cache: DraftCache,
    pub(super) prompt: Vec<TokenId>,
    /// The sequences of the answer that are to be added. The first brings the prompt with it.
    pub(super) sequences: std::ops::Range<usize>,
}

impl Keeper {
    pub(super) fn keep(mut self, sequences: &[Sequence], healed_token: Option<TokenId>) {
        if let (Some(healed), Some(last)) = (healed_token, self.prompt.last_mut()) {
            *last = healed;
        }
        for (index, sequence) in self.sequences.clone().zip(sequences.iter().skip(self.sequences.start)) {
            let skipped = if index == 0 { 0 } else { self.prompt.len().saturating_sub(LEAD_IN) };
            let prompt = &self.prompt[skipped..];
            self.cache.insert_history(History::new(&[prompt, &sequence.tokens].concat(), prompt.len()));
        }
    }
}
