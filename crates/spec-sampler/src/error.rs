use decode_core::TokenId;

use crate::{AcceptRates, MAX_DRAFT_SIZE};

/// A draft, a pair of models or a setting that cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("a draft tree needs exactly one root, the last token of the context, and this one has {roots}")]
    Roots { roots: usize },
    #[error("a draft of {size} nodes is over the limit of {MAX_DRAFT_SIZE}")]
    DraftSize { size: usize },
    #[error(
        "token {token} is {draft:?} to the draft model and {target:?} to the target; \
         use a draft model with the same tokenizer"
    )]
    VocabularyMismatch { token: TokenId, draft: String, target: String },
    #[error("the draft's distribution at position {position} is not a list of distinct tokens with positive weights")]
    Distribution { position: usize },
    #[error("rate {position} of the list is {text:?}; each rate must be a number from 0 to 1")]
    Rate { position: usize, text: String },
    #[error("nextn is {nextn}; the draft length must be from 1 to {}", AcceptRates::MAX_NEXTN)]
    Nextn { nextn: usize },
    #[error("the {name} cost is {value}; it must be a finite fraction of a plain step, 0 or more")]
    Cost { name: &'static str, value: f64 },
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

pub(crate) fn check_size(size: usize) -> Result<usize, Error> {
    if size > MAX_DRAFT_SIZE { Err(Error::DraftSize { size }) } else { Ok(size) }
}

pub(crate) fn check_cost(name: &'static str, value: f64) -> Result<f64, Error> {
    if value.is_finite() && value >= 0.0 { Ok(value) } else { Err(Error::Cost { name, value }) }
}
