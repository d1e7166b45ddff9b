use std::fmt::Display;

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
    Conflict { key: &'static str, problem: String },
    #[error("there is no prompt; give prompt, prompt_ids or messages")]
    NoPrompt,
    #[error("no token can be picked: {} together rule out every one; loosen or remove one of them", keys.join(" and "))]
    NothingAllowed { keys: Vec<&'static str> },
    #[error("the model's logits are NaN; its weights are damaged, or overflow at this width")]
    NanLogits,
    #[error("constraint unmet: no sequence has all the forced words; raise max_new_tokens")]
    ForcedWordsUnmet,
    /// The request does not fit in memory even when it runs alone.
    #[error("{cause} (the settings are num_beams, num_return_sequences, max_new_tokens and --context)")]
    OutOfRoom { cause: decode_core::Error },

    /// A setting of [`LoadOptions`](crate::LoadOptions) does not go with the model or the backend. It is named as the
    /// command's flag.
    #[error("{option} {problem}")]
    BadOption { option: &'static str, problem: String },
    #[error("this build cannot run {what}; build it with `--features {feature}`")]
    NotBuilt { what: String, feature: &'static str },
    #[error("--draft-model: {0}")]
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
            Self::Conflict { key, .. } => Some(key),
            Self::NothingAllowed { keys } => keys.first().copied(),
            _ => None,
        }
    }

    pub(crate) fn bad_value(key: impl Into<String>, problem: impl Display) -> Self {
        // A message may quote the value, which can be as long as the request.
        const MAX_CHARS: usize = 1000;
        Self::BadValue { key: key.into(), problem: problem.to_string().chars().take(MAX_CHARS).collect() }
    }

    pub(crate) fn conflict(key: &'static str, problem: impl Into<String>) -> Self {
        Self::Conflict { key, problem: problem.into() }
    }
}

/// Lays another crate's error at the door of a request key.
pub(crate) trait Blame<T> {
    fn blame(self, key: &str) -> Result<T>;
}

impl<T, E: Display> Blame<T> for Result<T, E> {
    fn blame(self, key: &str) -> Result<T> {
        self.map_err(|error| Error::bad_value(key, error))
    }
}
