use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use crate::MAX_SOURCE_BYTES;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most characters to pass on from each end of a line of llguidance's message, which can quote the whole source.
const LINE_END: usize = 80;

/// Why a grammar cannot be compiled or followed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("grammars cannot use this vocabulary: {cause}")]
    Vocabulary { cause: String },
    #[error("the {kind} has {bytes} bytes and the limit is {MAX_SOURCE_BYTES}; shorten it")]
    TooLarge { kind: &'static str, bytes: usize },
    #[error("{}, or set `lenient_schema` to drop it", self.cause())]
    UnsupportedKeyword { keyword: String, path: String },
    #[error("in `@{name}`, {cause}")]
    NamedSchema { name: String, cause: String },
    #[error("the {kind} is invalid or unsupported: {cause}")]
    Invalid { kind: &'static str, cause: String },
    #[error("the grammar could not be followed further, and may be too complex or ambiguous: {cause}")]
    Parser { cause: String },
}

impl Error {
    /// The message without advice on lenience, which a schema inside a Lark grammar cannot follow.
    pub(crate) fn cause(&self) -> String {
        match self {
            Self::UnsupportedKeyword { keyword, path } => format!(
                "the JSON Schema has the unknown or unsupported keyword `{keyword}` at {path}; correct or remove it"
            ),
            _ => self.to_string(),
        }
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Calls into llguidance, which reports some bad input by panicking, and gives any failure as a short message.
pub(crate) fn guarded<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let message = match llguidance::panic_utils::catch_unwind(AssertUnwindSafe(|| Ok(call()))) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => format!("{error:#}"),
        Err(panic) => panic.to_string(),
    };
    let message = message.split("<backtrace>").next().unwrap_or_default().trim();
    Err(message.lines().map(shorten).collect::<Vec<_>>().join("\n"))
}

pub(crate) fn shorten(line: &str) -> String {
    match (line.char_indices().nth(LINE_END), line.char_indices().nth_back(LINE_END)) {
        (Some((head, _)), Some((tail, _))) if head < tail => format!("{}...{}", &line[..head], &line[tail..]),
        _ => line.to_owned(),
    }
}
