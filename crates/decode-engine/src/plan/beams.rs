//! The keys of a beam search.

use decode_beam::{BeamOptions, BeamSearch, EarlyStopping, Setting};
use decode_core::Stopper;
use token_data::Stage;

use super::{ConfigOnly, sampling};
use crate::request::Keys;
use crate::request::types::{Phrase, Strings};
use crate::{Error, Key, Result};

pub(crate) struct Beams {
    /// With the phrases that were given as token ids.
    pub(crate) options: BeamOptions,
    pub(crate) width: usize,
    pub(crate) results: usize,
    /// The most tokens that those phrases require.
    pub(crate) required_ids: usize,
    /// The alternatives of each phrase that was given as text.
    pub(crate) words: Vec<Vec<String>>,
    pub(crate) forces_words: bool,
    /// The cuts of a search that samples.
    pub(crate) cuts: Vec<Stage>,
}

impl Beams {
    pub(super) fn new(keys: &mut Keys, config_only: &ConfigOnly, seed: u64) -> Result<Self> {
        let (width, results) = (keys.num_beams.unwrap_or(1), keys.num_return_sequences.unwrap_or(1));
        let mut options = BeamOptions::new(width)
            .results(results)
            .length_penalty(keys.length_penalty.unwrap_or(1.0) as f32)
            .early_stopping(keys.early_stopping.map_or(EarlyStopping::Heuristic, |rule| rule.0))
            .groups(keys.num_beam_groups.unwrap_or(1))
            .diversity_penalty(keys.diversity_penalty.unwrap_or(0.0) as f32)
            .temperature(keys.temperature.unwrap_or(1.0) as f32);
        let mut cuts = Vec::new();
        if keys.has_effect(Key::DoSample) {
            options = options.sample(seed);
            cuts = sampling::stages(keys, None, config_only)?;
        }

        let (forces_words, mut required_ids) = (keys.forces_words(), 0);
        for phrase in keys.force_words_ids.take().unwrap_or_default() {
            let alternatives = match phrase {
                Phrase::One(tokens) => vec![tokens],
                Phrase::Any(alternatives) => alternatives,
            };
            required_ids += alternatives.iter().map(Vec::len).max().unwrap_or(0);
            options = options.require_any(alternatives);
        }
        BeamSearch::new(options.clone(), Stopper::new(1)).map_err(|error| Self::blame(error, Key::ForceWordsIds))?;
        let words = keys.force_words.take().unwrap_or_default().into_iter().map(Strings::into_vec).collect();
        Ok(Self { options, width, results, required_ids, words, forces_words, cuts })
    }

    /// Names the key behind an error in building a search. One about the phrases goes to `phrases_key`.
    pub(crate) fn blame(error: decode_beam::Error, phrases_key: Key) -> Error {
        use decode_beam::Error as Beam;
        let key = match &error {
            Beam::NoBeams | Beam::TooWide { .. } => Key::NumBeams,
            Beam::UnevenGroups { .. } => Key::NumBeamGroups,
            Beam::ResultCount { .. } => Key::NumReturnSequences,
            Beam::PenaltyWithoutGroups { .. } => Key::DiversityPenalty,
            Beam::OutOfRange { option: Setting::LengthPenalty, .. } => Key::LengthPenalty,
            Beam::OutOfRange { option: Setting::DiversityPenalty, .. } => Key::DiversityPenalty,
            Beam::OutOfRange { option: Setting::Temperature, .. } => Key::Temperature,
            _ => phrases_key,
        };
        Error::bad_value(key, error)
    }
}
