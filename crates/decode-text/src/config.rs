//! What the files beside `tokenizer.json` say about tokens, read as transformers reads it.

use std::collections::BTreeMap;
use std::path::Path;

use decode_core::TokenId;
use decode_files::{Object, names};
use serde_json::{Map, Value};
use tokenizers::AddedToken;

use crate::Result;
use crate::class::Class;

/// In the order in which transformers gives ids to those that the vocabulary lacks.
const USUAL_NAMES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
const EXTRA_KEYS: [&str; 2] = ["extra_special_tokens", "additional_special_tokens"];
const ADDED_KEY: &str = "added_tokens_decoder";

pub(crate) struct TokenizerConfig {
    /// `tokenizer_config.json`.
    pub(crate) file: Object,
    /// `config.json`, or null.
    model: Value,
    /// The keys of `tokenizer_config.json`, with those of `special_tokens_map.json`.
    settings: Map<String, Value>,
    /// `added_tokens.json`.
    older_tokens: Map<String, Value>,
}

impl TokenizerConfig {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let file = Object::read_optional(&folder.join(names::TOKENIZER_CONFIG))?;
        let read = |name| fields(&folder.join(name));
        let mut settings = read(names::TOKENIZER_CONFIG)?;
        let mut older_tokens = Map::new();
        let older_settings = read(names::SPECIAL_TOKENS)?;
        if file.value(ADDED_KEY).is_none() {
            settings.extend(older_settings);
            older_tokens = read(names::ADDED_TOKENS)?;
        } else {
            // transformers reads neither older file now. A name that only they give is still better than none.
            for (key, value) in older_settings.into_iter().filter(|(key, _)| USUAL_NAMES.contains(&key.as_str())) {
                settings.entry(key).or_insert(value);
            }
        }
        // The tokenizer of a model that we cannot read still opens.
        let model = read(names::CONFIG).map(Value::Object).unwrap_or_default();
        Ok(Self { file, model, settings, older_tokens })
    }

    pub(crate) fn class(&self, is_byte_level: bool) -> Class {
        let declared = self.file.value("tokenizer_class").unwrap_or(&self.model["tokenizer_class"]);
        Class::pick(declared.as_str(), self.model["model_type"].as_str(), is_byte_level)
    }

    /// The text that marks a gap in a prompt for Code Llama's class. A null takes it away.
    pub(crate) fn gap_name(&self, class: Class) -> Option<String> {
        if class != Class::CodeLlama {
            return None;
        }
        match self.settings.get("fill_token") {
            Some(value) => special_token(value).map(|token| token.content),
            None => Some("<FILL_ME>".to_owned()),
        }
    }

    /// How many ids the model has rows for.
    pub(crate) fn model_rows(&self) -> Option<u64> {
        self.model["text_config"]["vocab_size"].as_u64().or(self.model["vocab_size"].as_u64())
    }

    /// The special tokens that a template can name, such as `eos_token`, with their text.
    pub(crate) fn named_tokens(&self, class: Class) -> Map<String, Value> {
        self.named(class).into_iter().map(|(name, token)| (name, token.content.into())).collect()
    }

    /// Every special token that the settings or the class name.
    pub(crate) fn special_tokens(&self, class: Class) -> Vec<AddedToken> {
        let mut lists = EXTRA_KEYS.iter().filter_map(|&key| self.settings.get(key)?.as_array());
        let unnamed = lists.find(|list| !list.is_empty()).into_iter().flatten().filter_map(special_token);
        self.named(class).into_iter().map(|(_, token)| token).chain(unnamed).collect()
    }

    /// The tokens that are listed with an id, by rising id.
    pub(crate) fn listed_tokens(&self, special_tokens: &[AddedToken]) -> Result<Vec<AddedToken>> {
        let is_special = |content: &str| special_tokens.iter().any(|token| token.content == content);
        let mut tokens = BTreeMap::new();
        for (content, id) in &self.older_tokens {
            let no_id = || self.file.malformed(format!("{} beside it gives `{content}` no id", names::ADDED_TOKENS));
            tokens.insert(id.as_u64().ok_or_else(no_id)?, AddedToken::from(content, is_special(content)));
        }
        for (id, fields) in self.file.get::<Map<String, Value>>(ADDED_KEY)?.unwrap_or_default() {
            let (Ok(id), Some(token)) = (id.parse::<TokenId>(), token(&fields, fields["special"] == true)) else {
                return Err(self.file.malformed(format!("`{ADDED_KEY}` has no id and `content` at `{id}`")).into());
            };
            tokens.insert(id.into(), token);
        }
        Ok(tokens.into_values().collect())
    }

    fn named(&self, class: Class) -> Vec<(String, AddedToken)> {
        let mut named = Vec::new();
        let of_class = class.default_tokens().iter().map(|&(name, _)| name).filter(|name| !USUAL_NAMES.contains(name));
        let names: Vec<&str> = USUAL_NAMES.into_iter().chain(of_class).collect();
        for &name in &names {
            let default = class.default_tokens().iter().find(|(key, _)| *key == name);
            // A null takes the class's default away.
            let token = match self.settings.get(name) {
                Some(value) => special_token(value),
                None => default.map(|&(_, content)| AddedToken::from(content, true)),
            };
            named.extend(token.map(|token| (name.to_owned(), token)));
        }
        let is_own_name = |key: &str| key.ends_with("_token") && !names.contains(&key);
        let own = self.settings.iter().filter(|(key, _)| is_own_name(key));
        let tables = EXTRA_KEYS.iter().chain(&["model_specific_special_tokens"]);
        let extra = tables.filter_map(|&key| self.settings.get(key)?.as_object()).flatten();
        named.extend(own.chain(extra).filter_map(|(name, value)| Some((name.clone(), special_token(value)?))));
        named
    }
}

fn fields(path: &Path) -> Result<Map<String, Value>> {
    Ok(Object::read_optional(path)?.into_fields())
}

fn special_token(value: &Value) -> Option<AddedToken> {
    token(value, true)
}

/// A token written as its text, or as an object with flags.
fn token(value: &Value, special: bool) -> Option<AddedToken> {
    let content = value.get("content").unwrap_or(value).as_str()?;
    let token = AddedToken::from(content, special).normalized(value["normalized"].as_bool().unwrap_or(!special));
    Some(
        token.lstrip(value["lstrip"] == true).rstrip(value["rstrip"] == true).single_word(value["single_word"] == true),
    )
}
