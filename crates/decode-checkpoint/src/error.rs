use std::ops::Range;
use std::path::PathBuf;

use decode_files::{IN_TRANSFORMERS, ON_LLAMA_CPP};

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in finding, reading or using a checkpoint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error(
        "the architecture `{name}` is not supported; run a GGUF file of it on {ON_LLAMA_CPP}, or run it {IN_TRANSFORMERS}"
    )]
    UnknownArchitecture { name: String },
    #[error("the weights have no tensor `{name}`; check that config.json belongs to them")]
    MissingTensor { name: String },
    #[error("the weights have a tensor `{name}` that config.json has no place for; check that they belong together")]
    UnexpectedTensor { name: String },
    #[error("tensor `{name}` has shape {actual:?} and config.json needs {expected:?}; check that they belong together")]
    WrongShape { name: String, expected: Vec<usize>, actual: Vec<usize> },
    #[error("the trained head in {} cannot be used: {problem}", path.display())]
    BadHead { path: PathBuf, problem: String },
    #[error("{} is a trained head and not a whole model; give it as the draft model of the one that it was made for", path.display())]
    HeadAsModel { path: PathBuf },
    #[error("rows {range:?} are not within a matrix of {rows} rows")]
    RowsOutOfRange { range: Range<usize>, rows: usize },
    #[error("the matrix is not quantised, so it has no blocks; read it with `read_rows`")]
    NotQuantized,
    #[error(transparent)]
    File(#[from] decode_files::Error),
    #[error(transparent)]
    Hub(decode_hub::Error),
    #[error(transparent)]
    Text(decode_text::Error),
}

impl Error {
    /// Whether the files may be sound, and hold a model that is not implemented here. Another backend may run it.
    pub fn is_unsupported(&self) -> bool {
        use decode_files::Error::{NeedsLlamaCpp, Unsupported};
        matches!(self, Self::UnknownArchitecture { .. } | Self::File(Unsupported { .. } | NeedsLlamaCpp { .. }))
    }
}

impl decode_files::FileError for Error {}

// Each cause has one variant, whichever crate met it.
impl From<decode_hub::Error> for Error {
    fn from(error: decode_hub::Error) -> Self {
        use decode_hub::Error::{File, Refused};
        match error {
            File(error) => Self::File(error),
            Refused(cause) => cause.downcast().map_or_else(|other| Self::Hub(Refused(other)), |own| *own),
            other => Self::Hub(other),
        }
    }
}

impl From<decode_text::Error> for Error {
    fn from(error: decode_text::Error) -> Self {
        match error {
            decode_text::Error::File(error) => Self::File(error),
            other => Self::Text(other),
        }
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
