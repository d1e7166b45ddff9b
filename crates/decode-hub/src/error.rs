use std::path::PathBuf;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model cannot be found or downloaded.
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
    #[error(
        "the hub refused the token in {origin}, which may have expired, and without it {model} is gated, private or not \
         there; replace the token, or log in again with `hf auth login`"
    )]
    BadToken { model: String, origin: String },
    #[error("cannot download {url}: {cause}; check the network and HF_ENDPOINT and try again, or give a local folder")]
    Download { url: String, cause: String },
    #[error("{model} has no GGUF file of the quantisation `{wanted}`; it has {}", listed(available))]
    NoSuchQuantization { model: String, wanted: String, available: Vec<String> },
    #[error(
        "{model} has several GGUF files for `{wanted}`; give one of their names after the colon: {}",
        listed(files)
    )]
    AmbiguousQuantization { model: String, wanted: String, files: Vec<String> },
    #[error("{model} holds GGUF files; name one as {model}:QUANT, where QUANT is one of {}", listed(available))]
    QuantizationNeeded { model: String, available: Vec<String> },
    /// What the check of [`Hub::fetch_if`](crate::Hub::fetch_if) returned.
    #[error(transparent)]
    Refused(Refusal),
    #[error(transparent)]
    File(#[from] decode_files::Error),
}

/// A caller's reason not to fetch a model's weights.
pub type Refusal = Box<dyn std::error::Error + Send + Sync>;

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

impl decode_files::FileError for Error {}
