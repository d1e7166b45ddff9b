use crate::{Error, Result, TokenId};

/// How a model goes back to an earlier token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rollback {
    /// It drops the later tokens, at no cost.
    Truncate,
    /// It returns to a copy made earlier, and evaluates again what came between.
    Snapshot,
    /// It evaluates the sequence again from its start.
    Replay,
}

/// Which rows of logits one pass through the weights can give. Any call is answered; a wider one takes more passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Span {
    /// Those of a whole forest.
    Tree,
    /// Those of every token of one chain.
    Chain,
    /// Only that of a chain's last token.
    LastRow,
}

/// What a model can take, and what is cheap for it. A count that is not set has no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The width of a row of logits.
    pub vocab_size: usize,
    /// The most tokens on one path.
    pub context: usize,
    /// The most nodes held at once.
    pub capacity: usize,
    /// The most nodes in one call.
    pub nodes_per_call: usize,
    /// The most nodes in one call that ask for a row.
    pub rows_per_call: usize,
    /// The most rows that one request may ask for in a step. Where they take several calls, a decoder holds a copy of
    /// them all, so this bounds its memory.
    pub rows_per_step: usize,
    /// The most nodes without children held at once.
    pub tips: usize,
    /// The most ended sequences that are worth keeping, for a model to which each one costs a state.
    pub remembered: usize,
    /// How it goes back. The default is [`Rollback::Truncate`].
    pub rollback: Rollback,
    /// What one pass gives. The default is [`Span::Tree`].
    pub span: Span,
    /// Whether a node's logits are the same to the bit whatever else is in the call. The default is false.
    pub shape_independent: bool,
    /// Whether it has a trained head, which [guesses](crate::Model::guess) from its states. The default is false.
    pub has_head: bool,
}

macro_rules! setters {
    ($($field:ident: $kind:ty),*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
        #[must_use]
        pub fn $field(self, $field: $kind) -> Self {
            Self { $field, ..self }
        }
    )*};
}

impl Limits {
    /// A model with rows of `vocab_size` logits and no other limit.
    pub fn new(vocab_size: usize) -> Self {
        Self {
            vocab_size,
            context: usize::MAX,
            capacity: usize::MAX,
            nodes_per_call: usize::MAX,
            rows_per_call: usize::MAX,
            rows_per_step: usize::MAX,
            tips: usize::MAX,
            remembered: usize::MAX,
            rollback: Rollback::Truncate,
            span: Span::Tree,
            shape_independent: false,
            has_head: false,
        }
    }

    setters!(context: usize, capacity: usize, nodes_per_call: usize, rows_per_call: usize, tips: usize);
    setters!(rows_per_step: usize, remembered: usize, rollback: Rollback, span: Span, shape_independent: bool);
    setters!(has_head: bool);

    /// Refuses the first of `tokens` that is outside the vocabulary.
    pub fn check_tokens(&self, tokens: &[TokenId]) -> Result<()> {
        match tokens.iter().find(|&&token| token as usize >= self.vocab_size) {
            Some(&token) => Err(Error::UnknownToken { token, vocab_size: self.vocab_size }),
            None => Ok(()),
        }
    }
}
