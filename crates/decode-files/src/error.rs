use std::io;
use std::path::{Path, PathBuf};

/// Where a model that this project cannot run may still run.
pub const ON_LLAMA_CPP: &str = "the backend llama-cpp (the crate decode-llama-cpp)";
/// The same, for one that has no GGUF file.
pub const IN_TRANSFORMERS: &str = "in Python with `decode_llm.transformers`";

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path} is malformed: {problem}; fix the file or download it again")]
    Malformed { path: PathBuf, problem: String },
    #[error("{path} is cut off: it has {actual} bytes and needs {expected}; delete it and download it again")]
    Truncated { path: PathBuf, expected: u64, actual: u64 },
    #[error("{path} is {format}, which is not supported; convert the model again")]
    UnknownFormat { path: PathBuf, format: String },
    #[error("the model is split into {count} files, and {path} is missing; put all of them in one folder")]
    MissingPart { path: PathBuf, count: usize },
    #[error(
        "the model uses {feature}, which is not supported; run a GGUF file of it on {ON_LLAMA_CPP}, or run it \
         {IN_TRANSFORMERS}"
    )]
    Unsupported { feature: String },
    #[error("the GGUF file uses {feature}, which is not supported; run it on {ON_LLAMA_CPP}")]
    NeedsLlamaCpp { feature: String },
}

/// Makes an [`Error`], or any error that wraps one.
pub trait FileError: From<Error> {
    /// For `map_err`: names the file that a call failed on.
    fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Error::Io { path: path.to_owned(), cause }.into()
    }

    /// The file holds something that its format does not allow.
    fn malformed(path: &Path, problem: impl ToString) -> Self {
        Error::Malformed { path: path.to_owned(), problem: problem.to_string() }.into()
    }

    /// A sound file uses something that is not implemented.
    fn unsupported(feature: impl Into<String>) -> Self {
        Error::Unsupported { feature: feature.into() }.into()
    }

    /// The same in a GGUF file, which llama.cpp may run as it is.
    fn needs_llama_cpp(feature: impl Into<String>) -> Self {
        Error::NeedsLlamaCpp { feature: feature.into() }.into()
    }
}

impl FileError for Error {}
