//! The files of a model's folder.

#![allow(missing_docs, reason = "a name's value says what it is")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::{Object, Result};

pub const CONFIG: &str = "config.json";
pub const ADAPTER_CONFIG: &str = "adapter_config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub const ADDED_TOKENS: &str = "added_tokens.json";
pub const TEMPLATE_FOLDER: &str = "additional_chat_templates";
pub const TEMPLATE_JINJA: &str = "chat_template.jinja";
pub const TEMPLATE_JSON: &str = "chat_template.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// The names of the weight files: the single one, or else the shards that the index lists.
pub fn weights(folder: &Path) -> Result<BTreeSet<String>> {
    if folder.join(WEIGHTS).is_file() || !folder.join(WEIGHTS_INDEX).is_file() {
        return Ok([WEIGHTS.to_owned()].into());
    }
    let index = Object::read(&folder.join(WEIGHTS_INDEX))?;
    let places: BTreeMap<String, String> = index.get("weight_map")?.ok_or_else(|| index.missing("weight_map"))?;
    let shards: BTreeSet<String> = places.into_values().collect();
    match shards.iter().find(|shard| !is_file_name(shard)) {
        Some(shard) => Err(index.malformed(format!("the shard `{shard}` is not a file beside it"))),
        None => Ok(shards),
    }
}

/// Whether `name`, joined to a folder, stays inside it on any system.
pub fn is_file_name(name: &str) -> bool {
    name.contains(|c| c != '.' && c != ' ') && !name.contains(|c: char| c.is_control() || "/\\:".contains(c))
}
