//! A suffix automaton over tokens, cut off at [`MAX_MATCH`], in flat arrays.
//!
//! A state stands for the n-grams that always end at the same places, so there are at most two per token of text.
//! A sighting is counted only in the longest context that had seen the same follower. A short context thus counts
//! the *different* longer ones in which a token came, as in Kneser-Ney smoothing, and repeated text cannot swamp it.

mod edges;
#[cfg(test)]
mod tests;

use decode_core::TokenId;
pub(crate) use edges::Edge;
use edges::{Block, Edges};

/// The longest context that is told apart from its suffixes. It bounds every walk along the links.
pub(crate) const MAX_MATCH: usize = 32;

/// An array grows by an eighth. Doubling would leave up to half of the memory bound unused.
const GROWTH_DIVISOR: usize = 8;
/// Spares a small array from growing at every push.
const LEAST_GROWTH: usize = 16;

pub(crate) type StateId = u32;
const NONE: StateId = StateId::MAX;

#[derive(Clone, Copy, Debug)]
struct State {
    /// The state of the longest suffix that also ends elsewhere. A root has none.
    link: StateId,
    /// With `place` and `generated`, the [`Sighting`] that was counted last.
    latest: TokenId,
    /// The target of the only edge, or the start of a block of several.
    edges: u32,
    degree: u32,
    total: u32,
    place: u32,
    /// The length of the longest n-gram.
    len: u8,
    generated: bool,
}

/// A token in a text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sighting {
    pub(crate) token: TokenId,
    /// The number of tokens before it in its automaton.
    pub(crate) place: u32,
    /// Whether a model wrote it, rather than a prompt's author.
    pub(crate) generated: bool,
}

/// The longest end of some context that the index holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Match {
    state: StateId,
    /// It counts on past [`MAX_MATCH`] for as long as every window of that many tokens is held.
    pub(crate) len: u32,
}

impl Match {
    pub(crate) fn empty(root: StateId) -> Self {
        Self { state: root, len: 0 }
    }

    pub(crate) fn capped(self) -> Self {
        Self { len: self.len.min(MAX_MATCH as u32), ..self }
    }
}

/// What has come after a match.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Followers<'a> {
    pub(crate) match_len: u32,
    pub(crate) distinct: u32,
    pub(crate) total: u32,
    pub(crate) latest: TokenId,
    pub(crate) generated: bool,
    pub(crate) place: u32,
    /// The commonest, and of those the latest.
    pub(crate) favourite: TokenId,
    pub(crate) favourite_count: u32,
    /// The next commonest, in order.
    pub(crate) others: &'a [Edge],
}

/// Any number of automata that share storage, each reached from its own root.
#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    states: Vec<State>,
    edges: Edges,
}

impl Index {
    pub(crate) fn bytes(&self) -> usize {
        self.states.capacity() * size_of::<State>() + self.edges.bytes()
    }

    pub(crate) fn clear(&mut self) {
        self.states.clear();
        self.edges.clear();
    }

    /// Makes room for about `tokens` more of ordinary text.
    pub(crate) fn reserve(&mut self, tokens: usize) {
        self.states.reserve(2 * tokens);
        self.edges.reserve(2 * tokens);
    }

    pub(crate) fn add_root(&mut self) -> StateId {
        self.add_leaf(0, NONE)
    }

    /// Adds a token to the sequence that ends at `tip`, a root at first, and returns the new tip.
    pub(crate) fn append(&mut self, tip: StateId, sighting: Sighting) -> StateId {
        let (token, len) = (sighting.token, self.len_after(tip));
        let mut leaf = None;
        let mut state = tip;
        let known = loop {
            if let Some(rank) = self.rank(state, token) {
                break self.count(state, rank, sighting);
            }
            let link = self.state(state).link;
            // Two full-length contexts that differ only in their first token lead to the same n-gram.
            let shared = if link != NONE && self.len_after(link) == len { self.target(link, token) } else { None };
            let target = match shared.or(leaf) {
                Some(target) => target,
                None => *leaf.insert(self.add_leaf(len, NONE)),
            };
            self.add_edge(state, sighting, target);
            if link == NONE {
                break state;
            }
            state = link;
        };
        let Some(leaf) = leaf else { return known };
        self.states[leaf as usize].link = known;
        leaf
    }

    /// The match that a context has once `token` is added to it.
    #[inline]
    pub(crate) fn advance(&self, mut from: Match, token: TokenId) -> Match {
        loop {
            if let Some(state) = self.target(from.state, token) {
                return Match { state, len: from.len + 1 };
            }
            match self.shorter(from) {
                Some(shorter) => from = shorter,
                None => return from,
            }
        }
    }

    /// The longest end of the sequence at `tip` that has been followed by anything.
    pub(crate) fn longest_repeat(&self, tip: StateId) -> Match {
        self.longest_followed(Match { state: tip, len: self.state(tip).len.into() })
    }

