//! Where a context stands in the request's own text and in the stored text.

use decode_core::TokenId;

use crate::index::{Index, MAX_MATCH, Match, StateId};

/// A match this long is taken for a copy.
const COPY_LEN: u32 = 3;
/// How far past the end of a copy it is looked for again.
const REJOIN_WINDOW: usize = 24;
/// What is left of a copy's strength after a token that strays from it. It is forgotten after some 15 of those.
const KEPT_EIGHTHS: u32 = 7;
/// The tokens that the share of copying is a mean over: few at the start of an answer, so that it adapts at once.
const SHORTEST_MEMORY: u32 = 4;
const LONGEST_MEMORY: u32 = 48;
/// Keeps that mean from sinking to the slow, subnormal floats.
const NEARLY_ZERO: f32 = 0.001;

#[derive(Clone, Copy)]
pub(crate) struct RequestText<'a> {
    pub(crate) tokens: &'a [TokenId],
    pub(crate) index: &'a Index,
}

#[derive(Clone, Copy)]
pub(crate) struct StoredText<'a> {
    pub(crate) index: &'a Index,
    pub(crate) root: StateId,
    pub(crate) len: u32,
    /// A match found in one version is stale in any other.
    pub(crate) version: u64,
}

impl StoredText<'_> {
    /// The longest end of `context` in the text.
    pub(crate) fn find(self, context: &[TokenId]) -> Match {
        self.advance(Match::empty(self.root), &context[context.len().saturating_sub(MAX_MATCH)..])
    }

    pub(crate) fn advance(self, from: Match, tokens: &[TokenId]) -> Match {
        tokens.iter().fold(from, |at, &token| self.index.advance(at, token))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub(crate) request: Option<RequestText<'a>>,
    pub(crate) stored: Option<StoredText<'a>>,
}

/// Follows a passage of the request that is being copied, across edits that cut every n-gram match short.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CopyTracker {
    /// The place of the token that is expected next.
    pub(super) next: u32,
    /// The place where the last stretch of faithful copying ended.
    pub(super) anchor: u32,
    /// Tokens in a row that agreed.
    pub(super) run: u32,
    /// Tokens since the last stretch of faithful copying.
    pub(super) strayed: u32,
    /// Rises with each token copied, and falls with each that was not. At 0 nothing is being copied.
    pub(super) strength: u32,
}

impl CopyTracker {
    #[inline]
    fn follow(mut self, text: RequestText<'_>, token: TokenId, at: Match) -> Self {
        self.strayed += 1;
        if self.strength > 0 && text.tokens.get(self.next as usize) == Some(&token) {
            self.next += 1;
            self.run += 1;
            self.strength += 1;
        } else if self.strength > 0 {
            let rejoined =
                text.tokens[self.anchor as usize..].iter().take(REJOIN_WINDOW).position(|&known| known == token);
            // Failing that, the token most likely replaced one.
            self.next = self.anchor + rejoined.map_or(1, |skipped| skipped as u32 + 1);
            self.run = u32::from(rejoined.is_some());
            self.strength = self.strength.min(MAX_MATCH as u32) * KEPT_EIGHTHS / 8;
        }
        if at.len >= COPY_LEN && at.len > self.run && 2 * at.len > self.strength.min(MAX_MATCH as u32) {
            self = Self { next: text.index.place(at), run: at.len, strength: at.len, ..self };
        }
        if self.run >= COPY_LEN {
            (self.anchor, self.strayed) = (self.next, 0);
        }
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestCursor {
    pub(super) at: Match,
    pub(super) copy: CopyTracker,
    /// The recent share of generated tokens that were part of a copy.
    pub(super) copying: f32,
    pub(super) generated: u32,
}

impl RequestCursor {
    pub(crate) fn new(root: StateId) -> Self {
        Self { at: Match::empty(root), copy: CopyTracker::default(), copying: 0.0, generated: 0 }
    }

    /// The cursor after `token`, which makes the match `at`.
    #[inline(always)]
    pub(crate) fn moved(self, text: RequestText<'_>, token: TokenId, mut at: Match, generated: bool) -> Self {
        if at.len as usize >= MAX_MATCH {
            at.len = at.len.max(self.at.len + 1);
        }
        if !generated {
            return Self { at, ..self };
        }
        let copied = if at.len >= COPY_LEN { 1.0 } else { NEARLY_ZERO };
        let rate = 1.0 / (self.generated + SHORTEST_MEMORY).min(LONGEST_MEMORY) as f32;
        Self {
            at,
            copy: self.copy.follow(text, token, at),
            copying: self.copying + (copied - self.copying) * rate,
            generated: self.generated + 1,
        }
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

    #[inline(always)]
    pub(crate) fn advance(self, sources: Sources<'_>, token: TokenId) -> Self {
        let stored = self.stored.zip(sources.stored).map(|(at, text)| text.index.advance(at, token));
        let request = self.request.zip(sources.request).map(|(cursor, text)| {
            cursor.moved(text, token, text.index.followed(text.index.advance(cursor.at, token)), true)
        });
        Self { request, stored }
    }
}
