//! The evidence on the next token: what followed the longest matches in each text, and the passage being copied.
//!
//! Each clue shares out the trust that the gate gives it among the tokens that it names.

use decode_core::TokenId;

use super::cursor::{Cursor, RequestCursor, Sources};
use crate::index::{Followers, Index, Match};
use crate::network::magnitude;

/// Matches read from each text. A third gains 0.3% in accepted tokens.
const LEVELS: usize = 2;
const MATCHES: usize = 2 * LEVELS;
/// A token that has come after this many different ones is worth guessing in any context.
const RECURRING: u32 = 3;

const PER_MATCH: usize = 4;
const COUNTS: usize = MATCHES * PER_MATCH + 6;
pub(crate) const FEATURES: usize = COUNTS + 4;

// The first clues name all the followers of each match, by their counts.
/// The first of those that name the commonest follower of each match.
const FAVOURITE: usize = MATCHES;
/// The first of those that name the latest follower of each text's longest match.
const LATEST: usize = FAVOURITE + MATCHES;
/// The one that names the next token of the passage being copied.
const COPIED: usize = LATEST + 2;
/// The last clue stands for every other token.
pub(crate) const CLUES: usize = COPIED + 2;

#[derive(Default)]
pub(crate) struct Evidence<'a> {
    /// The request's matches, then the stored ones, the longest first. One that is missing has no followers.
    matches: [Followers<'a>; MATCHES],
    /// Tokens since the latest follower of the longest match, in the request and in the stored text.
    ages: [u32; 2],
    request: Option<&'a RequestCursor>,
    /// The next token of the passage being copied.
    copied: Option<TokenId>,
}

impl<'a> Evidence<'a> {
    #[inline(always)]
    pub(crate) fn gather(sources: Sources<'a>, cursor: &'a Cursor) -> Self {
        let mut evidence = Self { request: cursor.request.as_ref(), ..Self::default() };
        if let (Some(text), Some(at)) = (sources.stored, cursor.stored) {
            // A longer match could not be found again from a bare context.
            read_matches(text.index, text.index.followed(at).capped(), &mut evidence.matches[LEVELS..]);
            evidence.ages[1] = text.len - evidence.matches[LEVELS].place;
        }
        if let (Some(text), Some(RequestCursor { at, copy, .. })) = (sources.request, evidence.request) {
            read_matches(text.index, *at, &mut evidence.matches[..LEVELS]);
            evidence.ages[0] = text.tokens.len() as u32 - evidence.matches[0].place;
            evidence.copied = text.tokens.get(copy.next as usize).copied().filter(|_| copy.strength > 0);
        }
        evidence
    }

    /// Whether there is nothing to go by. With no match, a request falls back on the commonest tokens, if any recur.
    pub(crate) fn is_miss(&self) -> bool {
        let (own, stored) = (&self.matches[0], &self.matches[LEVELS]);
        let falls_back = self.request.is_some() && own.favourite_count.max(stored.favourite_count) >= RECURRING;
        own.match_len == 0 && stored.match_len == 0 && self.copied.is_none() && !falls_back
    }

    /// Numbers from 0 to about 3 that say how reliable the clues are. None depends on what a token id means.
    #[inline(always)]
    pub(crate) fn features(&self) -> [f32; FEATURES] {
        let mut counts = [0; COUNTS];
        let (per_match, rest) = counts.split_at_mut(MATCHES * PER_MATCH);
        for (index, (followers, counts)) in self.matches.iter().zip(per_match.as_chunks_mut().0).enumerate() {
            *counts = [followers.match_len, followers.total, followers.distinct.saturating_sub(1), self.support(index)];
        }
        let copy = self.request.filter(|_| self.copied.is_some()).map(|request| request.copy).unwrap_or_default();
        let (generated, copying) = self.request.map_or((0, 0.0), |request| (request.generated, request.copying));
        let [own_age, stored_age] = self.ages;
        // Scaled so that `magnitude` levels off where more makes no difference.
        let others = [own_age / 4, stored_age / 64, copy.run, copy.strength, copy.strayed, generated.min(255)];
        rest.copy_from_slice(&others);

        let mut features = [0.0; FEATURES];
        features.iter_mut().zip(counts).for_each(|(feature, count)| *feature = magnitude(count as i32 as f32));
        let (own, stored) = (&self.matches[0], &self.matches[LEVELS]);
        let steady = own.favourite == own.latest;
        features[COUNTS..].copy_from_slice(&[own.generated.into(), stored.generated.into(), steady.into(), copying]);
        features
    }

    /// From 0 to 7, how far the other text's matches and the copied passage share a match's favourite.
    #[inline(always)]
    fn support(&self, index: usize) -> u32 {
        let Followers { total, favourite, .. } = self.matches[index];
        let rivals = &self.matches[if index < LEVELS { LEVELS } else { 0 }..];
        let agrees = |rival: &Followers<'_>| u32::from((rival.total > 0) & (rival.favourite == favourite));
        u32::from(total > 0)
            * (4 * agrees(&rivals[0]) + 2 * agrees(&rivals[1]) + u32::from(self.copied == Some(favourite)))
    }

    /// Calls `give` with a token and a part of some clue's `trust`. Parts below `floor` may be left out.
    #[inline(always)]
    pub(crate) fn share_out(&self, trust: &[f32; CLUES], floor: f32, mut give: impl FnMut(TokenId, f32)) {
        if let Some(token) = self.copied {
            give(token, trust[COPIED]);
        }
        for (index, followers) in self.matches.iter().enumerate().filter(|(_, followers)| followers.total > 0) {
            if index % LEVELS == 0 {
                give(followers.latest, trust[LATEST + index / LEVELS]);
            }
            let unit = trust[index] / followers.total as f32;
            give(followers.favourite, trust[FAVOURITE + index] + unit * followers.favourite_count as f32);
            for edge in followers.others.iter().take_while(|edge| unit * edge.count as f32 >= floor) {
                give(edge.token, unit * edge.count as f32);
            }
        }
    }
}

#[inline(always)]
fn read_matches<'a>(index: &'a Index, longest: Match, levels: &mut [Followers<'a>]) {
    levels[0] = index.followers(longest);
    if let Some(shorter) = index.shorter(longest) {
        levels[1] = index.followers(shorter);
    }
}
