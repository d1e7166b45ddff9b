use decode_core::TokenId;

use crate::{Error, Result, SelectorOptions};

/// Where the rows of a batch stand before a selector's first step. The default is at their very start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prior {
    tokens: Option<Vec<Vec<TokenId>>>,
    finished: Option<Vec<bool>>,
    first_token: Option<bool>,
}

impl Prior {
    /// The tokens that each row has already. The lists may differ in length.
    #[must_use]
    pub fn tokens(self, rows: impl IntoIterator<Item = impl Into<Vec<TokenId>>>) -> Self {
        Self { tokens: Some(rows.into_iter().map(Into::into).collect()), ..self }
    }

    /// Whether each row is finished, and so gets only padding.
    #[must_use]
    pub fn finished(self, rows: impl Into<Vec<bool>>) -> Self {
        Self { finished: Some(rows.into()), ..self }
    }

    /// Whether the next block starts the sequence, which exempts its slot 0 from the loss threshold. By default it
    /// does when no row has prior tokens.
    #[must_use]
    pub fn first_token(self, first_token: bool) -> Self {
        Self { first_token: Some(first_token), ..self }
    }

    pub(crate) fn check(&self, options: &SelectorOptions, batch_size: usize) -> Result<()> {
        let counts = [
            ("lists of prior tokens", self.tokens.as_ref().map(Vec::len)),
            ("finished flags", self.finished.as_ref().map(Vec::len)),
        ];
        for (what, count) in counts {
            if let Some(count) = count.filter(|&count| count != batch_size) {
                return Err(Error::PriorCount { what, count, batch_size });
            }
        }
        self.all_tokens().try_for_each(|&token| options.check_token("prior token", token))
    }

    pub(crate) fn tokens_of(&self, row: usize) -> &[TokenId] {
        self.tokens.as_ref().map_or(&[], |rows| &rows[row])
    }

    pub(crate) fn is_finished(&self, row: usize) -> bool {
        self.finished.as_ref().is_some_and(|rows| rows[row])
    }

    pub(crate) fn is_first_token(&self) -> bool {
        self.first_token.unwrap_or_else(|| self.all_tokens().next().is_none())
    }

    fn all_tokens(&self) -> impl Iterator<Item = &TokenId> {
        self.tokens.iter().flatten().flatten()
    }
}
