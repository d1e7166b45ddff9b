//! The keys of a beam search.

use decode_beam::{BeamOptions, BeamSearch, EarlyStopping};
use decode_core::Stopper;
use serde_json::Value;
use token_data::{Preset, Stage};

use super::{ConfigOnly, Setting, refuse, sampling, speculation};
use crate::request::keys::{DraftKind, Keys, Phrase, Strings};
use crate::{Error, Result};

pub(crate) struct Beams {
    /// With the phrases that were given as token ids.
    pub(crate) options: BeamOptions,
    /// The alternatives of each phrase that was given as text.
    pub(crate) words: Vec<Vec<String>>,
    pub(crate) forces_words: bool,
    /// The cuts of a search that samples.
    pub(crate) cuts: Vec<Stage>,
}

impl Beams {
    pub(super) fn new(keys: &mut Keys, config_only: &ConfigOnly, seed: u64) -> Result<Self> {
        refuse(&[("chain", keys.chain.is_some())], "does not combine with beams; leave it out, or set num_beams to 1")?;
        let no_drafts = "is for speculation, which does not work with beams; leave it out";
        refuse(&[("draft", keys.draft.is_some_and(|draft| draft != DraftKind::None))], no_drafts)?;
        refuse(&speculation::settings(keys)?, no_drafts)?;

        let mut options = BeamOptions::new(keys.num_beams.unwrap_or(1))
            .results(keys.num_return_sequences.unwrap_or(1))
            .length_penalty(keys.length_penalty.unwrap_or(1.0) as f32)
            .early_stopping(early_stopping(keys)?)
            .groups(keys.num_beam_groups.unwrap_or(1))
            .diversity_penalty(keys.diversity_penalty.unwrap_or(0.0) as f32)
            .temperature(keys.temperature.unwrap_or(1.0) as f32);
        let (preset, mut cuts) = (sampling::preset(keys)?, Vec::new());
        if keys.do_sample == Some(true) {
            let conflicts = [
                ("num_beam_groups", keys.num_beam_groups.is_some_and(|groups| groups > 1)),
                ("force_words", keys.forces_words()),
                ("sampler_order", preset != Preset::Transformers),
            ];
            refuse(&conflicts, "does not combine with do_sample in a beam search; leave out one of the two")?;
            options = options.sample(seed);
            cuts = sampling::stages(keys, None, config_only)?;
        } else {
            refuse(
                &sampling::cuts(keys),
                "is for sampling, and this search does not sample; leave it out, or set do_sample",
            )?;
        }

        let forces_words = keys.forces_words();
        for phrase in keys.force_words_ids.take().unwrap_or_default() {
            options = match phrase {
                Phrase::One(tokens) => options.require(tokens),
                Phrase::Any(alternatives) => options.require_any(alternatives),
            };
        }
        BeamSearch::new(options.clone(), Stopper::new(1)).map_err(|error| Self::blame(error, "force_words_ids"))?;
        let words = keys.force_words.take().unwrap_or_default().into_iter().map(Strings::into_vec).collect();
        Ok(Self { options, words, forces_words, cuts })
    }

    /// Names the key behind an error in building a search. One about the phrases goes to `phrases_key`.
    pub(crate) fn blame(error: decode_beam::Error, phrases_key: &'static str) -> Error {
        use decode_beam::Error as Beam;
        let key = match &error {
            Beam::NoBeams | Beam::TooWide { .. } => "num_beams",
            Beam::UnevenGroups { .. } => "num_beam_groups",
            Beam::ResultCount { .. } => "num_return_sequences",
            Beam::PenaltyWithoutGroups { .. } => "diversity_penalty",
            Beam::OutOfRange { option, .. } if option.starts_with("length") => "length_penalty",
            Beam::OutOfRange { option, .. } if option.starts_with("diversity") => "diversity_penalty",
            Beam::OutOfRange { .. } => "temperature",
            _ => phrases_key,
        };
        Error::bad_value(key, error)
    }
}

/// The keys that mean something only to a beam search.
pub(super) fn settings(keys: &Keys) -> Result<[Setting; 4]> {
    Ok([
        ("length_penalty", keys.length_penalty.is_some_and(|exponent| exponent != 1.0)),
        ("early_stopping", early_stopping(keys)? != EarlyStopping::Heuristic),
        ("num_beam_groups", keys.num_beam_groups.is_some_and(|count| count != 1)),
        ("diversity_penalty", keys.diversity_penalty.is_some_and(|penalty| penalty != 0.0)),
    ])
}

fn early_stopping(keys: &Keys) -> Result<EarlyStopping> {
    match &keys.early_stopping {
        None | Some(Value::Bool(false)) => Ok(EarlyStopping::Heuristic),
        Some(Value::Bool(true)) => Ok(EarlyStopping::WhenFull),
        Some(word) if word == "never" => Ok(EarlyStopping::Exact),
        Some(other) => {
            Err(Error::bad_value("early_stopping", format!("it must be true, false or \"never\", not {other}")))
        }
    }
}
