use std::fmt::Display;

use decode_core::Error::{TooManyRows, TooManyTips};

use crate::{Key, LoadOption};

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model cannot be loaded, or a request cannot be answered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The text is not one JSON object, or is past a limit.
    #[error("{problem}")]
    Json { problem: String },
    #[error("unknown key {key:?}{}", hint.as_ref().map(|hint| format!("; did you mean {hint:?}?")).unwrap_or_default())]
    UnknownKey { key: String, hint: Option<String> },
    /// A key has the wrong type, or a value that cannot be used. `key` may be a path, such as `chain[2]`.
    #[error("{key}: {problem}")]
    BadValue { key: String, problem: String },
    /// A key does not go with the request's other keys.
    #[error("{key} {problem}")]
    Conflict { key: Key, problem: String },
    #[error("there is no prompt; give prompt, prompt_ids or messages")]
    NoPrompt,
    /// The text of `key` has more `tokens` than the `context` holds. A text that is far too long is not counted to its
    /// end, and `is_exact` is then false. `can_raise` says that a larger `context` option would lift the limit.
    #[error("{}", self.naming(LoadOption::name))]
    PromptTooLong { key: Key, tokens: usize, context: usize, is_exact: bool, can_raise: bool },
    /// A key asks for guesses from a draft model, and none is loaded.
    #[error("{}", self.naming(LoadOption::name))]
    NoDraftModel { key: Key },
    /// A request asks for guesses from a trained head, and the model has none.
    #[error("{}", self.naming(LoadOption::name))]
    NoHead,
    /// The request may need more memory than [all requests together](crate::Engine::request_memory) are given.
    #[error(
        "the request may need {} MiB of memory, and the limit is {} MiB; lower max_new_tokens, top_logprobs or the \
         number of sequences, or shorten the request", bytes.div_ceil(1 << 20), limit >> 20
    )]
    TooLarge { bytes: usize, limit: usize },

    #[error("no token can be picked: {} together rule out every one; loosen or remove one of them", keys.join(" and "))]
    NothingAllowed { keys: Vec<&'static str> },
    #[error("the model's logits are NaN; its weights are damaged, or overflow at this width")]
    NanLogits,
    #[error(
        "constraint unmet: no sequence has all the forced words; raise max_new_tokens, or check that stop cuts none"
    )]
    ForcedWordsUnmet,
    /// The request does not fit the model even when it runs alone.
    #[error("{}", self.naming(LoadOption::name))]
    OutOfRoom { cause: decode_core::Error },
    /// A processor, the model or our own code panicked. The engine goes on.
    #[error("the request ended in a panic: {message}")]
    Panicked { message: String },

    /// The queue of a [`Handle`](crate::Handle) is full, by the number of its requests or by their size.
    #[error("the engine is busy, with {waiting} requests waiting; try again later")]
    Busy { waiting: usize },
    #[error("the engine has been shut down")]
    Stopped,
    #[error("cannot start the engine's thread: {cause}")]
    Thread { cause: std::io::Error },

    /// A setting of [`LoadOptions`](crate::LoadOptions) does not go with the model or the backend.
    #[error("{}", self.naming(LoadOption::name))]
    BadOption { option: LoadOption, problem: String },
    #[error("this build cannot run {what}; build it with `--features {feature}`")]
    NotBuilt { what: String, feature: &'static str },
    /// The draft model cannot be loaded or used.
    #[error("{}", self.naming(LoadOption::name))]
    DraftModel(Box<Error>),
    #[error(transparent)]
    Checkpoint(#[from] decode_checkpoint::Error),
    /// An error of a runner or a strategy. One from another crate than core is its [`Other`](decode_core::Error::Other).
    #[error(transparent)]
    Decode(#[from] decode_core::Error),
}

impl Error {
    /// The request key that the error is about, if it is about one.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::UnknownKey { key, .. } | Self::BadValue { key, .. } => Some(key),
            Self::Conflict { key, .. } | Self::PromptTooLong { key, .. } | Self::NoDraftModel { key } => {
                Some(key.name())
            }
            Self::NoHead => Some(Key::Draft.name()),
            Self::NothingAllowed { keys } => keys.first().copied(),
            _ => None,
        }
    }

    /// The message for a command line, where the option `draft_model` is the flag `--draft-model`.
    pub fn with_flags(&self) -> String {
        self.naming(LoadOption::flag)
    }

    /// The message, with each option as `spell` writes it.
    fn naming(&self, spell: fn(LoadOption) -> &'static str) -> String {
        let (context_option, draft_model) = (spell(LoadOption::Context), spell(LoadOption::DraftModel));
        match self {
            Self::PromptTooLong { key, tokens, context, is_exact, can_raise } => {
                let at_least = if *is_exact { "" } else { "at least " };
                let or_raise = if *can_raise { format!(", or raise {context_option}") } else { String::new() };
                format!(
                    "{key}: {at_least}{tokens} tokens do not fit the context of {context} tokens; shorten \
                     the text{or_raise}"
                )
            }
            Self::NoDraftModel { key } => {
                format!("{key}: this needs a model to draft with; load one with {draft_model}")
            }
            Self::NoHead => {
                format!("{}: it is head, and no trained head is loaded; load one with {draft_model}", Key::Draft)
            }
            // A larger cache holds no more branches, and no more rows.
            Self::OutOfRoom { cause: cause @ (TooManyTips { .. } | TooManyRows { .. }) } => {
                format!("{cause} (the settings are num_beams, num_return_sequences and choices)")
            }
            Self::OutOfRoom { cause } => {
                format!(
                    "{cause} (the settings are num_beams, num_return_sequences, max_new_tokens and {context_option})"
                )
            }
            Self::BadOption { option, problem } => format!("{} {problem}", spell(*option)),
            Self::DraftModel(cause) => format!("{draft_model}: {}", cause.naming(spell)),
            other => other.to_string(),
        }
    }

    pub(crate) fn bad_value(key: impl Into<String>, problem: impl Display) -> Self {
        // A message may quote the value, which can be as long as the request.
        const MAX_CHARS: usize = 1000;
        Self::BadValue { key: key.into(), problem: problem.to_string().chars().take(MAX_CHARS).collect() }
    }

    pub(crate) fn conflict(key: Key, problem: impl Into<String>) -> Self {
        Self::Conflict { key, problem: problem.into() }
    }
}

/// Lays another crate's error at the door of a request key, or of a place within one.
pub(crate) trait Blame<T> {
    fn blame(self, key: impl Into<String>) -> Result<T>;
}

impl<T, E: Display> Blame<T> for Result<T, E> {
    fn blame(self, key: impl Into<String>) -> Result<T> {
        self.map_err(|error| Error::bad_value(key, error))
    }
}
