//! Gathers the tokens that might come next, from n-grams and from predictions, with what speaks for each.

use decode_core::TokenId;

use super::context::{LAST_THREE, OWN_PATTERNS, SHARED_PATTERNS, Tail};
use super::notes::{Notes, TOKEN_FEATURES};
use super::table::{Entry, KEPT, Table};
use super::weights::RANKER;
use crate::grow::Guesser;
use crate::network::magnitude;
use crate::search::{self, Cursor, Sources, Tally};

/// The most candidates from n-grams, and the least chance or share that makes a token a candidate. The ranker runs once
/// for each candidate, so these bound a node's time.
const FROM_NGRAMS: usize = 12;
const LEAST_SHARE: f32 = 0.01;
/// A clue's part in an n-gram chance is left out below this. The ranker was fitted to chances made so.
const LEAST_PART: f32 = LEAST_SHARE / 4.0;
/// The entries that are looked up at a node.
const LOOKUPS: usize = SHARED_PATTERNS.len() + OWN_PATTERNS.len() + 1;
const MAX_CANDIDATES: usize = FROM_NGRAMS + LOOKUPS * KEPT;
/// A chance this near to 1 counts as certain.
const LEAST_DOUBT: f32 = 0.001;

// A candidate's features: two for its share in each lookup, three for its n-gram chance, the request's notes on it, and
// whether it repeats the last token or one of the three before.
const NGRAM_FEATURES: usize = 2 * LOOKUPS;
const NOTE_FEATURES: usize = NGRAM_FEATURES + 3;
const REPEAT_FEATURES: usize = NOTE_FEATURES + TOKEN_FEATURES;
pub(crate) const CANDIDATE_FEATURES: usize = REPEAT_FEATURES + 2;

// A node's features: the rows behind each lookup, two for the depth, and the request's greediness.
const DEPTH_FEATURES: usize = LOOKUPS;
pub(crate) const NODE_FEATURES: usize = DEPTH_FEATURES + 3;

/// Where a node of a draft stands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(super) cursor: Cursor,
    pub(super) tail: Tail,
    /// Tokens since the draft's root.
    pub(super) depth: u32,
}

/// The candidates at one node, as the ranker sees them. No feature depends on what a token id means.
#[derive(Clone, Debug)]
pub(crate) struct Candidates {
    pub(crate) node: [f32; NODE_FEATURES],
    pub(crate) tokens: Vec<TokenId>,
    pub(crate) features: Vec<[f32; CANDIDATE_FEATURES]>,
}

impl Candidates {
    /// The features of `token`, which becomes a candidate if it was not one.
    #[inline]
    fn of(&mut self, token: TokenId) -> &mut [f32; CANDIDATE_FEATURES] {
        let index = self.tokens.iter().position(|&known| known == token).unwrap_or(self.tokens.len());
        if index == self.tokens.len() {
            self.tokens.push(token);
            self.features.push([0.0; CANDIDATE_FEATURES]);
        }
        &mut self.features[index]
    }
}

/// Storage that is reused from node to node.
#[derive(Clone, Debug)]
pub(super) struct Scratch {
    tally: Tally,
    candidates: Candidates,
    chances: Vec<f32>,
    ranked: Vec<(TokenId, f32)>,
}

impl Scratch {
    pub(super) fn new() -> Self {
        let candidates = Candidates {
            node: [0.0; NODE_FEATURES],
            tokens: Vec::with_capacity(MAX_CANDIDATES),
            features: Vec::with_capacity(MAX_CANDIDATES),
        };
        let (chances, ranked) = (Vec::with_capacity(MAX_CANDIDATES), Vec::with_capacity(MAX_CANDIDATES));
        Self { tally: Tally::default(), candidates, chances, ranked }
    }
}

pub(crate) struct RecyclingGuesser<'a> {
    pub(super) sources: Sources<'a>,
    pub(super) shared: &'a Table,
    pub(super) scope: u64,
    pub(super) notes: &'a Notes,
    pub(super) scratch: &'a mut Scratch,
}

impl<'a> RecyclingGuesser<'a> {
    pub(crate) fn gather(&mut self, place: &Place) -> &Candidates {
        let entries = self.look_up(place.tail);
        let Scratch { tally, candidates, .. } = &mut *self.scratch;
        candidates.tokens.clear();
        candidates.features.clear();

        search::weigh(self.sources, &place.cursor, LEAST_PART, tally);
        for (token, chance) in tally.drain_ranked(LEAST_SHARE).take(FROM_NGRAMS) {
            // The odds tell a nearly certain copy from a likely one.
            let odds = chance / (1.0 - chance).max(LEAST_DOUBT);
            candidates.of(token)[NGRAM_FEATURES..NOTE_FEATURES].copy_from_slice(&[
                chance,
                chance.sqrt(),
                magnitude(odds),
            ]);
        }
        for (lookup, entry) in entries.into_iter().enumerate() {
            candidates.node[lookup] = entry.map_or(0.0, |entry| magnitude(entry.rows as f32));
            let Some(entry) = entry else { continue };
            for (token, share) in entry.predicted().take_while(|&(_, share)| share >= LEAST_SHARE) {
                candidates.of(token)[2 * lookup..][..2].copy_from_slice(&[share, magnitude(share / LEAST_SHARE) / 2.0]);
            }
        }
        let [last, earlier @ ..] = place.tail.0;
        for (&token, features) in candidates.tokens.iter().zip(&mut candidates.features) {
            features[NOTE_FEATURES..REPEAT_FEATURES].copy_from_slice(&self.notes.on_token(token));
            features[REPEAT_FEATURES..].copy_from_slice(&[(token == last).into(), earlier.contains(&token).into()]);
        }
        let depth = [(place.depth == 0).into(), magnitude(place.depth as f32), self.notes.greediness];
        candidates.node[DEPTH_FEATURES..].copy_from_slice(&depth);
        candidates
    }

    fn look_up(&self, tail: Tail) -> [Option<&'a Entry>; LOOKUPS] {
        let shared = SHARED_PATTERNS.iter().map(|pattern| self.shared.get(pattern.key(self.scope, tail)));
        let own = OWN_PATTERNS.iter().map(|pattern| self.notes.table.get(pattern.key(0, tail)));
        let runners_up = self.notes.table.get(LAST_THREE.key(0, tail.before_last()));
        let mut entries = shared.chain(own).chain([runners_up]);
        std::array::from_fn(|_| entries.next().flatten())
    }
}

impl Guesser for RecyclingGuesser<'_> {
    type Place = Place;

    /// Far less than the n-grams': a guess here costs microseconds, and even the worst guesses are worth getting right.
    const NEGLIGIBLE_GAIN: f32 = 0.002;

    fn after(&self, place: &Place, token: TokenId) -> Place {
        Place {
            cursor: place.cursor.advance(self.sources, token),
            tail: place.tail.then(token),
            depth: place.depth + 1,
        }
    }

    fn guess(&mut self, place: &Place, needed: f32) -> impl Iterator<Item = (TokenId, f32)> {
        self.gather(place);
        let Scratch { candidates, chances, ranked, .. } = &mut *self.scratch;
        RANKER.chances(candidates, chances);
        ranked.clear();
        ranked.extend(candidates.tokens.iter().copied().zip(chances.iter().copied()));
        ranked.retain(|&(_, chance)| chance >= needed);
        ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        ranked.iter().copied()
    }
}
