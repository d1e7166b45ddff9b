use crate::{Scope, TokenId};

/// The tokens that a request starts from, and how a decoder treats them.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub(super) tokens: Vec<TokenId>,
    pub(super) scope: Scope,
    pub(super) wants_logprobs: bool,
    pub(super) top_logprobs: usize,
    /// Rising.
    pub(super) anchors: Vec<usize>,
}

impl Prompt {
    /// A prompt in the default scope.
    pub fn new(tokens: impl Into<Vec<TokenId>>) -> Self {
        Self {
            tokens: tokens.into(),
            scope: Scope::default(),
            wants_logprobs: false,
            top_logprobs: 0,
            anchors: Vec::new(),
        }
    }

    /// Shares a cached prefix only with requests of this scope.
    #[must_use]
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Names the token counts after which a later request is likely to branch off, such as the end of a system turn.
    /// Those tokens become [anchors](crate::Node::with_anchor). By default there is one before the last token,
    /// where a repeat of the prompt would go on.
    #[must_use]
    pub fn anchors(self, token_counts: impl IntoIterator<Item = usize>) -> Self {
        let mut anchors: Vec<_> = token_counts.into_iter().collect();
        anchors.sort_unstable();
        Self { anchors, ..self }
    }

    /// Says whether to fill [`Output::prompt_logprobs`](crate::Output::prompt_logprobs). The whole prompt is then
    /// evaluated, whatever is cached. The default is false.
    #[must_use]
    pub fn logprobs(self, wanted: bool) -> Self {
        Self { wants_logprobs: wanted, ..self }
    }

    /// With [`logprobs`](Self::logprobs), lists this many of the likeliest tokens at each place in
    /// [`Output::prompt_top_logprobs`](crate::Output::prompt_top_logprobs). The default is 0.
    #[must_use]
    pub fn top_logprobs(self, count: usize) -> Self {
        Self { top_logprobs: count, ..self }
    }

    pub(super) fn lists_top_logprobs(&self) -> bool {
        self.wants_logprobs && self.top_logprobs > 0
    }

    pub(super) fn has_anchor(&self, token_count: usize) -> bool {
        self.anchors.binary_search(&token_count).is_ok()
    }
}
