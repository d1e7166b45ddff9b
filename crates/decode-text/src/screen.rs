//! Refuses the settings of a `tokenizer.json` on which the `tokenizers` crate would panic, or ask for gigabytes.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use decode_files::FileError;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    normalizer: Value,
    model: Model,
}

#[derive(Deserialize)]
struct Model {
    continuing_subword_prefix: Option<String>,
}

pub(crate) fn check(json: &str, path: &Path) -> Result<()> {
    let file: File = serde_json::from_str(json).map_err(|error| Error::malformed(path, error))?;
    // Such a token's text also depends on the one before it.
    if file.model.continuing_subword_prefix.is_some_and(|prefix| !prefix.is_empty()) {
        return Err(Error::unsupported("a tokenizer with a `continuing_subword_prefix`"));
    }
    if !is_sound(&file.normalizer) {
        return Err(Error::malformed(path, "the map of its `Precompiled` normalizer is damaged"));
    }
    Ok(())
}

fn is_sound(normalizer: &Value) -> bool {
    let map = normalizer.get("precompiled_charsmap");
    if map.is_some() || normalizer["type"] == "Precompiled" {
        return map.and_then(|map| STANDARD.decode(map.as_str()?).ok()).is_some_and(|map| is_sound_map(&map));
    }
    normalizer["normalizers"].as_array().into_iter().flatten().all(is_sound)
}

/// A map is the size of a trie, the trie, and the texts that its leaves point into.
fn is_sound_map(map: &[u8]) -> bool {
    /// The trie is made of blocks of 256 units of 4 bytes, so that a step by any byte stays within a block.
    const BLOCK_BYTES: usize = 1 << 10;
    let Some((size, rest)) = map.split_first_chunk() else { return false };
    let size = u32::from_le_bytes(*size) as usize;
    size > 0 && size.is_multiple_of(BLOCK_BYTES) && rest.get(size..).is_some_and(|texts| str::from_utf8(texts).is_ok())
}
