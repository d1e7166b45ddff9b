use std::panic::{AssertUnwindSafe, catch_unwind};

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in reading a tokenizer, or in using one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("the text cannot be tokenized: {cause}")]
    Tokenize { cause: String },
    #[error(
        "`{name}` does not mark a gap here; give the text after it as `suffix`, or set `split_special_tokens` to keep \
         it as text"
    )]
    NamedGap { name: String },
    #[error("the model has no chat template; give it a plain prompt, or use an instruction-tuned model")]
    NoChatTemplate,
    #[error("the model's chat template cannot be used: {cause}; change the messages or give a plain prompt")]
    ChatTemplate { cause: String },
    #[error("`{place}` {problem}")]
    BadChat { place: String, problem: String },
    #[error(transparent)]
    File(#[from] decode_files::Error),
}

impl decode_files::FileError for Error {}

/// Runs another library on a model's files, which can make it panic. The error is the panic's message.
pub(crate) fn without_panic<T>(run: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        message.unwrap_or("a library gave up on it").to_owned()
    })
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
