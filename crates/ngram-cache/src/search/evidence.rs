//! The evidence on the next token: what followed the longest matches in each text, and the passage being copied.
//!
//! Each clue shares out the trust that the gate gives it among the tokens that it names. The gate's weights were fitted
//! to these clues and features, so any change here needs `cargo xtask fit ngram`.

use std::ops::Range;

use decode_core::TokenId;

use super::cursor::{CopyTracker, Cursor, RequestCursor, Sources};
use crate::index::{Followers, Index, Match};
use crate::network::magnitude;

/// Matches read from each text. A third gains only 0.3% in accepted tokens.
const MATCHES_PER_TEXT: usize = 2;
const MATCHES: usize = 2 * MATCHES_PER_TEXT;
/// Where the matches in the request begin among them, and those in the stored text.
const OWN: usize = 0;
const STORED: usize = MATCHES_PER_TEXT;
/// A token that has come after this many different ones is worth guessing in any context.
const RECURRING: u32 = 3;
/// A paraphrase leaves words out. These are places in the copied passage past its next token, in ever wider groups.
const SKIPS: [Range<usize>; 3] = [1..2, 2..4, 4..12];

// The gate's inputs are counts, first for each match and then for the whole context, and last a few shares.
const COUNTS_PER_MATCH: usize = 4;
const CONTEXT_COUNTS: usize = 6;
const COUNTS: usize = MATCHES * COUNTS_PER_MATCH + CONTEXT_COUNTS;
const SHARES: usize = 4;
pub(crate) const FEATURES: usize = COUNTS + SHARES;

/// `magnitude` levels off at some 8,000. Ages are counted in these units, so that it does so only at a long request's
/// length, and at a large cache's.
const OWN_AGE_UNIT: u32 = 4;
const STORED_AGE_UNIT: u32 = 64;
/// The length of the answer so far matters only near its start.
const SETTLED_ANSWER: u32 = 255;

// The first clues name all the followers of each match, by their counts.
/// The first of those that name the commonest follower of each match.
const FAVOURITE: usize = MATCHES;
/// The first of the two that name the latest follower of each text's longest match.
const LATEST: usize = FAVOURITE + MATCHES;
/// The one that names the next token of the passage being copied.
const COPIED: usize = LATEST + 2;
/// The one that names the token at which the answer left that passage, as if it had only put some words in.
const RESUMED: usize = COPIED + 1;
/// The first of those that name the tokens of each of the `SKIPS`.
const SKIPPED: usize = RESUMED + 1;
/// The last clue stands for every other token.
pub(crate) const CLUES: usize = SKIPPED + SKIPS.len() + 1;

#[derive(Default)]
pub(crate) struct Evidence<'a> {
    /// The request's matches, then the stored ones, the longest first. One that is missing has no followers.
    matches: [Followers<'a>; MATCHES],
    /// Tokens since the latest follower of the longest match, in the request and in the stored text.
    own_age: u32,
    stored_age: u32,
    request: Option<&'a RequestCursor>,
    /// The passage being copied, from its next token on. It is empty if there is none.
    passage: &'a [TokenId],
    /// The token at which the answer left that passage, if it has.
    resumed: Option<TokenId>,
}

impl<'a> Evidence<'a> {
    #[inline(always)]
    pub(crate) fn gather(sources: Sources<'a>, cursor: &'a Cursor) -> Self {
        let mut evidence = Self { request: cursor.request.as_ref(), ..Self::default() };
        if let (Some(text), Some(at)) = (sources.stored, cursor.stored) {
            // A longer match could not be found again from a bare context.
            read_matches(text.index, text.index.longest_followed(at).capped(), &mut evidence.matches[STORED..]);
            evidence.stored_age = text.len - evidence.matches[STORED].place;
        }
        if let (Some(text), Some(RequestCursor { at, copy, .. })) = (sources.request, evidence.request) {
            read_matches(text.index, *at, &mut evidence.matches[OWN..]);
            evidence.own_age = text.tokens.len() as u32 - evidence.matches[OWN].place;
            if copy.is_active() {
                evidence.passage = text.tokens.get(copy.next as usize..).unwrap_or_default();
                if copy.anchor != copy.next {
                    evidence.resumed = text.tokens.get(copy.anchor as usize).copied();
                }
            }
        }
        evidence
    }

