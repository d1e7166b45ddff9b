use crate::edit::EXPECTED_TOKENS;
use crate::{History, TokenId};

/// The latest tokens of a sequence: as many as the stages look back, so that a long run needs no more room.
#[derive(Clone, Debug)]
pub(super) struct RecentTokens {
    tokens: Vec<TokenId>,
    prompt_len: usize,
    lookback: usize,
}

impl RecentTokens {
    pub(super) fn new(lookback: usize) -> Self {
        Self { tokens: Vec::new(), prompt_len: 0, lookback }
    }

    pub(super) fn start(&mut self, prompt: &[TokenId]) {
        prompt[prompt.len().saturating_sub(self.lookback)..].clone_into(&mut self.tokens);
        self.prompt_len = self.tokens.len();
    }

    pub(super) fn push(&mut self, token: TokenId) {
        if self.tokens.len() == self.tokens.capacity() {
            let stale = self.tokens.len().saturating_sub(self.lookback);
            self.tokens.drain(..stale);
            self.prompt_len = self.prompt_len.saturating_sub(stale);
            self.tokens.reserve((2 * self.tokens.len()).max(EXPECTED_TOKENS) - self.tokens.len());
        }
        self.tokens.push(token);
    }

    pub(super) fn history(&self) -> History<'_> {
        History::new(&self.tokens, self.prompt_len)
    }
}
