//! Which files make up a checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::json::Object;
use crate::{Error, Result};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const GENERATION_CONFIG: &str = "generation_config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const ADDED_TOKENS: &str = "added_tokens.json";
pub(crate) const TEMPLATE_FOLDER: &str = "additional_chat_templates";
pub(crate) const TEMPLATE_JINJA: &str = "chat_template.jinja";
pub(crate) const TEMPLATE_JSON: &str = "chat_template.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// The files that a model may do without.
pub(super) const OPTIONAL: [&str; 5] =
    [GENERATION_CONFIG, TOKENIZER_CONFIG, SPECIAL_TOKENS, TEMPLATE_JINJA, TEMPLATE_JSON];

/// Optional files that few models have. They are fetched with the others, and never worth a request of their own.
#[cfg(feature = "hub")]
pub(super) const RARE: [&str; 2] = [ADDED_TOKENS, "additional_chat_templates/tool_use.jinja"];

/// How much of a checkpoint is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Tokenizer,
    Everything,
}

/// The names of the weight files: the single one, or else the shards that the index lists.
pub(crate) fn weights(folder: &Path) -> Result<BTreeSet<String>> {
    if folder.join(WEIGHTS).is_file() || !folder.join(WEIGHTS_INDEX).is_file() {
        return Ok([WEIGHTS.to_owned()].into());
    }
    let index = Object::read(&folder.join(WEIGHTS_INDEX))?;
    let places: BTreeMap<String, String> = index.get("weight_map")?.ok_or_else(|| index.missing("weight_map"))?;
    let shards: BTreeSet<String> = places.into_values().collect();
    match shards.iter().find(|shard| !is_plain_name(shard)) {
        Some(shard) => Err(index.malformed(format!("the shard `{shard}` is not a file beside it"))),
        None => Ok(shards),
    }
}

/// Checks that `folder` has every file that `part` cannot do without.
pub(super) fn check(folder: &Path, part: Part) -> Result<()> {
    let require = |file: &str| match folder.join(file).is_file() {
        true => Ok(()),
        false => Err(Error::MissingFile { model: folder.display().to_string(), file: file.into() }),
    };
    if part == Part::Everything {
        require(CONFIG)?;
        weights(folder)?.iter().try_for_each(|file| require(file))?;
    }
    require(TOKENIZER)
}

/// Whether `name` is safe as a relative path and as the end of a URL.
pub(super) fn is_plain_path(name: &str) -> bool {
    name.split('/').all(is_plain_name)
}

/// Whether `name` is safe as one part of a path and of a URL.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.bytes().any(|byte| byte != b'.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
