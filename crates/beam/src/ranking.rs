use decode_core::{FinishReason, Sequence, Stopper};

use crate::text_hash::TextHash;
use crate::trail::{Tail, Trail};

/// A sequence with its score.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scored {
    pub(crate) tail: Tail,
    pub(crate) score: f64,
    pub(crate) finish_reason: Option<FinishReason>,
    pub(crate) is_met: bool,
    /// Set once it has finished, if results must have different texts.
    pub(crate) text: Option<TextHash>,
}

impl Scored {
    /// Spells it out, but for its top log-probabilities. The text is made only now, by `stopper` as it was before the
    /// first token.
    pub(crate) fn to_sequence(self, trail: &Trail, mut stopper: Stopper) -> Sequence {
        let mut sequence = Sequence::default();
        (sequence.tokens, sequence.logprobs) =
            trail.backwards(self.tail).map(|link| (link.token, link.logprob)).unzip();
        sequence.tokens.reverse();
        sequence.logprobs.reverse();
        for &token in &sequence.tokens {
            stopper.push(token, &mut sequence.text);
        }
        sequence.finish_reason = self.finish_reason.map(|reason| stopper.finish(reason, &mut sequence.text));
        sequence.stop_string = stopper.stop_string().map(String::from);
        sequence.score = self.score as f32;
        sequence.constraint_unmet = !self.is_met;
        sequence
    }
}

/// The best finished sequences, best first. The earlier one wins a tie.
#[derive(Debug, Default)]
pub(crate) struct Ranking {
    entries: Vec<Scored>,
    capacity: usize,
}

impl Ranking {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity + 1), capacity }
    }

    /// Ranks `sequence`, and says whether its text is new. Of two with the same text, only the better stays.
    pub(crate) fn offer(&mut self, sequence: Scored) -> bool {
        let twin = sequence.text.and_then(|text| self.entries.iter().position(|entry| entry.text == Some(text)));
        if let Some(twin) = twin {
            if self.entries[twin].score >= sequence.score {
                return false;
            }
            self.entries.remove(twin);
        }
        self.entries.insert(self.entries.partition_point(|entry| entry.score >= sequence.score), sequence);
        self.entries.truncate(self.capacity);
        twin.is_none()
    }

    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.entries.clone_from(&other.entries);
        self.capacity = other.capacity;
    }

    /// The worst score, once the ranking is full.
    pub(crate) fn score_to_beat(&self) -> Option<f64> {
        self.entries.get(self.capacity - 1).map(|worst| worst.score)
    }

    pub(crate) fn entries(&self) -> &[Scored] {
        &self.entries
    }
}
