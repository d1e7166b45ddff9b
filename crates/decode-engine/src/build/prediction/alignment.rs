//! Where in a prediction the answer stands, as a probability for each place.
//!
//! This is the forward pass of a hidden Markov model. With each token the answer either writes something new, or copies
//! from its place or from a later one. How often it makes each move is learned on the way, so the guesses come to fit
//! the kind of edits that it makes, and a prediction that is of no use soon promises nothing.

use std::sync::Arc;

use decode_core::TokenId;

use super::Prediction;

/// The answer has just copied a token, has written one new token, or has written several.
const STATES: usize = 3;
const COPYING: usize = 0;

/// The ways to copy: from the same place, past one token, from the next word, past a phrase or a line, or from anywhere.
const COPIES: usize = 6;
/// The last move is to write a new token.
const WRITE: usize = COPIES;
type Moves = [f32; COPIES + 1];

/// By state, how often each move is taken to have been made before the answer begins.
const PRIOR: [Moves; STATES] = [
    [18.3, 0.25, 0.4, 0.1, 0.15, 0.05, 0.8],
    [0.4, 0.6, 0.9, 0.2, 0.1, 0.05, 0.8],
    [0.4, 0.2, 1.0, 0.3, 0.2, 0.1, 1.0],
];
/// The chance that a phrase, or a line, has yet another token.
const PHRASE_GOES_ON: f32 = 0.45;
const LINE_GOES_ON: f32 = 0.9;
/// The chance that a new token is a given one which the prediction seldom has.
const RARE_TOKEN: f32 = 0.002;
/// Keeps numbers out of the range that is slow to compute with, and leaves every token possible.
const NEGLIGIBLE: f32 = 1e-15;

#[derive(Clone)]
pub(super) struct Alignment {
    prediction: Arc<Prediction>,
    /// By place, and once more for the end, the chance of being there in each state.
    chances: Vec<[f32; STATES]>,
    counts: [Moves; STATES],
}

impl Alignment {
    pub(super) fn new(prediction: Arc<Prediction>) -> Self {
        let mut chances = vec![[NEGLIGIBLE; STATES]; prediction.tokens.len() + 1];
        chances[0][COPYING] = 1.0;
        Self { prediction, chances, counts: PRIOR }
    }

    pub(super) fn tokens(&self) -> &[TokenId] {
        &self.prediction.tokens
    }

    /// The chance that a copied token is followed by the one after it.
    pub(super) fn keeps(&self) -> f32 {
        self.rates()[COPYING][0]
    }

    /// Each place, with the chance that the next token is a copy of the one there.
    pub(super) fn next(&self) -> Vec<(u32, f32)> {
        let mut next = Vec::with_capacity(self.tokens().len());
        self.each_copy(|_| true, |place, ways| next.push((place as u32, ways.as_flattened().iter().sum())));
        next
    }

    /// Takes the answer's next token.
    pub(super) fn push(&mut self, token: TokenId) {
        let (mut made, mut copied) = ([Moves::default(); STATES], Vec::new());
        self.each_copy(
            |place| self.tokens()[place] == token,
            |place, ways| {
                copied.push((place + 1, ways.as_flattened().iter().sum::<f32>()));
                add(made.as_flattened_mut(), ways.as_flattened(), 1.0);
            },
        );

        let is_this_token = RARE_TOKEN.max(copied.len() as f32 / (self.tokens().len() as f32 + 100.0));
        let writes = self.rates().map(|moves| moves[WRITE] * is_this_token);
        for (state, chance) in self.state_chances().into_iter().enumerate() {
            made[state][WRITE] = chance * writes[state];
        }
        let scale = 1.0 / made.as_flattened().iter().sum::<f32>();
        for chances in &mut self.chances {
            let [first, second, later] = [0, 1, 2].map(|state| chances[state] * writes[state] * scale);
            *chances = [NEGLIGIBLE, first.max(NEGLIGIBLE), (second + later).max(NEGLIGIBLE)];
        }
        for (place, chance) in copied {
            self.chances[place][COPYING] = chance * scale;
        }
        add(self.counts.as_flattened_mut(), made.as_flattened(), scale);
    }

    /// Tells `visit` of each `wanted` place the chance, by state and move, that the next token is copied from there.
    fn each_copy(&self, wanted: impl Fn(usize) -> bool, mut visit: impl FnMut(usize, [Moves; STATES])) {
        let rates = self.rates();
        let anywhere = self.state_chances().map(|chance| chance / self.chances.len() as f32);
        let [mut one, mut word, mut phrase, mut line] = [[0.0; STATES]; 4];
        for (place, here) in self.chances[..self.tokens().len()].iter().enumerate() {
            let whole_word = if self.prediction.begins_word[place] { std::mem::take(&mut word) } else { [0.0; STATES] };
            if wanted(place) {
                let ways = |state: usize| {
                    let from =
                        [here[state], one[state], whole_word[state], phrase[state], line[state], anywhere[state], 0.0];
                    std::array::from_fn(|way| from[way] * rates[state][way])
                };
                visit(place, std::array::from_fn(ways));
            }
            for state in 0..STATES {
                phrase[state] = phrase[state] * PHRASE_GOES_ON + one[state] * (1.0 - PHRASE_GOES_ON);
                line[state] = line[state] * LINE_GOES_ON + phrase[state] * (1.0 - LINE_GOES_ON);
            }
            add(&mut word, here, 1.0);
            one = *here;
        }
    }

    fn rates(&self) -> [Moves; STATES] {
        self.counts.map(|moves| {
            let total: f32 = moves.iter().sum();
            moves.map(|count| count / total)
        })
    }

    fn state_chances(&self) -> [f32; STATES] {
        let mut totals = [0.0; STATES];
        self.chances.iter().for_each(|chances| add(&mut totals, chances, 1.0));
        totals
    }
}

fn add(totals: &mut [f32], values: &[f32], scale: f32) {
    for (total, value) in totals.iter_mut().zip(values) {
        *total += value * scale;
    }
}
