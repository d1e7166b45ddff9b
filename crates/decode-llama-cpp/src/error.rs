use std::io;
use std::path::PathBuf;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in loading or running a GGUF model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("cannot read {path}: {cause}; give the path of a GGUF file")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path} is not a GGUF file; convert the model with llama.cpp's tools, or download it as GGUF")]
    NotGguf { path: PathBuf },
    #[error("{path} is cut off: it has {actual} bytes and needs {expected}; download it again")]
    Truncated { path: PathBuf, expected: u64, actual: u64 },
    #[error("{path} is cut off or damaged: {problem}; download or convert it again")]
    Malformed { path: PathBuf, problem: String },
    #[error("llama.cpp cannot load {path}: {cause}")]
    Load { path: PathBuf, cause: String },
    #[error("{what} cannot generate text; use a causal language model with its weights and vocabulary")]
    NotGenerative { what: &'static str },
    #[error("{name} is {value}, and llama.cpp takes {min} to {max} here")]
    OutOfRange { name: &'static str, value: i128, min: usize, max: usize },
    #[error(
        "{layers} layers were to go to a GPU, and llama.cpp has none; ask for 0, or build with the feature `cuda` or \
         `vulkan`"
    )]
    NoGpu { layers: usize },
    #[error("llama.cpp has no cache of {cache_type}; use f32, f16 or q8_0")]
    CacheType { cache_type: decode_core::CacheType },
    #[error("llama.cpp cannot make a context of {tokens} tokens: {cause}; try a smaller one")]
    Context { tokens: u32, cause: String },
    #[error("llama.cpp failed to evaluate a batch: {cause}")]
    Evaluate { cause: String },
    #[error("the text cannot be tokenized: {cause}")]
    Tokenize { cause: String },
    #[error("the GGUF file has no chat template; give the model a plain prompt, or use an instruction-tuned one")]
    NoChatTemplate,
    #[error("the GGUF file's chat template cannot be used: {cause}; change the messages or give a plain prompt")]
    ChatTemplate { cause: String },
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Checks that a setting is from `min` to `max`, which is at most `i32::MAX`.
pub(crate) fn in_range(name: &'static str, value: impl TryInto<i128>, min: usize, max: usize) -> Result<u32> {
    match value.try_into().unwrap_or(i128::MAX) {
        value if (min as i128..=max as i128).contains(&value) => Ok(value as u32),
        value => Err(Error::OutOfRange { name, value, min, max }),
    }
}
