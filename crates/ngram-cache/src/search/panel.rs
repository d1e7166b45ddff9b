//! The evidence on the next token: what followed the longest matches in each source, and the passage being copied.
//!
//! Each voter spreads one vote over some tokens. A token's chance is its share of the votes, weighted by how far the
//! gate trusts each voter, given the panel's features.

use decode_core::TokenId;

use super::cursor::{Cursor, Sources};
use crate::index::{Followers, Index, Match};

/// Matches heard from each source.
const LEVELS: usize = 2;
const MATCHES: usize = 2 * LEVELS;
/// A token that has come after this many different ones is worth guessing in any context.
const RECURRING: u32 = 3;
const PER_MATCH: usize = 4;
const COUNTS: usize = MATCHES * PER_MATCH + 8;
pub(super) const FEATURES: usize = COUNTS + 4;

/// Two voters for each match, one by its counts and one for its favourite; one for the latest follower of each
/// source's longest match; one for the trail; and one that stands for every other token.
pub(super) const VOTERS: usize = 2 * MATCHES + 4;
const LATEST: usize = 2 * MATCHES;
const TRAIL: usize = LATEST + 2;

pub(super) struct Panel<'a> {
    /// The request's matches, then the stored ones, the longest first. One that is missing has no followers.
    matches: [Followers<'a>; MATCHES],
    cursor: &'a Cursor,
    trail: Option<TokenId>,
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub(super) fn hear(sources: Sources<'a>, cursor: &'a Cursor) -> Self {
        let mut matches = [Followers::default(); MATCHES];
        let mut trail = None;
        if let Some(at) = cursor.stored {
            let at = sources.stored.followed(at);
            // A longer match could not be found again from a bare context.
            hear_source(sources.stored, at.capped(), &mut matches[LEVELS..]);
        }
        if let (Some(text), Some(request)) = (sources.request, &cursor.request) {
            hear_source(text.index, request.at, &mut matches[..LEVELS]);
            trail = text.tokens.get(request.trail.next as usize).copied().filter(|_| request.trail.strength > 0);
        }
        Self { matches, cursor, trail }
    }

    /// Whether there is nothing to go by. With no match, a request falls back on the commonest tokens, if any recur.
    pub(super) fn is_miss(&self) -> bool {
        let (own, stored) = (&self.matches[0], &self.matches[LEVELS]);
        let falls_back = self.cursor.request.is_some() && own.favourite_count.max(stored.favourite_count) >= RECURRING;
        own.match_len == 0 && stored.match_len == 0 && self.trail.is_none() && !falls_back
    }

    /// Numbers from 0 to about 3 that say how reliable the voters are. None depends on what a token id means.
    #[inline(always)]
    pub(super) fn features(&self) -> [f32; FEATURES] {
        let mut counts = [0; COUNTS];
        let (own, stored) = (&self.matches[0], &self.matches[LEVELS]);
        let trail = self.trail.unwrap_or(TokenId::MAX);
        for (index, followers) in self.matches.iter().enumerate() {
            let rivals = &self.matches[if index < LEVELS { LEVELS } else { 0 }..][..2];
            let agrees = |token| u32::from((followers.total > 0) & (followers.favourite == token));
            let agreement = 4 * agrees(rivals[0].favourite) + 2 * agrees(rivals[1].favourite) + agrees(trail);
            counts[index * PER_MATCH..][..PER_MATCH].copy_from_slice(&[
                followers.match_len,
                followers.total,
                followers.distinct.saturating_sub(1),
                agreement,
            ]);
        }
        let mut copying = 0.0;
        counts[COUNTS - 8] = stored.age / 64;
        counts[COUNTS - 7] = own.age / 4;
        if let Some(request) = &self.cursor.request {
            let trail = if self.trail.is_some() { request.trail } else { Default::default() };
            counts[COUNTS - 6..COUNTS - 2].copy_from_slice(&[
                trail.run,
                trail.strength,
                trail.strayed,
                request.generated.min(255),
            ]);
            copying = request.copying;
        }
        let mut features = [0.0; FEATURES];
        features.iter_mut().zip(counts).for_each(|(feature, count)| *feature = magnitude(count));
        let flags = [own.generated, stored.generated, own.favourite == own.latest];
        features[COUNTS..].copy_from_slice(&[flags[0].into(), flags[1].into(), flags[2].into(), copying]);
        features
    }

    /// Calls `vote` with a token and a part of some voter's `trust`. Parts below `floor` may be left out.
    #[inline(always)]
    pub(super) fn votes(&self, trust: &[f32; VOTERS], floor: f32, mut vote: impl FnMut(TokenId, f32)) {
        if let Some(token) = self.trail {
            vote(token, trust[TRAIL]);
        }
        for (index, followers) in self.matches.iter().enumerate() {
            if followers.total == 0 {
                continue;
            }
            if index % LEVELS == 0 {
                vote(followers.latest, trust[LATEST + index / LEVELS]);
            }
            let unit = trust[index] / followers.total as f32;
            vote(followers.favourite, trust[MATCHES + index] + unit * followers.favourite_count as f32);
            for edge in followers.others.iter().take_while(|edge| unit * edge.count as f32 >= floor) {
                vote(edge.token, unit * edge.count as f32);
            }
        }
    }
}

#[inline(always)]
fn hear_source<'a>(index: &'a Index, mut at: Match, levels: &mut [Followers<'a>]) {
    for level in levels {
        *level = index.followers(at);
        let Some(shorter) = index.shorter(at) else { break };
        at = shorter;
    }
}

/// A quarter of log2(1 + n), straight between powers of two, and level past the largest counts that were fitted.
#[inline(always)]
fn magnitude(n: u32) -> f32 {
    let bits = (n as i32 as f32 + 1.0).clamp(1.0, 8192.0).to_bits();
    (bits as i32 - 1_f32.to_bits() as i32) as f32 / (4 << 23) as f32
}
