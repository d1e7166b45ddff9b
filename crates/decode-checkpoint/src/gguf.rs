//! llama.cpp's format, which holds a model's sizes, tokenizer and weights in one file.

use std::path::Path;

use decode_core::TokenId;
use decode_files::Object;
use decode_files::gguf::{Header, Parts};
use decode_text::GgufTokenizer;
use serde_json::{Map, Value};

use crate::config::Config;
use crate::families::{self, Family};
use crate::weights::Tensors;
use crate::{Architecture, Error, Metadata, Result};

pub(crate) fn read(path: &Path) -> Result<(Architecture, Metadata)> {
    let (parts, Header { mut keys, tensors: first_entries }) = Parts::find(path)?;
    let family = family(&keys)?;

    let mut tensors = Tensors::for_gguf(path);
    tensors.add_part(&parts.path(0), first_entries)?;
    for index in 1..parts.count {
        tensors.add_part(&parts.path(index), parts.header(index)?.tensors)?;
    }
    if let Some(count) = keys.get::<usize>("split.tensors.count")?.filter(|&n| parts.count > 1 && n != tensors.len()) {
        return Err(keys.malformed(format!("its parts hold {} tensors and should hold {count}", tensors.len())).into());
    }

    let tokens = GgufTokenizer::read(&mut keys)?;
    let config = Config::from_gguf(family, &keys, &mut tensors, tokens.vocab_size)?;
    let mut architecture = family.place(&config, tensors)?;
    architecture.suppressed_tokens = suppressed_tokens(&keys, tokens.vocab_size)?;
    Ok((architecture, metadata(&keys, tokens)))
}

fn family(keys: &Object) -> Result<&'static Family> {
    if let Some(kind) = keys.get::<String>("general.type")?.filter(|kind| kind != "model") {
        return Err(keys.malformed(format!("it is a GGUF file of type `{kind}`, and not a whole model")).into());
    }
    if keys.value("prism.hadamard.version").is_some() {
        return Err(Error::needs_llama_cpp("weights with a Hadamard transform (`prism.hadamard.version`)"));
    }
    let name: String = keys.require("general.architecture")?;
    let family = families::ALL.iter().find(|family| family.gguf_architectures.contains(&name.as_str()));
    family.ok_or_else(|| Error::needs_llama_cpp(format!("the architecture `{name}`")))
}

/// Reads no tensor and no size, so the model can be of any architecture.
pub(crate) fn read_metadata(path: &Path) -> Result<Metadata> {
    let (_, Header { mut keys, .. }) = Parts::find(path)?;
    let tokens = GgufTokenizer::read(&mut keys)?;
    Ok(metadata(&keys, tokens))
}

fn metadata(keys: &Object, tokens: GgufTokenizer) -> Metadata {
    Metadata::new(tokens.tokenizer, tokens.end_tokens, generation_config(keys))
}

fn suppressed_tokens(keys: &Object, vocab_size: usize) -> Result<Vec<TokenId>> {
    let listed: Vec<i64> = keys.get("tokenizer.ggml.suppress_tokens")?.unwrap_or_default();
    let mut tokens: Vec<TokenId> = listed.into_iter().filter_map(|id| id.try_into().ok()).collect();
    tokens.retain(|&token| (token as usize) < vocab_size);
    tokens.sort_unstable();
    tokens.dedup();
    Ok(tokens)
}

/// The [generation config](Metadata::generation_config) that a GGUF file's keys give, for a file that another library
/// has read. Keys outside `general.sampling` are passed over.
pub fn gguf_generation_config(keys: Map<String, Value>) -> Map<String, Value> {
    generation_config(&Object::new(Path::new(""), keys))
}

/// The `general.sampling` keys, under the names that they had in the `generation_config.json` that they came from.
fn generation_config(keys: &Object) -> Map<String, Value> {
    let mut config = Map::new();
    for (name, value) in keys.starting_with("general.sampling.") {
        let name = match name {
            "temp" => "temperature",
            "penalty_repeat" => "repetition_penalty",
            other => other,
        };
        config.insert(name.into(), as_written(value));
    }
    // llama.cpp has no such switch, and samples unless the temperature is 0.
    if ["temperature", "top_k", "top_p", "min_p"].iter().any(|&name| config.contains_key(name)) {
        let temperature = config.get("temperature").and_then(Value::as_f64);
        config.insert("do_sample".into(), temperature.is_none_or(|temperature| temperature > 0.0).into());
    }
    config
}

/// A number stored in single precision, as its shortest decimal: 0.6, and not 0.6000000238.
fn as_written(value: &Value) -> Value {
    let single = value.as_f64().filter(|_| value.is_f64()).map(|number| number as f32);
    single.and_then(|number| number.to_string().parse::<f64>().ok()).map_or_else(|| value.clone(), Value::from)
}
