//! Grows a draft best first: the next node is always the likeliest path that is not in the draft yet.

use decode_core::{Draft, DraftLimits, TokenId};

use crate::DraftCache;

/// No guess with a lower score is drafted, in a draft of `USUAL_NODES`. It would cost more to verify than it could save.
const NEGLIGIBLE_SCORE: f32 = 0.005;
/// A larger draft has smaller scores, so what is negligible goes inversely with the size, down to half of this one.
const USUAL_NODES: usize = 16;

/// Gives the chances of the next token, at any node of a draft.
pub(crate) trait Guesser {
    /// What it needs to know of the text up to a node.
    type Place: Copy;

    /// Once a draft of `USUAL_NODES` is full, a node's children are looked at only if they could beat its worst guess
    /// by this much.
    const NEGLIGIBLE_GAIN: f32;

    fn after(&self, place: &Self::Place, token: TokenId) -> Self::Place;

    /// The tokens whose chance is at least `needed`, best first.
    fn guess(&mut self, place: &Self::Place, needed: f32) -> impl Iterator<Item = (TokenId, f32)>;
}

#[derive(Clone, Copy, Debug)]
struct Guess {
    score: f32,
    token: TokenId,
    /// 0 for the node that growth starts from, and then 1 for the first guess.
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
    #[inline]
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
#[derive(Clone, Debug)]
pub(crate) struct Grower<P> {
    /// The place after each node that has had its children looked at.
    places: Vec<Option<P>>,
    ranking: Ranking,
}

impl<P> Default for Grower<P> {
    fn default() -> Self {
        Self { places: Vec::new(), ranking: Ranking::default() }
    }
}

impl<P: Copy> Grower<P> {
    /// Adds guesses below the last node of `draft`, which is a chain. `root` is the place after its root.
    pub(crate) fn grow<G: Guesser<Place = P>>(
        &mut self,
        mut guesser: G,
        root: P,
        limits: DraftLimits,
        draft: &mut Draft,
    ) {
        let nodes = limits.nodes.min(DraftCache::MAX_NODES);
        if nodes == 0 || limits.depth == 0 || draft.tree().is_empty() {
            return;
        }
        let scale = USUAL_NODES as f32 / nodes.max(USUAL_NODES / 2) as f32;
        self.ranking.guesses.clear();
        self.ranking.guesses.reserve(nodes);
        self.ranking.capacity = nodes;
        self.ranking.min_score = limits.min_score.max(NEGLIGIBLE_SCORE * scale);
        self.places.clear();
        self.places.reserve(nodes + 1);

        let trunk = draft.guesses();
        let start = draft.tree().tokens()[1..].iter().fold(root, |place, &token| guesser.after(&place, token));
        self.expand(&mut guesser, start, 1.0, limits.branching);
        while let Some(&Guess { score, token, parent }) = self.ranking.guesses.get(draft.guesses() - trunk) {
            let node = draft.push(token, trunk + parent as usize, score).expect("a parent comes before its children");
            let promising = self.ranking.worst().is_none_or(|worst| score - worst > G::NEGLIGIBLE_GAIN * scale);
            match &self.places[parent as usize] {
                Some(above) if promising && draft.tree().depth(node) - trunk < limits.depth => {
                    let place = guesser.after(above, token);
                    self.expand(&mut guesser, place, score, limits.branching);
                }
                _ => self.places.push(None),
            }
        }
    }

    /// Ranks the children of the draft's newest node among the best guesses.
    #[inline(always)]
    fn expand(&mut self, guesser: &mut impl Guesser<Place = P>, place: P, score: f32, branching: usize) {
        let parent = self.places.len() as u32;
        self.places.push(Some(place));
        let needed = self.ranking.worst().unwrap_or(self.ranking.min_score) / score;
        for (token, chance) in guesser.guess(&place, needed).take(branching) {
            if !self.ranking.offer(Guess { score: score * chance.min(1.0), token, parent }) {
                break;
            }
        }
    }
}

/// Leaves in `draft` only the last token of `context`, or nothing if there is none.
pub(crate) fn reset_to_root(draft: &mut Draft, context: &[TokenId]) {
    match context.last() {
        Some(&root) => draft.reset(root),
        None => *draft = Draft::default(),
    }
}
