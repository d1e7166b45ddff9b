//! Where a context stands in the request's own text and in the stored text.

use decode_core::TokenId;

use crate::index::{Index, MAX_MATCH, Match, StateId};
use crate::network::NEARLY_ZERO;

/// A match this long is taken for a copy. Shorter ones come by chance in any text.
const COPY_LEN: u32 = 3;
/// How far past the end of a copy it is looked for again: about a line of code, or a clause.
const REJOIN_WINDOW: usize = 24;
/// What is left of a copy's strength after a token that strays from it. It is forgotten after some 15 of those.
const KEPT_EIGHTHS: u32 = 7;
/// What a token of a rival match weighs against a copy's strength. It holds now, and the strength may be stale.
const STRENGTH_PER_MATCHED_TOKEN: u32 = 2;
/// The tokens that the share of copying is a mean over: few at the start of an answer, so that it adapts at once.
const SHORTEST_MEMORY: u32 = 4;
const LONGEST_MEMORY: u32 = 48;

/// The running request's prompt and answer.
#[derive(Clone, Copy)]
pub(crate) struct RequestText<'a> {
    pub(crate) tokens: &'a [TokenId],
    pub(crate) index: &'a Index,
}

/// The finished requests of one scope.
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

/// The texts that a draft can draw on.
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
    /// The tracker after `token`, which makes the match `at`.
    #[inline]
    fn follow(mut self, text: RequestText<'_>, token: TokenId, at: Match) -> Self {
        self.strayed += 1;
        if self.is_active() {
            if text.tokens.get(self.next as usize) == Some(&token) {
                self.next += 1;
                self.run += 1;
                self.strength += 1;
            } else {
                self.stray(text, token);
            }
        }
        if self.is_outdone_by(at) {
            self = Self { next: text.index.place(at), run: at.len, strength: at.len, ..self };
        }
        if self.run >= COPY_LEN {
            self.anchor = self.next;
            self.strayed = 0;
        }
        self
    }

    /// Whether a passage is being copied.
    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.strength > 0
    }

    /// Looks a little way ahead in the passage for a `token` that was not the expected one.
    #[inline]
    fn stray(&mut self, text: RequestText<'_>, token: TokenId) {
        let ahead = &text.tokens[self.anchor as usize..];
        match ahead.iter().take(REJOIN_WINDOW).position(|&known| known == token) {
            Some(skipped) => (self.next, self.run) = (self.anchor + skipped as u32 + 1, 1),
            // The token most likely replaced one.
            None => (self.next, self.run) = (self.anchor + 1, 0),
        }
        self.strength = self.capped_strength() * KEPT_EIGHTHS / 8;
    }

    /// Whether the match `at` is a likelier passage than the one that is being followed.
    #[inline]
    fn is_outdone_by(&self, at: Match) -> bool {
        at.len >= COPY_LEN && at.len > self.run && STRENGTH_PER_MATCHED_TOKEN * at.len > self.capped_strength()
    }

    /// However long a copy has gone on, it counts for no more than the longest match.
    #[inline]
    fn capped_strength(&self) -> u32 {
        self.strength.min(MAX_MATCH as u32)
    }
}

/// Where a context stands in the request's own text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestCursor {
    pub(super) at: Match,
    pub(super) copy: CopyTracker,
    /// The recent share of generated tokens that were part of a copy.
    pub(super) copying: f32,
    /// The length of the answer so far.
    pub(super) generated: u32,
}

impl RequestCursor {
    pub(crate) fn new(root: StateId) -> Self {
        Self { at: Match::empty(root), copy: CopyTracker::default(), copying: 0.0, generated: 0 }
    }

    /// The cursor after `token`, which makes the match `at`.
    #[inline(always)]
    pub(crate) fn moved(self, text: RequestText<'_>, token: TokenId, mut at: Match, generated: bool) -> Self {
        // The index tells no longer matches apart, so their length is counted on here.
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

/// Where a context stands in each of the [`Sources`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub(crate) request: Option<RequestCursor>,
    pub(crate) stored: Option<Match>,
}

impl Cursor {
    /// For a context that belongs to no request.
    pub(crate) fn bare(stored: Option<Match>) -> Self {
        Self { request: None, stored }
    }

    #[inline(always)]
    pub(crate) fn advance(self, sources: Sources<'_>, token: TokenId) -> Self {
        let stored = self.stored.zip(sources.stored).map(|(at, text)| text.index.advance(at, token));
        let request = self.request.zip(sources.request).map(|(cursor, text)| {
            cursor.moved(text, token, text.index.longest_followed(text.index.advance(cursor.at, token)), true)
        });
        Self { request, stored }
    }
}
