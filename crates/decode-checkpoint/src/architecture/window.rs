//! Which tokens a layer attends to. Only attention to all earlier tokens is run.

use decode_files::Object;

use super::Family;
use crate::{Error, Result};

pub(super) const FULL: &str = "full_attention";
const SLIDING: &str = "sliding_attention";

/// What transformers takes for Mistral and Qwen if the config has no such key. A null means no window.
const DEFAULT_WINDOW: usize = 4096;
/// How many of Qwen's first layers have no window, if the config does not say.
const DEFAULT_FULL_LAYERS: usize = 28;

/// Refuses a model in which some token of a sequence of `context` would see more or fewer than those before it.
pub(super) fn check(json: &Object, family: Family, layers: usize, context: usize) -> Result<()> {
    if !json.flag("is_causal", true)? {
        return Err(Error::unsupported("attention to later tokens (`is_causal` is false)"));
    }
    let is_qwen = matches!(family, Family::Qwen2 | Family::Qwen3);
    let window = match json.has("sliding_window") {
        true => json.get::<usize>("sliding_window")?,
        false => (is_qwen || family == Family::Mistral).then_some(DEFAULT_WINDOW),
    };
    // Qwen's configs name a window even when it is switched off. Mistral has no switch.
    let switched_on = family == Family::Mistral || json.flag("use_sliding_window", !is_qwen)?;
    let window = window.filter(|_| switched_on);

    let slides = match json.get::<Vec<String>>("layer_types")? {
        Some(kinds) => {
            if let Some(kind) = kinds.iter().find(|kind| ![FULL, SLIDING].contains(&kind.as_str())) {
                return Err(Error::unsupported(format!("layers of type `{kind}`")));
            }
            kinds.iter().any(|kind| kind == SLIDING)
        }
        None => {
            if json.get::<usize>("attention_chunk_size")?.is_some_and(|chunk| chunk < context) {
                return Err(Error::unsupported("chunked attention (`attention_chunk_size`)"));
            }
            let full_layers = if is_qwen { json.get("max_window_layers")?.unwrap_or(DEFAULT_FULL_LAYERS) } else { 0 };
            window.is_some() && full_layers < layers
        }
    };
    if slides && window.is_none_or(|window| window < context) {
        return Err(Error::unsupported("sliding window attention (`sliding_window`)"));
    }
    Ok(())
}
