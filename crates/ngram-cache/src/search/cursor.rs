//! Where a context stands in the request's own text and in the stored text.

use decode_core::TokenId;

use crate::index::{Index, MAX_MATCH, Match, StateId};

#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub(crate) request: Option<&'a Index>,
    pub(crate) stored: &'a Index,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestCursor {
    pub(super) at: Match,
    /// A bit for each of the last generated tokens, set where it extended a match in the request.
    pub(super) copied: u32,
}

impl RequestCursor {
    pub(crate) fn new(root: StateId) -> Self {
        Self { at: Match::empty(root), copied: 0 }
    }

    /// The cursor one token later, when the match is `at`.
    pub(crate) fn moved(self, mut at: Match, generated: bool) -> Self {
        if at.len as usize >= MAX_MATCH {
            at.len = at.len.max(self.at.len + 1);
        }
        Self { at, copied: self.copied << 1 | u32::from(generated && at.len > 2) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub(crate) request: Option<RequestCursor>,
    pub(crate) stored: Option<Match>,
}

impl Cursor {
    pub(crate) fn bare(stored: Option<Match>) -> Self {
        Self { request: None, stored }
    }

    pub(super) fn advance(self, sources: Sources<'_>, token: TokenId) -> Self {
        let request = self.request.zip(sources.request);
        Self {
            request: request.map(|(cursor, index)| cursor.moved(index.followed(index.advance(cursor.at, token)), true)),
            stored: self.stored.map(|at| sources.stored.advance(at, token)),
        }
    }
}
