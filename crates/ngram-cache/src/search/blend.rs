//! The chance of each next token: a weighted mean of what followed several matches.
//!
//! Every match is a witness. Its weight is a product of fitted factors, one for each of its features, and stands
//! against a weight of 1 for a token that no witness names.

use decode_core::TokenId;

use super::cursor::{Cursor, Sources};
use crate::index::{Followers, Index, MAX_MATCH, Match};

/// Matches heard from each source, the longest first.
const LEVELS: usize = 3;
pub(super) const ROLES: usize = 2 * LEVELS;

#[derive(Clone, Copy, Default)]
pub(super) struct Witness<'a> {
    pub(super) followers: Followers<'a>,
}

pub(super) fn blend(sources: Sources<'_>, cursor: Cursor, floor: f32, mut add: impl FnMut(TokenId, f32)) {
    let mut all = [(Witness::default(), 0.0); ROLES];
    let mut n = 0;
    let mut sum = 1.0;
    let mut hear = |index, at: Match, scale: f32| {
        let mut at = Some(Index::followed(index, at));
        for _ in 0..LEVELS {
            let Some(here) = at else { break };
            let followers = Index::followers(index, here);
            let weight = scale * (0.3 + here.len.min(MAX_MATCH as u32) as f32);
            all[n] = (Witness { followers }, weight);
            sum += weight;
            n += 1;
            at = index.shorter(here);
        }
    };
    if let Some((index, cursor)) = sources.request.zip(cursor.request) {
        hear(index, cursor.at, 0.3);
    }
    if let Some(at) = cursor.stored {
        hear(sources.stored, at, 0.2);
    }
    if all.iter().all(|(witness, _)| witness.followers.match_len == 0) {
        return;
    }
    for (Witness { followers }, weight) in &all[..n] {
        let unit = weight / sum / followers.total as f32;
        if followers.distinct == 1 {
            add(followers.latest, weight / sum);
        }
        for edge in followers.ranked.iter().take_while(|edge| unit * edge.count as f32 >= floor) {
            add(edge.token, unit * edge.count as f32);
        }
    }
}