    /// Whether there is nothing to go by. With no match, a request falls back on the commonest tokens, if any recur.
    pub(crate) fn is_miss(&self) -> bool {
        let (own, stored) = (&self.matches[OWN], &self.matches[STORED]);
        let falls_back = self.request.is_some() && own.favourite_count.max(stored.favourite_count) >= RECURRING;
        own.match_len == 0 && stored.match_len == 0 && self.passage.is_empty() && !falls_back
    }

    /// Numbers from 0 to about 3 that say how reliable the clues are. None depends on what a token id means.
    #[inline(always)]
    pub(crate) fn features(&self) -> [f32; FEATURES] {
        let mut counts = [0; COUNTS];
        let (match_counts, context_counts) = counts.split_at_mut(MATCHES * COUNTS_PER_MATCH);
        for (index, (followers, counts)) in self.matches.iter().zip(match_counts.as_chunks_mut().0).enumerate() {
            *counts = [followers.match_len, followers.total, followers.distinct.saturating_sub(1), self.support(index)];
        }
        let copy = match self.request {
            Some(request) if !self.passage.is_empty() => request.copy,
            _ => CopyTracker::default(),
        };
        let (generated, copying) = self.request.map_or((0, 0.0), |request| (request.generated, request.copying));
        context_counts.copy_from_slice(&[
            self.own_age / OWN_AGE_UNIT,
            self.stored_age / STORED_AGE_UNIT,
            copy.run,
            copy.strength,
            copy.strayed,
            generated.min(SETTLED_ANSWER),
        ]);

        let mut features = [0.0; FEATURES];
        for (feature, count) in features.iter_mut().zip(counts) {
            // Signed integers become floats in one vector instruction.
            *feature = magnitude(count as i32 as f32);
        }
        let (own, stored) = (&self.matches[OWN], &self.matches[STORED]);
        let steady = own.favourite == own.latest;
        features[COUNTS..].copy_from_slice(&[own.generated.into(), stored.generated.into(), steady.into(), copying]);
        features
    }

    /// Who else names a match's favourite, as three bits: the other text's longest match, its next longest, and the
    /// copied passage.
    #[inline(always)]
    fn support(&self, index: usize) -> u32 {
        let Followers { total, favourite, .. } = self.matches[index];
        let others = &self.matches[if index < STORED { STORED } else { OWN }..];
        // Agreement is a coin toss, so this does not branch on it.
        let agrees = |other: &Followers<'_>| u32::from((other.total > 0) & (other.favourite == favourite));
        let is_copied = u32::from(self.passage.first() == Some(&favourite));
        u32::from(total > 0) * (agrees(&others[0]) << 2 | agrees(&others[1]) << 1 | is_copied)
    }

    /// Calls `give` with a token and a part of some clue's `trust`. Parts below `floor` may be left out.
    #[inline(always)]
    pub(crate) fn share_out(&self, trust: &[f32; CLUES], floor: f32, mut give: impl FnMut(TokenId, f32)) {
        self.share_out_passage(trust, floor, &mut give);
        for (index, followers) in self.matches.iter().enumerate().filter(|(_, followers)| followers.total > 0) {
            if index == OWN || index == STORED {
                give(followers.latest, trust[LATEST + index / MATCHES_PER_TEXT]);
            }
            let unit = trust[index] / followers.total as f32;
            give(followers.favourite, trust[FAVOURITE + index] + unit * followers.favourite_count as f32);
            for edge in followers.others.iter().take_while(|edge| unit * edge.count as f32 >= floor) {
                give(edge.token, unit * edge.count as f32);
            }
        }
    }

    #[inline(always)]
    fn share_out_passage(&self, trust: &[f32; CLUES], floor: f32, give: &mut impl FnMut(TokenId, f32)) {
        let Some(&next) = self.passage.first() else { return };
        give(next, trust[COPIED]);
        if let Some(token) = self.resumed
            && trust[RESUMED] >= floor
        {
            give(token, trust[RESUMED]);
        }
        for (clue, places) in (SKIPPED..).zip(SKIPS) {
            let part = trust[clue] / places.len() as f32;
            if part >= floor {
                for &token in self.passage.iter().take(places.end).skip(places.start) {
                    give(token, part);
                }
            }
        }
    }
}

/// Fills the first two of `matches`: the longest, and the next that occurs in more places.
#[inline(always)]
fn read_matches<'a>(index: &'a Index, longest: Match, matches: &mut [Followers<'a>]) {
    matches[0] = index.followers(longest);
    if let Some(shorter) = index.shorter(longest) {
        matches[1] = index.followers(shorter);
    }
}
