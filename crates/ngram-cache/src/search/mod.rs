//! Grows a draft best first, matching afresh at every node.

mod cursor;
#[cfg(test)]
mod fit;
mod gate;
mod panel;
#[cfg(test)]
mod samples;
mod tally;
#[rustfmt::skip]
mod weights;

pub(crate) use cursor::{Cursor, RequestCursor, RequestText, Sources, StoredText};
use decode_core::{Draft, DraftLimits, TokenId};
use panel::Panel;
use tally::Tally;

use crate::DraftCache;

// These three save much of the work, and cost about 1% of the accepted tokens.
/// A vote is left out when it is below this fraction of what a token needs to be drafted.
const NEGLIGIBLE_VOTE: f32 = 0.25;
/// No guess with a lower score is drafted, in a draft of `USUAL_NODES`.
const NEGLIGIBLE_SCORE: f32 = 0.005;
/// Once such a draft is full, a node's children are looked at only if they could beat its worst guess by this much.
const NEGLIGIBLE_GAIN: f32 = 0.04;
/// A larger draft has smaller scores, so what is negligible goes inversely with the size, down to half of this one.
const USUAL_NODES: usize = 16;

#[derive(Clone, Copy, Debug)]
struct Guess {
    score: f32,
    token: TokenId,
    parent: u32,
}

/// Guesses by falling score, no more than a draft holds. The first of them are in the draft already.
#[derive(Clone, Debug, Default)]
struct Ranking {
    guesses: Vec<Guess>,
    capacity: usize,
    min_score: f32,
}

impl Ranking {
    /// The score of the guess that the next would push out.
    fn worst(&self) -> Option<f32> {
        self.guesses.get(self.capacity - 1).map(|guess| guess.score)
    }

    /// Returns whether the guess has a place. It goes behind its equals, and so behind its parent.
    fn offer(&mut self, guess: Guess) -> bool {
        match self.worst() {
            Some(worst) if guess.score > worst => {}
            None if guess.score >= self.min_score => self.guesses.push(guess),
            _ => return false,
        }
        let mut place = self.guesses.len() - 1;
        while place > 0 && self.guesses[place - 1].score < guess.score {
            self.guesses[place] = self.guesses[place - 1];
            place -= 1;
        }
        self.guesses[place] = guess;
        true
    }
}

/// Storage that is reused from draft to draft.
#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    /// The cursor after each node of the draft that has had its children looked at.
    cursors: Vec<Option<Cursor>>,
    ranking: Ranking,
    tally: Tally,
}

impl Search {
    /// Fills a draft that holds only its root, the last token of the context at `root`.
    pub(crate) fn grow(&mut self, sources: Sources<'_>, root: Cursor, limits: DraftLimits, draft: &mut Draft) {
        let nodes = limits.nodes.min(DraftCache::MAX_NODES);
        if nodes == 0 || limits.depth == 0 {
            return;
        }
        let scale = USUAL_NODES as f32 / nodes.max(USUAL_NODES / 2) as f32;
        self.ranking.guesses.clear();
        self.ranking.guesses.reserve(nodes);
        self.ranking.capacity = nodes;
        self.ranking.min_score = limits.min_score.max(NEGLIGIBLE_SCORE * scale);
        self.cursors.clear();
        self.cursors.reserve(nodes + 1);
        self.expand(sources, root, 1.0, limits.branching);
        while let Some(&Guess { score, token, parent }) = self.ranking.guesses.get(draft.guesses()) {
            let node = draft.push(token, parent as usize, score).expect("a parent is drafted before its children");
            let promising = self.ranking.worst().is_none_or(|worst| score - worst > NEGLIGIBLE_GAIN * scale);
            match &self.cursors[parent as usize] {
                Some(above) if promising && draft.tree().depth(node) < limits.depth => {
                    self.expand(sources, above.advance(sources, token), score, limits.branching);
                }
                _ => self.cursors.push(None),
            }
        }
    }

    /// Ranks the children of the draft's newest node among the best guesses.
    #[inline(always)]
    fn expand(&mut self, sources: Sources<'_>, cursor: Cursor, score: f32, branching: usize) {
        let parent = self.cursors.len() as u32;
        self.cursors.push(Some(cursor));
        let panel = Panel::hear(sources, &cursor);
        if panel.is_miss() {
            return;
        }
        let needed = self.ranking.worst().unwrap_or(self.ranking.min_score) / score;
        let trust = weights::GATE.trust(&panel.features());
        panel.votes(&trust, needed * NEGLIGIBLE_VOTE, |token, chance| self.tally.add(token, chance));
        for (token, chance) in self.tally.drain_ranked(needed).take(branching) {
            if !self.ranking.offer(Guess { score: score * chance.min(1.0), token, parent }) {
                break;
            }
        }
    }
}
