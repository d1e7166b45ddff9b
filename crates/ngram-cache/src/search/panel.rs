//! The evidence on the next token: what followed the longest matches in each source, and the passage being copied.
//!
//! Each voter spreads one vote over some tokens. A token's chance is its share of the votes, weighted by how far the
//! gate trusts each voter, given the panel's features.

use decode_core::TokenId;

use super::cursor::{Cursor, RequestCursor, Sources};
use crate::index::{Followers, Index, MAX_MATCH, Match};

/// Matches heard from each source.
const LEVELS: usize = 3;
const MATCHES: usize = 2 * LEVELS;
const PER_MATCH: usize = 5;
pub(super) const FEATURES: usize = MATCHES * PER_MATCH + 7;

/// Two voters for each match, one by its counts and one for its favourite; one for the latest follower of each
/// source's longest match; one for the trail; and one that stands for every other token.
pub(super) const VOTERS: usize = 2 * MATCHES + 4;
const LATEST: usize = 2 * MATCHES;
const TRAIL: usize = LATEST + 2;

pub(super) struct Panel<'a> {
    /// The request's matches, then the stored ones, the longest first. One that is missing has no followers.
    matches: [Followers<'a>; MATCHES],
    request: Option<RequestCursor>,
    trail: Option<TokenId>,
}

impl<'a> Panel<'a> {
    /// There is no panel when nothing speaks of this context at all.
    pub(super) fn hear(sources: Sources<'a>, cursor: Cursor) -> Option<Self> {
        let mut panel = Self { matches: Default::default(), request: cursor.request, trail: None };
        let (request, stored) = panel.matches.split_at_mut(LEVELS);
        if let Some(at) = cursor.stored {
            let at = sources.stored.followed(at);
            hear_source(sources.stored, at, stored);
            // A longer match could not be found again from a bare context.
            stored[0].match_len = at.len.min(MAX_MATCH as u32);
        }
        if let Some((text, RequestCursor { at, trail, .. })) = sources.request.zip(cursor.request) {
            hear_source(text.index, at, request);
            panel.trail = text.tokens.get(trail.next as usize).copied().filter(|_| trail.strength > 0);
        }
        (request[0].match_len > 0 || stored[0].match_len > 0 || panel.trail.is_some()).then_some(panel)
    }

    /// Numbers from 0 to about 2 that say how reliable the voters are. None depends on what a token id means.
    pub(super) fn features(&self) -> [f32; FEATURES] {
        let mut features = [0.0; FEATURES];
        let (per_match, rest) = features.as_chunks_mut::<PER_MATCH>();
        let _ = rest;
        let favourites = self.matches.each_ref().map(Followers::favourite);
        for (index, followers) in self.matches.iter().enumerate().filter(|(_, followers)| followers.total > 0) {
            let rivals = if index < LEVELS { &favourites[LEVELS..] } else { &favourites[..LEVELS] };
            let agree = rivals.iter().chain([&self.trail]).filter(|&&rival| rival == favourites[index]).count();
            per_match[index] = [
                magnitude(followers.match_len.min(256)),
                magnitude(followers.total.min(8192)),
                magnitude(followers.distinct.min(2048) - 1),
                f32::from(followers.generated),
                agree as f32 * 0.5,
            ];
        }
        if let Some(RequestCursor { trail, copying, generated, .. }) = self.request {
            let trailed = f32::from(self.trail.is_some());
            features[MATCHES * PER_MATCH..].copy_from_slice(&[
                trailed * magnitude(trail.run.min(256)),
                trailed * magnitude(trail.strength.min(256)),
                trailed * magnitude(trail.strayed.min(32)),
                f32::from(self.trail.is_some() && self.trail == favourites[0]),
                copying,
                magnitude(generated.min(255)) * 0.5,
                f32::from(self.matches[0].favourite() == Some(self.matches[0].latest)),
            ]);
        }
        features
    }

    /// Calls `vote` with a voter, a token, and the part of the voter's trust that goes to it, unless below `floor`.
    pub(super) fn votes(&self, trust: &[f32; VOTERS], floor: f32, mut vote: impl FnMut(usize, TokenId, f32)) {
        let mut single = |voter: usize, token| {
            if trust[voter] >= floor {
                vote(voter, token, trust[voter]);
            }
        };
        self.trail.into_iter().for_each(|token| single(TRAIL, token));
        for (index, followers) in self.matches.iter().enumerate() {
            let Some(favourite) = followers.favourite() else { continue };
            single(MATCHES + index, favourite);
            if index % LEVELS == 0 {
                single(LATEST + index / LEVELS, followers.latest);
            }
            if followers.distinct == 1 {
                single(index, favourite);
            }
        }
        for (voter, followers) in self.matches.iter().enumerate() {
            let unit = trust[voter] / followers.total as f32;
            for edge in followers.ranked.iter().take_while(|edge| unit * edge.count as f32 >= floor) {
                vote(voter, edge.token, unit * edge.count as f32);
            }
        }
    }
}

fn hear_source<'a>(index: &'a Index, longest: Match, levels: &mut [Followers<'a>]) {
    for (level, at) in levels.iter_mut().zip(std::iter::successors(Some(longest), |&at| index.shorter(at))) {
        *level = index.followers(at);
    }
}

/// A quarter of log2(1 + n), straight between powers of two. Read from the float's bits, it is the same everywhere.
fn magnitude(n: u32) -> f32 {
    (((n as i32 + 1) as f32).to_bits() as i32 - 1_f32.to_bits() as i32) as f32 / (4 << 23) as f32
}
