//! The keys that edit a row from the history: biases, penalties and bans.

use decode_core::{Limits, TokenId};
use serde_json::{Map, Value};
use token_data::{Chain, Preset, Stage};

use super::ConfigOnly;
use crate::error::Blame;
use crate::request::Keys;
use crate::{Error, Key, Result};

/// A stage, and the key that asked for it.
#[derive(Clone)]
pub(crate) struct KeyedStage {
    pub(crate) key: Key,
    pub(crate) stage: Stage,
}

impl KeyedStage {
    pub(super) fn new(key: Key, stage: Stage) -> Result<Self> {
        Chain::new([stage.clone()]).blame(key)?;
        Ok(Self { key, stage })
    }
}

pub(crate) struct ProcessorPlan {
    stages: Vec<KeyedStage>,
    /// The request's own processors.
    custom: Vec<Stage>,
    // These three become stages once the end tokens are known.
    bad_words: Vec<Vec<TokenId>>,
    min_new_tokens: usize,
    min_length: usize,
}

impl ProcessorPlan {
    pub(super) fn new(keys: &mut Keys, config_only: &ConfigOnly, custom: Vec<Stage>) -> Result<Self> {
        let mut stages = Vec::new();
        if let Some(bias) = keys.logit_bias.take().filter(|bias| !bias.is_empty()) {
            stages.push(KeyedStage::new(Key::LogitBias, logit_bias(&bias)?)?);
        }
        if let Some(penalty) = keys.repetition_penalty.filter(|&penalty| penalty != 1.0) {
            stages.push(KeyedStage::new(Key::RepetitionPenalty, Stage::repetition_penalty(penalty as f32))?);
        }
        if let Some(penalty) = keys.frequency_penalty.filter(|&penalty| penalty != 0.0) {
            stages.push(KeyedStage::new(Key::FrequencyPenalty, Stage::frequency_penalty(saturate(penalty)))?);
        }
        if let Some(penalty) = keys.presence_penalty.filter(|&penalty| penalty != 0.0) {
            stages.push(KeyedStage::new(Key::PresencePenalty, Stage::presence_penalty(saturate(penalty)))?);
        }
        if let Some(size) = keys.no_repeat_ngram_size.filter(|&size| size > 0) {
            stages.push(KeyedStage::new(Key::NoRepeatNgramSize, Stage::no_repeat_ngram(size))?);
        }
        for stage in config_only.processors() {
            stages.push(KeyedStage::new(Key::GenerationConfig, stage)?);
        }
        Ok(Self {
            stages,
            custom,
            bad_words: keys.bad_words_ids.take().unwrap_or_default(),
            min_new_tokens: keys.min_new_tokens.unwrap_or(0),
            min_length: if keys.min_new_tokens.is_some() { 0 } else { config_only.min_length.unwrap_or(0) },
        })
    }

    pub(super) fn has_custom(&self) -> bool {
        !self.custom.is_empty()
    }

    /// The names of what may rule tokens out. Biases and penalties only move logits.
    pub(crate) fn bans(&self) -> impl Iterator<Item = &'static str> + '_ {
        let early = self.stages.iter().map(|stage| stage.key);
        let early = early.filter(|key| matches!(key, Key::NoRepeatNgramSize | Key::GenerationConfig));
        let late = [
            ("the request's processor", self.has_custom()),
            (Key::BadWordsIds.name(), !self.bad_words.is_empty()),
            (Key::MinNewTokens.name(), self.min_new_tokens > 0),
            (Key::GenerationConfig.name(), self.min_length > 0),
        ];
        early.map(Key::name).chain(late.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)))
    }

    /// The stages in transformers' order, with every id checked against the model.
    pub(crate) fn stages(&self, end_tokens: &[TokenId], limits: Limits) -> Result<Vec<Stage>> {
        let ends = || end_tokens.iter().copied();
        let mut keyed = self.stages.clone();
        if !self.bad_words.is_empty() {
            self.bad_words.iter().try_for_each(|word| limits.check_tokens(word)).blame(Key::BadWordsIds)?;
            keyed.push(KeyedStage::new(Key::BadWordsIds, Stage::bad_words(self.bad_words.iter().cloned(), ends()))?);
        }
        if self.min_new_tokens > 0 {
            keyed.push(KeyedStage::new(Key::MinNewTokens, Stage::min_new_tokens(self.min_new_tokens, ends()))?);
        }
        if self.min_length > 0 {
            keyed.push(KeyedStage::new(Key::GenerationConfig, Stage::min_length(self.min_length, ends()))?);
        }
        let mut stages = Vec::new();
        for KeyedStage { key, stage } in keyed {
            stage.check_vocab_size(limits.vocab_size).blame(key)?;
            stages.push(stage);
        }
        stages.extend(self.custom.iter().cloned());
        Preset::Transformers.sort(&mut stages);
        Ok(stages)
    }
}

fn logit_bias(bias: &Map<String, Value>) -> Result<Stage> {
    let entry = |(id, value): (&String, &Value)| match (id.parse::<TokenId>(), value.as_f64()) {
        (Ok(token), Some(value)) => Ok((token, saturate(value))),
        (Err(_), _) => Err(Error::bad_value(Key::LogitBias, format!("{id:?} is not a token id; write {{\"40\": 5}}"))),
        (_, None) => Err(Error::bad_value(Key::LogitBias, format!("the bias of token {id} is {value}, not a number"))),
    };
    Ok(Stage::logit_bias(bias.iter().map(entry).collect::<Result<Vec<_>>>()?))
}

/// Any finite value is taken, and logits are `f32`.
fn saturate(value: f64) -> f32 {
    value.clamp(f32::MIN.into(), f32::MAX.into()) as f32
}
