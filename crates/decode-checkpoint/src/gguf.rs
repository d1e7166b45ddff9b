//! llama.cpp's format, which holds a model's sizes, tokenizer and weights in one file.

use std::path::{Path, PathBuf};

use decode_core::TokenId;
use decode_files::gguf::{Header, Parts, TensorEntry};
use decode_files::{FileError, Object};
use decode_text::GgufTokenizer;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::checkpoint::Layers;
use crate::config::Config;
use crate::families::{self, Family};
use crate::weights::Tensors;
use crate::{Error, Metadata, Result, heads};

/// The headers of a file, or of all the parts of a split one.
pub(crate) struct GgufFile {
    pub(crate) keys: Object,
    parts: Vec<(PathBuf, Vec<TensorEntry>)>,
    path: PathBuf,
}

impl GgufFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (found, Header { keys, tensors }) = Parts::find(path)?;
        let mut parts = vec![(found.path(0), tensors)];
        for index in 1..found.count {
            parts.push((found.path(index), found.header(index)?.tensors));
        }
        Ok(Self { keys, parts, path: path.to_owned() })
    }

    pub(crate) fn tensor_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.parts.iter().flat_map(|(_, entries)| entries).map(|entry| entry.name.as_str())
    }

    pub(crate) fn discard(&mut self, is_unused: impl Fn(&str) -> bool) {
        self.parts.iter_mut().for_each(|(_, entries)| entries.retain(|entry| !is_unused(&entry.name)));
    }

    pub(crate) fn tensors(&self) -> Result<Tensors> {
        let mut tensors = Tensors::for_gguf(&self.path);
        for (path, entries) in &self.parts {
            tensors.add_part(path, entries)?;
        }
        let (held, is_split) = (tensors.len(), self.parts.len() > 1);
        if let Some(count) = self.keys.get::<usize>("split.tensors.count")?.filter(|&n| is_split && n != held) {
            return Err(self.keys.malformed(format!("its parts hold {held} tensors and should hold {count}")).into());
        }
        Ok(tensors)
    }

    /// For a head, whose tokenizer is not read.
    pub(crate) fn vocab_size(&self) -> Result<usize> {
        Ok(self.keys.require::<Vec<IgnoredAny>>("tokenizer.ggml.tokens")?.len())
    }
}

pub(crate) fn read(path: &Path, wants_head: bool) -> Result<(Layers, Metadata)> {
    let mut file = GgufFile::open(path)?;
    if heads::is_gguf_head(&file) {
        return Err(Error::HeadAsModel { path: path.to_owned() });
    }
    let (family, mut tensors) = (family(&file.keys)?, file.tensors()?);
    let tokens = GgufTokenizer::read(&mut file.keys)?;
    let config = Config::from_gguf(family, &file.keys, &mut tensors, tokens.vocab_size)?;
    let mut layers = Layers::read(path, family, &config, tensors, wants_head).map_err(|error| match error {
        // llama.cpp may know another layout of the same family.
        Error::MissingTensor { name } => Error::needs_llama_cpp(format!("a layout with no tensor `{name}`")),
        Error::UnexpectedTensor { name } => Error::needs_llama_cpp(format!("the extra tensor `{name}`")),
        other => other,
    })?;
    layers.model.suppressed_tokens = suppressed_tokens(&file.keys, tokens.vocab_size)?;
    Ok((layers, metadata(&file.keys, tokens)))
}

pub(crate) fn family(keys: &Object) -> Result<&'static Family> {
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
