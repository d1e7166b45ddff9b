//! What an engine keeps of a running request, to make its answer or explain its failure.

use decode_core::{FinishReason, Output};

use super::job::NanLogits;
use crate::plan::{Method, Plan};
use crate::{Answer, Error, Result};

/// These only move logits, and so can never leave nothing to pick.
const NEVER_BAN: [&str; 4] = ["logit_bias", "repetition_penalty", "frequency_penalty", "presence_penalty"];

pub(crate) struct Receipt {
    /// The answer without its results.
    blank: Answer,
    forces_words: bool,
    /// The keys that rule tokens out.
    limiting_keys: Vec<&'static str>,
}

impl Receipt {
    pub(super) fn new(plan: &Plan, ignored_keywords: Option<Vec<String>>) -> Self {
        let mut limiting_keys = Vec::new();
        if let Some(grammar) = &plan.grammar {
            limiting_keys.push(grammar.source.key());
        }
        limiting_keys.extend(plan.processors.keys().filter(|key| !NEVER_BAN.contains(key)));
        if matches!(&plan.method, Method::Sequences(sampling, _) if sampling.is_own_chain) {
            limiting_keys.push("chain");
        }
        limiting_keys.dedup();
        let blank = Answer {
            label: plan.label.clone(),
            is_ranked: !matches!(plan.method, Method::Sequences(..)),
            has_top_logprobs: plan.logprobs.top > 0,
            prompt_logprobs: plan.scores_prompt.then(Vec::new),
            ignored_keywords,
            ..Answer::default()
        };
        Self { blank, forces_words: matches!(&plan.method, Method::Beams(beams) if beams.forces_words), limiting_keys }
    }

    pub(crate) fn answer(self, outcome: decode_core::Result<Output>) -> Result<Answer> {
        let output = outcome.map_err(|error| self.explain(error))?;
        let has_failed = |sequence: &decode_core::Sequence| {
            sequence.constraint_unmet && sequence.finish_reason != Some(FinishReason::Cancelled)
        };
        if self.forces_words && output.sequences.iter().all(has_failed) {
            return Err(Error::ForcedWordsUnmet);
        }
        Ok(Answer {
            sequences: output.sequences,
            stats: output.stats,
            prompt_logprobs: self.blank.prompt_logprobs.is_some().then_some(output.prompt_logprobs),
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
            Core::Other(other) if other.is::<NanLogits>() => Error::NanLogits,
            Core::Other(other) => match other.downcast_ref() {
                Some(Beam::ModelTooSmall { .. }) => Error::OutOfRoom { cause: error },
                Some(Beam::UnknownPhraseToken { .. }) => Error::bad_value("force_words_ids", error),
                _ => Error::Decode(error),
            },
            _ => Error::Decode(error),
        }
    }
}
