use crate::{Result, TokenId, TokenMask};

/// Where a sequence stands with a [`Constraint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstraintStatus {
    /// Not met yet, but it still can be.
    Unmet,
    /// Met: the sequence may end here. It may also be able to go on.
    Met,
    /// It can no longer be met.
    DeadEnd,
}

/// Limits the generated tokens to a language: a grammar, a set of labels.
///
/// A constraint need know nothing of end tokens. Strategies allow them exactly when it is [met](ConstraintStatus::Met)
/// (see [`Stopper::allowed`](crate::Stopper::allowed)), and never pass one to [`advance`](Self::advance).
pub trait Constraint: Send {
    /// Says which tokens will end the sequence, by rising id. A strategy calls this once, before anything else, so that
    /// a constraint made of tokens can refuse what could never come out.
    fn begin(&mut self, end_tokens: &[TokenId]) -> Result<()> {
        let _ = end_tokens;
        Ok(())
    }

    /// Allows the tokens that may come next. `mask` arrives as wide as the model's rows, and allowing none.
    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()>;

    /// Appends the tokens that must come next, as far as they are known. Speculation uses them as a draft.
    fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        let _ = out;
        Ok(())
    }

    /// Moves past `token`. A token that was not allowed leads to a dead end, not to an error.
    fn advance(&mut self, token: TokenId) -> Result<()>;

    /// Where the tokens so far stand.
    fn status(&mut self) -> Result<ConstraintStatus>;

    /// Whether it judges the text alone, so that two splits of one text are the same answer. Beam search then returns
    /// only one of them.
    fn judges_text(&self) -> bool {
        false
    }

    /// An independent copy in the same state.
    fn fork(&mut self) -> Result<Box<dyn Constraint>>;
}

impl<C: Constraint + ?Sized> Constraint for Box<C> {
    fn begin(&mut self, end_tokens: &[TokenId]) -> Result<()> {
        (**self).begin(end_tokens)
    }

    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
        (**self).allowed(mask)
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        (**self).forced(out)
    }

    fn advance(&mut self, token: TokenId) -> Result<()> {
        (**self).advance(token)
    }

    fn status(&mut self) -> Result<ConstraintStatus> {
        (**self).status()
    }

    fn judges_text(&self) -> bool {
        (**self).judges_text()
    }

    fn fork(&mut self) -> Result<Box<dyn Constraint>> {
        (**self).fork()
    }
}
