//! What a drafter has learned from the running request alone.

use decode_core::TokenId;

use super::context::OWN_PATTERNS;
use super::lesson::Lesson;
use super::table::Table;
use crate::network::{NEARLY_ZERO, exp2, magnitude};

/// Room for the rows of the last few hundred nodes. Older ones are still in the shared table.
const TABLE_BYTES: usize = 256 << 10;
/// Tokens whose ids agree modulo this share a slot, and the later replaces the earlier.
const TOKEN_SLOTS: usize = 4096;
/// The steps in which a token's share of the predictions halves: one for the sentence, and one for the subject.
const HALF_LIVES: [f32; 2] = [2.0, 32.0];
/// Brings the least share that matters to 1, where `magnitude` begins to tell values apart.
const SHARE_SCALE: f32 = 256.0;
/// The weight of the newest token in `greediness`, which thus settles within a sentence.
const RECENT: f32 = 1.0 / 16.0;
/// The `greediness` that a request starts with, between that of greedy decoding and of sampling.
const FIRST_GREEDINESS: f32 = 0.9;

/// How many numbers `Notes::on_token` gives.
pub(super) const TOKEN_FEATURES: usize = HALF_LIVES.len() + 2;

#[derive(Clone, Copy, Debug, Default)]
struct TokenNote {
    token: TokenId,
    /// Its share of the predictions so far, by each half-life, as of step `predicted_at`.
    predicted: [f32; HALF_LIVES.len()],
    predicted_at: u32,
    /// How often it is in the text, and the text's length after the last time.
    count: u32,
    seen_at: u32,
}

impl TokenNote {
    fn predicted_by(&self, step: u32) -> [f32; HALF_LIVES.len()] {
        let age = step.wrapping_sub(self.predicted_at) as f32;
        std::array::from_fn(|index| self.predicted[index] * exp2(-age / HALF_LIVES[index]))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Notes {
    pub(super) table: Table,
    /// The recent share of tokens that were the model's favourite. It stands in for the temperature.
    pub(super) greediness: f32,
    /// The model's favourite after the last accepted node.
    favourite: Option<TokenId>,
    tokens: Vec<TokenNote>,
    /// The length of the text that has been read.
    len: usize,
    steps: u32,
}

impl Notes {
    pub(super) fn new() -> Self {
        let table = Table::new(TABLE_BYTES);
        let tokens = vec![TokenNote::default(); TOKEN_SLOTS];
        Self { table, greediness: FIRST_GREEDINESS, favourite: None, tokens, len: 0, steps: 0 }
    }

    /// Keeps the storage.
    pub(super) fn clear(&mut self) {
        self.table.clear();
        self.tokens.fill(TokenNote::default());
        (self.greediness, self.favourite, self.len, self.steps) = (FIRST_GREEDINESS, None, 0, 0);
    }

    /// Notes the tokens of `text` that are new since the last call.
    pub(super) fn read(&mut self, text: &[TokenId]) {
        for (place, &token) in text.iter().enumerate().skip(self.len) {
            let note = self.note_mut(token);
            note.count += 1;
            note.seen_at = place as u32 + 1;
        }
        self.len = text.len();
    }

    pub(super) fn learn(&mut self, lesson: &Lesson) {
        for row in lesson.accepted() {
            if let Some(favourite) = self.favourite {
                let agrees = if favourite == row.tail.0[0] { 1.0 } else { NEARLY_ZERO };
                self.greediness += RECENT * (agrees - self.greediness);
            }
            self.favourite = row.prediction.tokens().first().map(|&(token, _)| token);
        }
        self.steps = self.steps.wrapping_add(1);
        let step = self.steps;
        for row in lesson.in_learning_order() {
            for pattern in OWN_PATTERNS {
                self.table.learn(pattern.key(0, row.tail), &row.prediction, pattern.memory);
            }
            for &(token, share) in row.prediction.tokens() {
                let note = self.note_mut(token);
                note.predicted = note.predicted_by(step).map(|sum| sum + share);
                note.predicted_at = step;
            }
        }
    }

    /// How much `token` has been predicted lately, in any context, and how often and how lately it is in the text.
    #[inline]
    pub(super) fn on_token(&self, token: TokenId) -> [f32; TOKEN_FEATURES] {
        let note = &self.tokens[token as usize % TOKEN_SLOTS];
        if note.token != token {
            return [0.0; TOKEN_FEATURES];
        }
        let [quick, slow] = note.predicted_by(self.steps).map(|sum| magnitude(sum * SHARE_SCALE));
        let distance = if note.count > 0 { magnitude((self.len as u32 - note.seen_at + 1) as f32) } else { 0.0 };
        [quick, slow, magnitude(note.count as f32), distance]
    }

    fn note_mut(&mut self, token: TokenId) -> &mut TokenNote {
        let note = &mut self.tokens[token as usize % TOKEN_SLOTS];
        if note.token != token {
            *note = TokenNote { token, ..TokenNote::default() };
        }
        note
    }
}
