mod fit;
mod integers;
mod loss;
mod openai;
mod rendered;

use decode_core::Message;
use serde_json::{Map, Value, json};

pub use self::integers::{big_integer, keep_big_integers, round_big_integers};
pub use self::rendered::RenderedChat;
use crate::{Error, Result};

/// What rendering sets, or a template calls.
const RESERVED_NAMES: [&str; 10] = [
    "messages",
    "tools",
    "add_generation_prompt",
    "continue_final_message",
    "chat_template",
    "raise_exception",
    "strftime_now",
    "namespace",
    "dict",
    "range",
];

/// A conversation, with all else that a chat template is given. All of it is data: none is ever run as a template.
///
/// ```
/// use decode_text::{Chat, ChatTemplate};
/// use serde_json::json;
///
/// let chat = Chat::from_json(vec![json!({"role": "user", "content": [{"type": "text", "text": "Rain?"}]})])?
///     .tools(vec![json!({"name": "forecast"})]);
/// let template = ChatTemplate::new("{{ tools | tojson }} {{ messages[0].content }}");
/// assert_eq!(template.render(&chat)?, r#"[{"name": "forecast"}] Rain?"#);
/// # Ok::<(), decode_text::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Chat {
    /// Objects with no null value, whose `content` is a string.
    pub(crate) messages: Vec<Value>,
    pub(crate) tools: Option<Vec<Value>>,
    pub(crate) variables: Map<String, Value>,
    pub(crate) ending: Ending,
    split_special_tokens: bool,
    /// How many turns [`system`](Self::system) has put before the caller's own list, which errors count from.
    system_turns: usize,
}

/// How a chat's text ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// With the opening of the assistant's answer.
    Answer,
    /// Within the last turn.
    Continued,
    /// After the last turn.
    Closed,
}

impl Chat {
    /// A chat of plain turns.
    pub fn new(messages: &[Message]) -> Self {
        Self::of(messages.iter().map(|turn| json!({"role": turn.role(), "content": turn.content()})).collect())
    }

    /// A chat of messages as OpenAI's API writes them: `role`, `content`, `name`, `tool_calls` and `tool_call_id`, and
    /// also `reasoning_content` and `refusal`. Text parts are joined by newlines, a null counts as absent, and a call's
    /// `arguments` reach the template as an object. Anything else is an error that names its place.
    pub fn from_json(messages: Vec<Value>) -> Result<Self> {
        let checked = messages.into_iter().enumerate().map(|(index, message)| openai::message(index, message));
        Ok(Self::of(checked.collect::<Result<_>>()?))
    }

    pub(crate) fn of(messages: Vec<Value>) -> Self {
        Self {
            messages,
            tools: None,
            variables: Map::new(),
            ending: Ending::Answer,
            split_special_tokens: true,
            system_turns: 0,
        }
    }

    /// The messages, with any [`system`](Self::system) turn first.
    pub fn messages(&self) -> &[Value] {
        &self.messages
    }

    /// A copy without those of its [`messages`](Self::messages) whose indices are in `dropped`.
    #[must_use]
    pub fn without_messages(&self, dropped: std::ops::Range<usize>) -> Self {
        let mut chat = self.clone();
        chat.system_turns = (0..self.system_turns).filter(|index| !dropped.contains(index)).count();
        chat.messages =
            (0..).zip(chat.messages).filter(|(index, _)| !dropped.contains(index)).map(|kept| kept.1).collect();
        chat
    }

    /// Puts a system turn before the others.
    #[must_use]
    pub fn system(mut self, text: impl Into<String>) -> Self {
        self.messages.insert(0, json!({"role": "system", "content": text.into()}));
        self.system_turns += 1;
        self
    }

    /// The tools that the model may call, each a JSON object.
    #[must_use]
    pub fn tools(self, tools: Vec<Value>) -> Self {
        Self { tools: Some(tools), ..self }
    }

    /// More variables for the template, such as `enable_thinking`. Names that rendering itself sets are refused.
    pub fn template_kwargs(mut self, variables: Map<String, Value>) -> Result<Self> {
        if let Some(name) = variables.keys().find(|name| RESERVED_NAMES.contains(&name.as_str())) {
            return Err(bad(format!("chat_template_kwargs.{name}"), "is set by rendering itself; leave it out"));
        }
        self.variables.extend(variables);
        Ok(self)
    }

    /// Leaves the last turn open, so that the model goes on with it. By default a new assistant's turn is begun.
    #[must_use]
    pub fn continue_final_message(self, continue_final_message: bool) -> Self {
        Self { ending: if continue_final_message { Ending::Continued } else { Ending::Answer }, ..self }
    }

    /// Whether a new assistant's turn is begun after the last turn, which is closed either way. It is by default.
    #[must_use]
    pub fn add_generation_prompt(self, add_generation_prompt: bool) -> Self {
        Self { ending: if add_generation_prompt { Ending::Answer } else { Ending::Closed }, ..self }
    }

    /// Whether a [marker](crate::Markers)'s name stays text in messages, tools and variables, while those that the
    /// template writes are tokens. It does by default. With false, as in transformers, a message can forge other turns.
    #[must_use]
    pub fn split_special_tokens(self, split_special_tokens: bool) -> Self {
        Self { split_special_tokens, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.messages.is_empty() {
            return Err(Error::ChatTemplate { cause: "the chat has no messages".into() });
        }
        match self.tools.iter().flatten().position(|tool| !tool.is_object()) {
            Some(index) => Err(bad(format!("tools[{index}]"), "must be an object")),
            None => Ok(()),
        }
    }
}

fn bad(place: impl Into<String>, problem: impl Into<String>) -> Error {
    Error::BadChat { place: place.into(), problem: problem.into() }
}