    /// The longest end of a match that has been followed by anything, or the empty match.
    #[inline]
    pub(crate) fn longest_followed(&self, mut at: Match) -> Match {
        while self.state(at.state).degree == 0
            && let Some(shorter) = self.shorter(at)
        {
            at = shorter;
        }
        at
    }

    /// The longest end of a match that occurs in more places.
    #[inline]
    pub(crate) fn shorter(&self, at: Match) -> Option<Match> {
        let link = self.state(at.state).link;
        (link != NONE).then(|| Match { state: link, len: self.state(link).len.into() })
    }

    #[inline(always)]
    pub(crate) fn followers(&self, at: Match) -> Followers<'_> {
        let &State { degree, total, latest, place, generated, .. } = self.state(at.state);
        let ranked = if degree > 1 { self.edges.ranked(self.block(at.state)) } else { &[] };
        let (favourite, favourite_count, others) = match ranked {
            [first, others @ ..] => (first.token, first.count, others),
            [] => (latest, total, ranked),
        };
        Followers {
            match_len: at.len,
            distinct: degree,
            total,
            latest,
            generated,
            place,
            favourite,
            favourite_count,
            others,
        }
    }

    /// Where the latest follower of a match is.
    pub(crate) fn place(&self, at: Match) -> u32 {
        self.state(at.state).place
    }

    #[inline]
    fn state(&self, id: StateId) -> &State {
        &self.states[id as usize]
    }

    #[inline]
    fn block(&self, owner: StateId) -> Block {
        Block { owner, start: self.state(owner).edges, len: self.state(owner).degree }
    }

    fn len_after(&self, id: StateId) -> u8 {
        (self.state(id).len + 1).min(MAX_MATCH as u8)
    }

    #[inline(always)]
    fn rank(&self, id: StateId, token: TokenId) -> Option<usize> {
        match self.state(id).degree {
            0 => None,
            1 => (self.state(id).latest == token).then_some(0),
            _ => self.edges.rank(self.block(id), token),
        }
    }

    #[inline]
    fn target(&self, id: StateId, token: TokenId) -> Option<StateId> {
        let (rank, block) = (self.rank(id, token)?, self.block(id));
        Some(if block.len == 1 { block.start } else { self.edges.target(block, rank) })
    }

    fn target_mut(&mut self, id: StateId, rank: usize) -> &mut StateId {
        match self.block(id) {
            Block { len: 1, .. } => &mut self.states[id as usize].edges,
            block => self.edges.target_mut(block, rank),
        }
    }

    fn add_state(&mut self, state: State) -> StateId {
        reserve_tightly(&mut self.states, 1);
        self.states.push(state);
        (self.states.len() - 1) as StateId
    }

    fn add_leaf(&mut self, len: u8, link: StateId) -> StateId {
        self.add_state(State { link, latest: 0, edges: NONE, degree: 0, total: 0, place: 0, len, generated: false })
    }

    fn add_edge(&mut self, id: StateId, sighting: Sighting, target: StateId) {
        let Sighting { token, place, generated } = sighting;
        let (mut block, old) = (self.block(id), *self.state(id));
        if old.degree == 1 {
            block.start = self.edges.open(Edge { token: old.latest, count: old.total, target: old.edges });
        }
        let edges = if old.degree == 0 { target } else { self.edges.push(block, Edge { token, count: 1, target }) };
        self.states[id as usize] =
            State { latest: token, edges, degree: old.degree + 1, total: old.total + 1, place, generated, ..old };
    }

    /// Counts an edge again. Returns the state whose longest n-gram is that of `id` followed by the token.
    fn count(&mut self, id: StateId, rank: usize, sighting: Sighting) -> StateId {
        let Sighting { token, place, generated } = sighting;
        let target = *self.target_mut(id, rank);
        let exact = if self.state(target).len == self.len_after(id) { target } else { self.split(id, token, target) };
        if self.state(id).degree > 1 {
            self.edges.count(self.block(id), rank);
        }
        let state = &mut self.states[id as usize];
        *state = State { latest: token, total: state.total + 1, place, generated, ..*state };
        exact
    }

    /// Gives a state of their own to the n-grams of `target` that `from` and its suffixes reach by `token`.
    fn split(&mut self, mut from: StateId, token: TokenId, target: StateId) -> StateId {
        let old = *self.state(target);
        let copy = self.add_state(State { len: self.len_after(from), total: old.degree, ..old });
        if old.degree > 1 {
            self.states[copy as usize].edges = self.edges.copy(self.block(target), copy);
        }
        self.states[target as usize].link = copy;
        while from != NONE
            && let Some(rank) = self.rank(from, token)
            && *self.target_mut(from, rank) == target
        {
            *self.target_mut(from, rank) = copy;
            from = self.state(from).link;
        }
        copy
    }
}

/// Like `Vec::reserve`, with less to spare.
pub(crate) fn reserve_tightly<T>(items: &mut Vec<T>, additional: usize) {
    if items.capacity() - items.len() < additional {
        items.reserve_exact(additional.max(items.len() / GROWTH_DIVISOR).max(LEAST_GROWTH));
    }
}
