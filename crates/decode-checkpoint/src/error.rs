use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

const ON_LLAMA_CPP: &str = "the backend llama-cpp (the crate decode-llama-cpp)";
const IN_TRANSFORMERS: &str = "in Python with `decode_llm.transformers`";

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
    #[error(
        "the model uses {feature}, which is not supported; run a GGUF file of it on {ON_LLAMA_CPP}, or run it \
         {IN_TRANSFORMERS}"
    )]
    Unsupported { feature: String },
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
    #[error("the GGUF file uses {feature}, which is not supported; run it on {ON_LLAMA_CPP}")]
    NeedsLlamaCpp { feature: String },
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
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| decode_files::Error::io(path)(cause).into()
    }

    pub(crate) fn malformed(path: &Path, problem: impl ToString) -> Self {
        decode_files::Error::malformed(path, problem).into()
    }

    pub(crate) fn needs_llama_cpp(feature: impl Into<String>) -> Self {
        Self::NeedsLlamaCpp { feature: feature.into() }
    }

    pub(crate) fn unsupported(feature: impl Into<String>) -> Self {
        Self::Unsupported { feature: feature.into() }
    }
}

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
            decode_text::Error::Unsupported { feature } => Self::Unsupported { feature },
            decode_text::Error::NeedsLlamaCpp { feature } => Self::NeedsLlamaCpp { feature },
            other => Self::Text(other),
        }
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
