use decode_core::TokenId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenizers::{
    AddedVocabulary, Model, ModelWrapper, NormalizerWrapper, OffsetType, PreTokenizer, PreTokenizerWrapper,
};

/// A tokenizer's steps, changed for text in the middle of a sequence: they add no space, change no character, and
/// take a special token's name for plain text.
pub(crate) struct Continuation {
    added: AddedVocabulary,
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
}

impl Continuation {
    pub(crate) fn new(tokenizer: &tokenizers::Tokenizer) -> Option<Self> {
        let mut added = tokenizer.get_added_vocabulary().clone();
        added.set_encode_special_tokens(true);
        let normalizer = edited(tokenizer.get_normalizer(), keep_replacements)?;
        Some(Self { added, normalizer, pre_tokenizer: edited(tokenizer.get_pre_tokenizer(), add_no_space)? })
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
fn edited<T: Serialize + DeserializeOwned>(step: Option<&T>, edit: fn(&mut Value)) -> Option<Option<T>> {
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

fn add_no_space(pre_tokenizer: &mut Value) {
    match pre_tokenizer["type"].as_str() {
        Some("Sequence") => pre_tokenizer["pretokenizers"].as_array_mut().into_iter().flatten().for_each(add_no_space),
        Some("ByteLevel") => pre_tokenizer["add_prefix_space"] = false.into(),
        Some("Metaspace") => pre_tokenizer["prepend_scheme"] = "never".into(),
        _ => {}
    }
}
