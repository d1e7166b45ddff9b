use decode_core::TokenId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenizers::{
    AddedVocabulary, Model, ModelWrapper, NormalizerWrapper, OffsetType, PreTokenizer, PreTokenizerWrapper,
};

use crate::Markers;

/// A tokenizer's steps, changed for text in the middle of a sequence: they add no space, and take a special token's name
/// for plain text.
pub(crate) struct Continuation {
    added: AddedVocabulary,
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
}

impl Continuation {
    /// These also change no character.
    pub(crate) fn exact(tokenizer: &tokenizers::Tokenizer) -> Option<Self> {
        Self::new(tokenizer, tokenizer.get_added_vocabulary().clone(), keep_replacements)
    }

    /// These also take every marker's name for plain text.
    pub(crate) fn without(tokenizer: &tokenizers::Tokenizer, markers: &Markers) -> Option<Self> {
        let mut added = tokenizer.get_added_vocabulary().clone();
        let tokens = tokenizer.get_added_tokens_decoder().into_iter().filter(|&(token, _)| markers.contains(token));
        let as_special = tokens.map(|(_, token)| token.special(true));
        added.add_tokens(as_special, tokenizer.get_model(), tokenizer.get_normalizer()).ok()?;
        Self::new(tokenizer, added, leave_ends_alone)
    }

    fn new(tokenizer: &tokenizers::Tokenizer, mut added: AddedVocabulary, edit: fn(&mut Value)) -> Option<Self> {
        added.set_encode_special_tokens(true);
        let normalizer = edited(tokenizer.get_normalizer(), edit)?;
        Some(Self {
            added,
            normalizer,
            pre_tokenizer: edited(tokenizer.get_pre_tokenizer(), |step| set_added_space(step, false))?,
        })
    }

    pub(crate) fn split(&self, model: &ModelWrapper, text: &str) -> Option<Vec<TokenId>> {
        let mut words = self.added.extract_and_normalize(self.normalizer.as_ref(), text);
        if let Some(pre_tokenizer) = &self.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut words).ok()?;
        }
        words.tokenize(|word| model.tokenize(word.get())).ok()?;
        Some(words.into_encoding(None, 0, OffsetType::None).ok()?.get_ids().to_vec())
    }
}

/// The steps' settings are private, so they are changed in their JSON form.
pub(crate) fn edited<T: Serialize + DeserializeOwned>(
    step: Option<&T>,
    edit: impl Fn(&mut Value),
) -> Option<Option<T>> {
    let Some(step) = step else { return Some(None) };
    let mut json = serde_json::to_value(step).ok()?;
    edit(&mut json);
    serde_json::from_str(&json.to_string()).ok()
}

fn keep_replacements(normalizer: &mut Value) {
    match normalizer["type"].as_str() {
        Some("Sequence") => normalizer["normalizers"].as_array_mut().into_iter().flatten().for_each(keep_replacements),
        Some("Replace" | "ByteLevel") => {}
        _ => *normalizer = json!({"type": "Sequence", "normalizers": []}),
    }
}

fn leave_ends_alone(normalizer: &mut Value) {
    match normalizer["type"].as_str() {
        Some("Sequence") => normalizer["normalizers"].as_array_mut().into_iter().flatten().for_each(leave_ends_alone),
        Some("Prepend" | "Strip") => *normalizer = json!({"type": "Sequence", "normalizers": []}),
        _ => {}
    }
}

/// Sets whether a pre-tokenizer puts a space before each text.
pub(crate) fn set_added_space(pre_tokenizer: &mut Value, adds_space: bool) {
    match pre_tokenizer["type"].as_str() {
        Some("Sequence") => {
            let steps = pre_tokenizer["pretokenizers"].as_array_mut().into_iter().flatten();
            steps.for_each(|step| set_added_space(step, adds_space));
        }
        Some("ByteLevel") => pre_tokenizer["add_prefix_space"] = adds_space.into(),
        Some("Metaspace") => pre_tokenizer["prepend_scheme"] = if adds_space { "always" } else { "never" }.into(),
        _ => {}
    }
}
