//! What an engine keeps of a running request, to make its answer or explain its failure.

use decode_core::{FinishReason, Output, Sequence};

use super::keeper::Keeper;
use crate::panics::Panic;
use crate::plan::{Method, Plan};
use crate::reader::Reading;
use crate::{Answer, Error, Key, Result};

pub(crate) struct Receipt {
    /// The answer without its results.
    blank: Answer,
    /// For a chat, how its sequences are read as messages.
    pub(crate) reading: Option<Reading>,
    forces_words: bool,
    keeper: Option<Keeper>,
    /// The keys that rule tokens out.
    limiting_keys: Vec<&'static str>,
}

impl Receipt {
    pub(super) fn new(
        plan: &Plan,
        dropped_messages: usize,
        ignored_keywords: Option<Vec<String>>,
        keeper: Option<Keeper>,
    ) -> Self {
        let mut limiting_keys = Vec::new();
        if let Some(grammar) = &plan.grammar {
            limiting_keys.push(grammar.source.key().name());
        }
        if plan.reply.may_call() {
            limiting_keys.push(Key::Tools.name());
        }
        limiting_keys.extend(plan.processors.bans());
        if matches!(&plan.method, Method::Sequences(sampling, _) if sampling.is_own_chain) {
            limiting_keys.push(Key::Chain.name());
        }
        limiting_keys.dedup();
        let blank = Answer {
            label: plan.label.clone(),
            is_ranked: !matches!(plan.method, Method::Sequences(..)),
            probabilities: matches!(plan.method, Method::Choices(_)).then(Vec::new),
            has_top_logprobs: plan.logprobs.top > 0,
            prompt_logprobs: plan.scores_prompt.then(Vec::new),
            ignored_keywords,
            dropped_messages,
            ..Answer::default()
        };
        let forces_words = matches!(&plan.method, Method::Beams(beams) if beams.forces_words);
        Self { blank, reading: None, forces_words, keeper, limiting_keys }
    }

    pub(crate) fn answer(self, outcome: decode_core::Result<Output>) -> Result<Answer> {
        let output = outcome.map_err(|error| self.explain(error))?;
        if let Some(keeper) = self.keeper {
            keeper.keep(&output.sequences, output.healed_token);
        }
        let has_failed =
            |sequence: &Sequence| sequence.constraint_unmet && sequence.finish_reason != Some(FinishReason::Cancelled);
        if self.forces_words && output.sequences.iter().all(has_failed) {
            return Err(Error::ForcedWordsUnmet);
        }
        Ok(Answer {
            probabilities: self.blank.probabilities.is_some().then(|| shares(&output.sequences)),
            sequences: output.sequences,
            stats: output.stats,
            prompt_logprobs: self.blank.prompt_logprobs.is_some().then_some(output.prompt_logprobs),
            prompt_top_logprobs: output.prompt_top_logprobs,
            healed_token: output.healed_token,
            ..self.blank
        })
    }

    /// Puts an error of the decoder in terms of the request's keys.
    pub(crate) fn explain(&self, error: decode_core::Error) -> Error {
        use decode_beam::Error as Beam;
        use decode_core::Error as Core;
        match &error {
            Core::NothingToPick if !self.limiting_keys.is_empty() => {
                Error::NothingAllowed { keys: self.limiting_keys.clone() }
            }
            Core::CacheFull { .. } | Core::TooManyTips { .. } | Core::TooManyRows { .. } => {
                Error::OutOfRoom { cause: error }
            }
            Core::NanLogits => Error::NanLogits,
            Core::Other(other) if other.is::<Panic>() => Error::Panicked { message: other.to_string() },
            Core::Other(other) => match other.downcast_ref() {
                Some(Beam::ModelTooSmall { .. }) => Error::OutOfRoom { cause: error },
                Some(Beam::UnknownPhraseToken { .. }) => Error::bad_value(Key::ForceWordsIds, error),
                _ => Error::Decode(error),
            },
            _ => Error::Decode(error),
        }
    }
}

/// The softmax of the scores. Where the model rules out every sequence, each has a share of 0.
fn shares(sequences: &[Sequence]) -> Vec<f32> {
    let scores = || sequences.iter().map(|sequence| f64::from(sequence.score));
    let best = scores().fold(f64::NEG_INFINITY, f64::max);
    let weights: Vec<_> = scores().map(|score| if score.is_finite() { (score - best).exp() } else { 0.0 }).collect();
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.iter().map(|weight| (weight / total) as f32).collect()
}
