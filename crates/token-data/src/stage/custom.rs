use std::fmt;

use crate::{History, TokenDataArray, TokenId};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// A stage of your own, for [`Stage::custom`](crate::Stage::custom).
///
/// It is cheapest after a cut such as top-k; before any, it is handed the whole vocabulary.
///
/// ```
/// use token_data::{Chain, CustomStage, History, Stage, TokenDataArray};
///
/// #[derive(Clone)]
/// struct EvenIds;
///
/// impl CustomStage for EvenIds {
///     fn apply(
///         &mut self,
///         _: History<'_>,
///         candidates: &mut TokenDataArray,
///     ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
///         candidates.retain(|candidate| candidate.id() % 2 == 0);
///         Ok(())
///     }
/// }
///
/// assert_eq!(Chain::greedy([Stage::custom(EvenIds)])?.sample(&[1.0, 9.0, 2.0])?, 2);
/// # Ok::<(), token_data::Error>(())
/// ```
pub trait CustomStage: Clone + Send + Sync + 'static {
    /// Edits, reorders or removes candidates. Their order is arbitrary, and `p` is set only by
    /// [`softmax`](TokenDataArray::softmax). It may run more than once for a token, so change state in `commit`.
    fn apply(&mut self, history: History<'_>, candidates: &mut TokenDataArray) -> Outcome;

    /// A sequence begins after `prompt`.
    fn start(&mut self, prompt: &[TokenId]) {
        let _ = prompt;
    }

    /// `token` joins the sequence.
    fn commit(&mut self, token: TokenId) {
        let _ = token;
    }

    /// What errors call the stage.
    fn name(&self) -> &'static str {
        "custom"
    }
}

/// [`CustomStage`] in a form that can be boxed.
pub(crate) trait BoxedStage: Send + Sync {
    fn apply(&mut self, history: History<'_>, candidates: &mut TokenDataArray) -> Outcome;
    fn start(&mut self, prompt: &[TokenId]);
    fn commit(&mut self, token: TokenId);
    fn name(&self) -> &'static str;
    fn boxed_clone(&self) -> Box<dyn BoxedStage>;
}

impl<S: CustomStage> BoxedStage for S {
    fn apply(&mut self, history: History<'_>, candidates: &mut TokenDataArray) -> Outcome {
        CustomStage::apply(self, history, candidates)
    }

    fn start(&mut self, prompt: &[TokenId]) {
        CustomStage::start(self, prompt);
    }

    fn commit(&mut self, token: TokenId) {
        CustomStage::commit(self, token);
    }

    fn name(&self) -> &'static str {
        CustomStage::name(self)
    }

    fn boxed_clone(&self) -> Box<dyn BoxedStage> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn BoxedStage> {
    fn clone(&self) -> Self {
        (**self).boxed_clone()
    }
}

impl fmt::Debug for dyn BoxedStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
