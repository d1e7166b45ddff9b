//! The live sequences of all groups, each held once.

use decode_core::{Result, TokenId};

use crate::phrases::Phrases;
use crate::pool::Candidate;
use crate::state::State;
use crate::top_lists::TopLists;
use crate::trail::Trail;

/// A live beam after a step: the beam that it continues, and the token that it adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Beam {
    /// The index of the row that it grew from, among the rows of that step.
    pub parent: usize,
    /// The token to evaluate next.
    pub token: TokenId,
}

#[derive(Default)]
pub(crate) struct Trie {
    pub(crate) trail: Trail,
    /// One for each row of the coming step.
    pub(crate) states: Vec<State>,
    /// What the step in progress has chosen, or else what the last one chose.
    pub(crate) beams: Vec<Beam>,
    /// The likeliest tokens of each row of the step in progress.
    pub(crate) row_tops: TopLists,
    /// The states of the `beams` of the step in progress.
    pub(crate) chosen: Vec<State>,
    text: String,
}

impl Trie {
    /// Holds just `root`, and keeps the `top` likeliest tokens beside each one that is chosen.
    pub(crate) fn new(root: State, top: usize) -> Self {
        Self { trail: Trail::new(top), states: vec![root], row_tops: TopLists::new(top), ..Self::default() }
    }

    pub(crate) fn extend(&mut self, candidate: Candidate, phrases: &Phrases) -> Result<State> {
        let parent = &mut self.states[candidate.parent];
        let tail =
            self.trail.push(parent.tail, candidate.token, candidate.logprob, self.row_tops.get(candidate.parent));
        parent.child(candidate.token, tail, phrases, &mut self.text)
    }

    /// The index of `candidate` among the first `count` beams of this step.
    pub(crate) fn find(&self, candidate: Candidate, count: usize) -> Option<usize> {
        self.beams[..count].iter().position(|beam| (beam.parent, beam.token) == (candidate.parent, candidate.token))
    }

    /// Makes `candidate` a beam of this step, and returns its index.
    pub(crate) fn choose(&mut self, candidate: Candidate, state: State) -> usize {
        self.beams.push(Beam { parent: candidate.parent, token: candidate.token });
        self.chosen.push(state);
        self.beams.len() - 1
    }

    /// Keeps the first `count` beams of this step.
    pub(crate) fn truncate(&mut self, count: usize) {
        self.beams.truncate(count);
        self.chosen.truncate(count);
    }

    /// Ends the step: what it chose is now live.
    pub(crate) fn commit(&mut self) {
        std::mem::swap(&mut self.states, &mut self.chosen);
        self.chosen.clear();
    }
}
