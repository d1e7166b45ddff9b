//! The keys that say where guesses come from, and how they are checked.

use spec_sampler::DraftSizer;

use super::{Setting, refuse};
use crate::error::Blame;
use crate::request::keys::{DraftKind, Keys, VerifyRule};
use crate::{Error, Result};

/// A `size` of `None` adapts, or is the strategy's default.
#[derive(Clone, Copy)]
pub(crate) enum Speculation {
    Match { draft: DraftKind, size: Option<usize>, branching: Option<usize> },
    Rejection { size: Option<usize> },
}

impl Speculation {
    pub(super) fn new(keys: &Keys) -> Result<Self> {
        if keys.draft == Some(DraftKind::None) {
            refuse(&settings(keys)?, "is for speculation, and draft is none; leave out one of the two")?;
        }
        let (size, branching) = (draft_size(keys)?, keys.draft_branching);
        if branching == Some(0) {
            return Err(Error::bad_value("draft_branching", "it is 0, and must be 1 or more"));
        }
        if keys.verify != Some(VerifyRule::Rejection) {
            return Ok(Self::Match { draft: keys.draft.unwrap_or(DraftKind::Recycle), size, branching });
        }
        if matches!(keys.draft, Some(DraftKind::Ngram | DraftKind::Recycle)) {
            let problem = "rejection would be biased on n-gram drafts; use draft: model, or verify: match";
            return Err(Error::bad_value("verify", problem));
        }
        refuse(
            &[("draft_branching", branching.is_some_and(|branching| branching > 1))],
            "is for trees, and verify: rejection drafts chains; leave it out, or use verify: match",
        )?;
        Ok(Self::Rejection { size })
    }
}

/// The keys that mean something only with drafts.
pub(super) fn settings(keys: &Keys) -> Result<[Setting; 3]> {
    Ok([
        ("draft_size", draft_size(keys)?.is_some_and(|size| size > 0)),
        ("draft_branching", keys.draft_branching.is_some()),
        ("verify", keys.verify == Some(VerifyRule::Rejection)),
    ])
}

fn draft_size(keys: &Keys) -> Result<Option<usize>> {
    let Some(size) = keys.draft_size.as_ref().filter(|size| *size != "adaptive") else { return Ok(None) };
    let Some(count) = size.as_u64().and_then(|size| usize::try_from(size).ok()) else {
        return Err(Error::bad_value(
            "draft_size",
            format!("it must be a whole number from 0 or \"adaptive\", not {size}"),
        ));
    };
    DraftSizer::fixed(count).blame("draft_size")?;
    Ok(Some(count))
}
