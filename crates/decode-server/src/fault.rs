//! Why a request is refused or has failed, and how each API writes that.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use decode_engine::Error;
use serde_json::{Value, json};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// A message may quote a value, which can be as long as the request.
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) status: StatusCode,
    /// A fixed word, which is safe to log.
    pub(crate) code: &'static str,
    pub(crate) message: String,
    /// The field that it is about, or a place within one.
    pub(crate) param: Option<String>,
    overflow: Option<Overflow>,
}

#[derive(Clone, Copy, Debug)]
struct Overflow {
    tokens: usize,
    context: usize,
}

impl Fault {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        let message = message.to_string().chars().take(MAX_MESSAGE_CHARS).collect();
        Self { status, code, message, param: None, overflow: None }
    }

    pub(crate) fn invalid(param: impl Into<String>, problem: impl Display) -> Self {
        Self::about(param.into(), "invalid_value", problem)
    }

    /// For what the API has and we lack.
    pub(crate) fn unsupported(param: impl Into<String>, problem: impl Display) -> Self {
        Self::about(param.into(), "unsupported_parameter", problem)
    }

    pub(crate) fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", message)
    }

    fn about(param: String, code: &'static str, problem: impl Display) -> Self {
        let fault = Self::new(StatusCode::BAD_REQUEST, code, format_args!("{param}: {problem}"));
        Self { param: Some(param), ..fault }
    }

    /// The same fault, where the client's name for our `key` is `field`.
    pub(crate) fn renamed(mut self, key: &str, field: &str) -> Self {
        if self.param.as_deref() == Some(key) {
            self.param = Some(field.into());
            if let Some(rest) = self.message.strip_prefix(key) {
                self.message = format!("{field}{rest}");
            }
        }
        self
    }

    pub(crate) fn for_openai(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": self.details(kind, &self.message)})
    }

    pub(crate) fn for_anthropic(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::NOT_FOUND => "not_found_error",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            StatusCode::SERVICE_UNAVAILABLE => "overloaded_error",
            status if status.is_server_error() => "api_error",
            _ => "invalid_request_error",
        };
        // Agents look for these words, and then shorten the chat.
        let overflow = self
            .overflow
            .map(|Overflow { tokens, context }| format!("prompt is too long: {tokens} tokens > {context} maximum"));
        json!({"type": "error", "error": self.details(kind, overflow.as_ref().unwrap_or(&self.message))})
    }

    fn details(&self, kind: &str, message: &str) -> Value {
        let mut details = json!({"type": kind, "code": self.code, "message": message, "param": self.param});
        if let Some(Overflow { tokens, context }) = self.overflow {
            details["prompt_tokens"] = tokens.into();
            details["context_length"] = context.into();
        }
        details
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let refusal = |code, message: &dyn Display| Self {
            param: error.key().map(String::from),
            ..Self::new(StatusCode::BAD_REQUEST, code, message)
        };
        match error {
            Error::PromptTooLong { tokens, context, is_exact, .. } => {
                // Clients know an overflow by the first words, as well as by the code.
                let message = format!(
                    "This model's maximum context length is {context} tokens, and the prompt has {}{tokens} tokens; \
                     shorten it",
                    if is_exact { "" } else { "at least " }
                );
                Self { overflow: Some(Overflow { tokens, context }), ..refusal("context_length_exceeded", &message) }
            }
            Error::Json { .. } => refusal("invalid_json", &error),
            Error::UnknownKey { .. } => refusal("unknown_parameter", &error),
            Error::Busy { .. } => Self::busy(error),
            Error::Stopped => Self::new(StatusCode::SERVICE_UNAVAILABLE, "server_error", error),
            Error::NoPrompt
            | Error::TooLarge { .. }
            | Error::ForcedWordsUnmet
            | Error::OutOfRoom { .. }
            | Error::Decode(decode_core::Error::NothingToPick | decode_core::Error::DeadEnd { .. }) => {
                refusal("invalid_value", &error)
            }
            Error::Decode(decode_core::Error::Other(ref cause)) if cause.is::<decode_grammar::Error>() => {
                refusal("invalid_value", &error)
            }
            _ if error.key().is_some() => refusal("invalid_value", &error),
            _ => Self::internal(error),
        }
    }
}

/// The guard writes the body, as it knows which API the client speaks.
impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        response.extensions_mut().insert(self);
        response
    }
}
