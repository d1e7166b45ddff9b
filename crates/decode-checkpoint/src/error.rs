use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Feature;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in finding, reading or using a checkpoint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("the path {path} does not exist; give a model's folder, a GGUF file, or an id of the form owner/name")]
    NoSuchPath { path: PathBuf },
    #[error("{path} is a file, and not GGUF; give the folder that holds config.json, tokenizer.json and the weights")]
    NotAFolder { path: PathBuf },
    #[error("{model} has no {file}; a model needs config.json, tokenizer.json and weights in safetensors format")]
    MissingFile { model: String, file: String },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path} is malformed: {problem}; fix the file or download it again")]
    Malformed { path: PathBuf, problem: String },
    #[error("{path} is cut off: it has {actual} bytes and needs {expected}; delete it and download it again")]
    Truncated { path: PathBuf, expected: u64, actual: u64 },
    #[error("the architecture `{name}` is not supported; use a model of type llama, mistral, qwen2, qwen3 or gpt2")]
    UnknownArchitecture { name: String },
    #[error("the model uses {feature}, which is not supported; use a model without it")]
    Unsupported { feature: String },
    #[error("the weights have no tensor `{name}`; check that config.json belongs to them")]
    MissingTensor { name: String },
    #[error("the weights have a tensor `{name}` that config.json has no place for; check that they belong together")]
    UnexpectedTensor { name: String },
    #[error("tensor `{name}` has shape {actual:?} and config.json needs {expected:?}; check that they belong together")]
    WrongShape { name: String, expected: Vec<usize>, actual: Vec<usize> },
    #[error("rows {range:?} are not within a matrix of {rows} rows")]
    RowsOutOfRange { range: Range<usize>, rows: usize },
    #[error("the text cannot be tokenized: {cause}")]
    Tokenize { cause: String },
    #[error("the model has no chat template; give it a plain prompt, or use an instruction-tuned model")]
    NoChatTemplate,
    #[error("the model's chat template cannot be used: {cause}; change the messages or give a plain prompt")]
    ChatTemplate { cause: String },
    #[error("there is no folder {model}, the cache in {cache} holds no whole model of that id, and {why}")]
    NotCached { model: String, cache: PathBuf, why: &'static str },
    #[error("{name} is `{value}` and must be {expected}")]
    BadSetting { name: &'static str, value: String, expected: &'static str },
    #[error("there is no home folder to keep models in; set HF_HOME")]
    NoCacheFolder,
    #[error(
        "there is no folder {model}, and the hub has no such model at revision {revision}; check the spelling, \
         or set HF_TOKEN if the model is private"
    )]
    NotFound { model: String, revision: String },
    #[error(
        "the hub refused {model} (HTTP {status}): it is gated, private or not there; check the spelling, accept \
         the model's terms on its page, and set HF_TOKEN to a valid token of that account"
    )]
    AccessDenied { model: String, status: u16 },
    #[error("cannot download {url}: {cause}; check the network and HF_ENDPOINT and try again, or give a local folder")]
    Download { url: String, cause: String },
    #[error("`{place}` {problem}")]
    BadChat { place: String, problem: String },
    #[error("{model} has no GGUF file of the quantisation `{wanted}`; it has {}", listed(available))]
    NoSuchQuantization { model: String, wanted: String, available: Vec<String> },
    #[error(
        "{model} has several GGUF files for `{wanted}`; give one of their names after the colon: {}",
        listed(files)
    )]
    AmbiguousQuantization { model: String, wanted: String, files: Vec<String> },
    #[error("{model} holds GGUF files; name one as {model}:QUANT, where QUANT is one of {}", listed(available))]
    QuantizationNeeded { model: String, available: Vec<String> },
    #[error(
        "the GGUF file uses {feature}, which is not supported; run it on llama.cpp, with `--backend llama-cpp` or \
         decode-llama-cpp"
    )]
    NeedsLlamaCpp { feature: String },
    #[error("the model is split into {count} files, and {path} is missing; put all of them in one folder")]
    MissingPart { path: PathBuf, count: usize },
    #[error("the model uses {feature}, which this runner does not know; update the runner, or use another")]
    UnknownFeature { feature: Feature },
    #[error("the matrix is not quantised, so it has no blocks; read it with `read_rows`")]
    NotQuantized,
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn malformed(path: &Path, problem: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn needs_llama_cpp(feature: impl Into<String>) -> Self {
        Self::NeedsLlamaCpp { feature: feature.into() }
    }

    pub(crate) fn unsupported(feature: impl Into<String>) -> Self {
        Self::Unsupported { feature: feature.into() }
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
