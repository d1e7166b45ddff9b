//! Guesses from a text that the answer will resemble. That text stays with its request, and enters no cache.

mod alignment;

use std::sync::Arc;

use decode_core::row::keep_best;
use decode_core::{Draft, DraftLimits, Drafter, History, Result, TokenId, Vocabulary};

use self::alignment::Alignment;

/// How many places of the prediction a draft goes on from.
const PLACES: usize = 16;

pub(super) struct Prediction {
    tokens: Vec<TokenId>,
    /// By token, whether it begins a word. Edits tend to end there.
    begins_word: Vec<bool>,
}

impl Prediction {
    pub(super) fn new(tokens: Vec<TokenId>, vocabulary: &dyn Vocabulary) -> Self {
        let is_letter = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
        let parts_words = |pair: &[TokenId]| {
            !(is_letter(vocabulary.bytes(pair[0]).last()) && is_letter(vocabulary.bytes(pair[1]).first()))
        };
        Self { begins_word: [true].into_iter().chain(tokens.windows(2).map(parts_words)).collect(), tokens }
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }
}

pub(super) struct PredictionDrafter {
    prediction: Arc<Prediction>,
    alignment: Alignment,
    /// How many tokens of the answer the alignment has taken.
    taken: usize,
}

/// A guess that may be added, with the places that agree on the path to it and their chances.
struct Guess {
    token: TokenId,
    parent: usize,
    places: Vec<(usize, f32)>,
}

impl Guess {
    fn score(&self) -> f32 {
        self.places.iter().map(|&(_, chance)| chance).sum()
    }
}

impl PredictionDrafter {
    pub(super) fn new(prediction: Arc<Prediction>) -> Self {
        Self { alignment: Alignment::new(prediction.clone()), prediction, taken: 0 }
    }
}

impl Drafter for PredictionDrafter {
    fn start(&mut self, _: &[TokenId]) -> Result<()> {
        *self = Self::new(self.prediction.clone());
        Ok(())
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.draft_below(history, limits, draft)
    }

    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        history.generated().iter().skip(self.taken).for_each(|&token| self.alignment.push(token));
        self.taken = history.generated().len();
        if draft.guesses() == 0 {
            return grow(&self.alignment, limits, draft);
        }
        let mut after_forced = self.alignment.clone();
        draft.tree().tokens()[1..].iter().for_each(|&token| after_forced.push(token));
        grow(&after_forced, limits, draft)
    }
}

/// Adds the likeliest guesses below the last node of `draft`.
fn grow(alignment: &Alignment, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
    let mut likeliest = alignment.next();
    keep_best(&mut likeliest, PLACES);
    let trunk = draft.guesses();
    let mut open = guesses(alignment, trunk, likeliest.iter().map(|&(place, chance)| (place as usize, chance)), limits);
    while draft.guesses() - trunk < limits.nodes
        && let Some(best) = (0..open.len()).max_by(|&a, &b| open[a].score().total_cmp(&open[b].score()))
    {
        let guess = open.swap_remove(best);
        if guess.score() < limits.min_score || limits.depth == 0 {
            break;
        }
        let node = draft.push(guess.token, guess.parent, guess.score().min(1.0))?;
        if draft.tree().depth(node) - trunk < limits.depth {
            let places = guess.places.iter().map(|&(place, chance)| (place + 1, chance * alignment.keeps()));
            open.extend(guesses(alignment, node, places, limits));
        }
    }
    Ok(())
}

/// The guesses below `parent`: one for each different token at `places`.
fn guesses(
    alignment: &Alignment,
    parent: usize,
    places: impl Iterator<Item = (usize, f32)>,
    limits: DraftLimits,
) -> Vec<Guess> {
    let mut guesses: Vec<Guess> = Vec::new();
    for (place, chance) in places {
        let Some(&token) = alignment.tokens().get(place) else { continue };
        match guesses.iter_mut().find(|guess| guess.token == token) {
            Some(guess) => guess.places.push((place, chance)),
            None => guesses.push(Guess { token, parent, places: vec![(place, chance)] }),
        }
    }
    guesses.sort_by(|a, b| b.score().total_cmp(&a.score()));
    guesses.truncate(limits.branching);
    guesses
}
