//! OpenAI's three APIs.

mod chat;
mod choices;
mod completions;
mod logprobs;
mod responses;
mod settings;

pub(crate) use self::chat::Chat;
pub(crate) use self::completions::Completions;
pub(crate) use self::responses::Responses;
