use std::io;
use std::path::PathBuf;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong with a cache or its file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("{name} is {value}; it must be from {min} to {max}")]
    OutOfRange { name: &'static str, value: usize, min: usize, max: usize },
    #[error("a request of {tokens} tokens is too long to draft for; the limit is {limit}")]
    RequestTooLong { tokens: usize, limit: usize },
    #[error("this is not an n-gram cache file; choose another path")]
    NotACache,
    #[error("the cache has format version {version} and this release reads up to {supported}; upgrade to use it")]
    NewerFormat { version: u32, supported: u32 },
    #[error(
        "the cache was made for another vocabulary (fingerprint {found:016x}, not {expected:016x}); \
         keep one file per tokenizer"
    )]
    OtherVocabulary { found: u64, expected: u64 },
    #[error("the cache is damaged: {cause}; delete it to start afresh")]
    Damaged { cause: &'static str },
    #[error(transparent)]
    Io(#[from] io::Error),
    /// One of the other errors, met on the file at `path`.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
}

impl Error {
    /// Whether a file or its folder does not exist.
    pub fn is_not_found(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() == io::ErrorKind::NotFound,
            Self::File { cause, .. } => cause.is_not_found(),
            _ => false,
        }
    }

    /// Whether [`try_update`](crate::DraftCache::try_update) found the file locked by another process.
    pub fn is_locked(&self) -> bool {
        let Self::File { cause, .. } = self else { return false };
        matches!(&**cause, Self::Io(error) if error.kind() == io::ErrorKind::WouldBlock)
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

pub(crate) fn check_range(name: &'static str, value: usize, min: usize, max: usize) -> Result<()> {
    if (min..=max).contains(&value) { Ok(()) } else { Err(Error::OutOfRange { name, value, min, max }) }
}
