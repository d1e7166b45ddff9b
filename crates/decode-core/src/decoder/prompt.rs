use crate::{Scope, TokenId};

/// The tokens that a request starts from, and how a decoder treats them.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub(super) tokens: Vec<TokenId>,
    pub(super) scope: Scope,
    pub(super) wants_logprobs: bool,
}

impl Prompt {
    /// A prompt in the default scope.
    pub fn new(tokens: impl Into<Vec<TokenId>>) -> Self {
        Self { tokens: tokens.into(), scope: Scope::default(), wants_logprobs: false }
    }

    /// Shares a cached prefix only with requests of this scope.
    #[must_use]
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Says whether to fill [`Output::prompt_logprobs`](crate::Output::prompt_logprobs). The whole prompt is then
    /// evaluated, whatever is cached. The default is false.
    #[must_use]
    pub fn logprobs(self, wanted: bool) -> Self {
        Self { wants_logprobs: wanted, ..self }
    }
}
