//! The keys that say where guesses come from, and how they are checked.

use spec_sampler::DraftSizer;

use crate::error::Blame;
use crate::request::Keys;
use crate::request::types::DraftKind;
use crate::{Error, Key, Result};

/// With more sequences than this in a call, guesses no longer pay, and each drafter holds an index of the prompt.
const MAX_DRAFTED: usize = 8;

/// A `size` of `None` adapts, or is the strategy's default.
#[derive(Clone, Copy)]
pub(crate) enum Speculation {
    Match { draft: DraftKind, size: Option<usize>, branching: Option<usize> },
    Rejection { size: Option<usize> },
}

impl Speculation {
    pub(super) fn new(keys: &Keys) -> Result<Self> {
        let (size, branching) = (keys.draft_size.and_then(|size| size.0), keys.draft_branching);
        size.map(DraftSizer::fixed).transpose().blame(Key::DraftSize)?;
        if branching == Some(0) {
            return Err(Error::bad_value(Key::DraftBranching, "it is 0, and must be 1 or more"));
        }
        if keys.has_effect(Key::Verify) {
            return Ok(Self::Rejection { size });
        }
        Ok(Self::Match { draft: keys.draft.unwrap_or(DraftKind::Recycle), size, branching })
    }

    /// How many of `count` samples, counted from the first, get a drafter.
    pub(crate) fn drafted(self, count: usize) -> usize {
        match self {
            Self::Match { draft: DraftKind::None, .. } => 0,
            Self::Match { .. } => count.min(MAX_DRAFTED),
            // Its tokens depend on the drafts, so each sample needs them to be what it is alone.
            Self::Rejection { .. } => count,
        }
    }
}
