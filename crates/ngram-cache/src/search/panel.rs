//! The evidence on the next token: what followed the longest matches in each text, and the passage being copied.
//!
//! Each voter spreads one vote over some tokens. A token's chance is its share of the votes, weighted by how far the
//! gate trusts each voter, given the panel's features.

use decode_core::TokenId;

use super::cursor::{Cursor, RequestCursor, Sources};
use crate::index::{Followers, Index, Match};

/// Matches heard from each text. A third gains 0.3% in accepted tokens.
const LEVELS: usize = 2;
const MATCHES: usize = 2 * LEVELS;
/// A token that has come after this many different ones is worth guessing in any context.
const RECURRING: u32 = 3;

const PER_MATCH: usize = 4;
const COUNTS: usize = MATCHES * PER_MATCH + 6;
pub(super) const FEATURES: usize = COUNTS + 4;

// The first voters go by the counts of each match.
/// The first of those that vote for the favourite of each match.
const FAVOURITE: usize = MATCHES;
/// The first of those that vote for the latest follower of each text's longest match.
const LATEST: usize = FAVOURITE + MATCHES;
const TRAIL: usize = LATEST + 2;
/// The last voter stands for every other token.
pub(super) const VOTERS: usize = TRAIL + 2;

#[derive(Default)]
pub(super) struct Panel<'a> {
    /// The request's matches, then the stored ones, the longest first. One that is missing has no followers.
    matches: [Followers<'a>; MATCHES],
    /// Tokens since the latest follower of the longest match, in the request and in the stored text.
    ages: [u32; 2],
    request: Option<&'a RequestCursor>,
    trail: Option<TokenId>,
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub(super) fn hear(sources: Sources<'a>, cursor: &'a Cursor) -> Self {
        let mut panel = Self { request: cursor.request.as_ref(), ..Self::default() };
        if let (Some(text), Some(at)) = (sources.stored, cursor.stored) {
            // A longer match could not be found again from a bare context.
            hear_text(text.index, text.index.followed(at).capped(), &mut panel.matches[LEVELS..]);
            panel.ages[1] = text.len - panel.matches[LEVELS].place;
        }
        if let (Some(text), Some(RequestCursor { at, trail, .. })) = (sources.request, panel.request) {
            hear_text(text.index, *at, &mut panel.matches[..LEVELS]);
            panel.ages[0] = text.tokens.len() as u32 - panel.matches[0].place;
            panel.trail = text.tokens.get(trail.next as usize).copied().filter(|_| trail.strength > 0);
        }
        panel
    }

    /// Whether there is nothing to go by. With no match, a request falls back on the commonest tokens, if any recur.
    pub(super) fn is_miss(&self) -> bool {
        let (own, stored) = (&self.matches[0], &self.matches[LEVELS]);
        let falls_back = self.request.is_some() && own.favourite_count.max(stored.favourite_count) >= RECURRING;
        own.match_len == 0 && stored.match_len == 0 && self.trail.is_none() && !falls_back
    }

    /// Numbers from 0 to about 3 that say how reliable the voters are. None depends on what a token id means.
    #[inline(always)]
    pub(super) fn features(&self) -> [f32; FEATURES] {
        let mut counts = [0; COUNTS];
        let (per_match, rest) = counts.split_at_mut(MATCHES * PER_MATCH);
        for (index, (followers, counts)) in self.matches.iter().zip(per_match.as_chunks_mut().0).enumerate() {
            *counts = [followers.match_len, followers.total, followers.distinct.saturating_sub(1), self.support(index)];
        }
        let trail = self.request.filter(|_| self.trail.is_some()).map(|request| request.trail).unwrap_or_default();
        let (generated, copying) = self.request.map_or((0, 0.0), |request| (request.generated, request.copying));
        let [own_age, stored_age] = self.ages;
        // Scaled so that `magnitude` levels off where more makes no difference.
        let others = [own_age / 4, stored_age / 64, trail.run, trail.strength, trail.strayed, generated.min(255)];
        rest.copy_from_slice(&others);

        let mut features = [0.0; FEATURES];
        features.iter_mut().zip(counts).for_each(|(feature, count)| *feature = magnitude(count));
        let (own, stored) = (&self.matches[0], &self.matches[LEVELS]);
        let steady = own.favourite == own.latest;
        features[COUNTS..].copy_from_slice(&[own.generated.into(), stored.generated.into(), steady.into(), copying]);
        features
    }

    /// From 0 to 7, how far the other text's matches and the trail share a match's favourite.
    #[inline(always)]
    fn support(&self, index: usize) -> u32 {
        let Followers { total, favourite, .. } = self.matches[index];
        let rivals = &self.matches[if index < LEVELS { LEVELS } else { 0 }..];
        let agrees = |rival: &Followers<'_>| u32::from((rival.total > 0) & (rival.favourite == favourite));
        u32::from(total > 0)
            * (4 * agrees(&rivals[0]) + 2 * agrees(&rivals[1]) + u32::from(self.trail == Some(favourite)))
    }

    /// Calls `vote` with a token and a part of some voter's `trust`. Parts below `floor` may be left out.
    #[inline(always)]
    pub(super) fn votes(&self, trust: &[f32; VOTERS], floor: f32, mut vote: impl FnMut(TokenId, f32)) {
        if let Some(token) = self.trail {
            vote(token, trust[TRAIL]);
        }
        for (index, followers) in self.matches.iter().enumerate().filter(|(_, followers)| followers.total > 0) {
            if index % LEVELS == 0 {
                vote(followers.latest, trust[LATEST + index / LEVELS]);
            }
            let unit = trust[index] / followers.total as f32;
            vote(followers.favourite, trust[FAVOURITE + index] + unit * followers.favourite_count as f32);
            for edge in followers.others.iter().take_while(|edge| unit * edge.count as f32 >= floor) {
                vote(edge.token, unit * edge.count as f32);
            }
        }
    }
}

#[inline(always)]
fn hear_text<'a>(index: &'a Index, longest: Match, levels: &mut [Followers<'a>]) {
    levels[0] = index.followers(longest);
    if let Some(shorter) = index.shorter(longest) {
        levels[1] = index.followers(shorter);
    }
}

/// A quarter of log2(1 + n), straight between powers of two, and level past the largest counts that were fitted.
#[inline(always)]
fn magnitude(n: u32) -> f32 {
    let bits = (n as i32 as f32 + 1.0).clamp(1.0, 8192.0).to_bits();
    (bits as i32 - 1_f32.to_bits() as i32) as f32 / (4 << 23) as f32
}
