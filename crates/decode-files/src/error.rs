use std::io;
use std::path::{Path, PathBuf};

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
}

impl Error {
    /// For `map_err`: names the file that a call failed on.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// The file holds something that its format does not allow.
    pub fn malformed(path: &Path, problem: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), problem: problem.to_string() }
    }
}
