mod openai;

use std::borrow::Cow;

use decode_core::{Message, Vocabulary};
use serde_json::{Map, Value, json};

use super::literal::Guard;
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
    pub(super) messages: Vec<Value>,
    pub(super) tools: Option<Vec<Value>>,
    pub(super) variables: Map<String, Value>,
    pub(super) continue_final_message: bool,
    split_special_tokens: bool,
}

impl Chat {
    /// A chat of plain turns.
    pub fn new(messages: &[Message]) -> Self {
        Self::of(messages.iter().map(|turn| json!({"role": turn.role(), "content": turn.content()})).collect())
    }

    /// A chat of messages as OpenAI's API writes them: `role`, `content`, `name`, `tool_calls` and `tool_call_id`, and
    /// also `reasoning_content`. Text parts are joined by newlines, a null counts as absent, and a call's `arguments`
    /// reach the template as an object. Anything else is an error that names its place.
    pub fn from_json(messages: Vec<Value>) -> Result<Self> {
        let checked = messages.into_iter().enumerate().map(|(index, message)| openai::message(index, message));
        Ok(Self::of(checked.collect::<Result<_>>()?))
    }

    fn of(messages: Vec<Value>) -> Self {
        Self {
            messages,
            tools: None,
            variables: Map::new(),
            continue_final_message: false,
            split_special_tokens: false,
        }
    }

    /// Puts a system turn before the others.
    #[must_use]
    pub fn system(mut self, text: impl Into<String>) -> Self {
        self.messages.insert(0, json!({"role": "system", "content": text.into()}));
        self
    }

    /// The tools that the model may call, each a JSON object. A template that knows no tools leaves them out.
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
        Self { continue_final_message, ..self }
    }

    /// Keeps a special token's name as text in messages, tools and variables, while those that the template writes stay
    /// tokens. It is off by default, as in transformers; turn it on for text that you do not trust.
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

    /// The messages with each call's `arguments` as an object.
    pub(super) fn messages_with_parsed_arguments(&self) -> Vec<Value> {
        let mut messages = self.messages.clone();
        openai::arguments(&mut messages).for_each(openai::parse_arguments);
        messages
    }

    /// The chat with special tokens' names left to become tokens.
    pub(super) fn unguarded(&self) -> Cow<'_, Self> {
        if self.split_special_tokens {
            Cow::Owned(self.clone().split_special_tokens(false))
        } else {
            Cow::Borrowed(self)
        }
    }

    /// A copy with the special tokens' names marked, if they are to stay text.
    pub(super) fn guarded(&self, vocabulary: &(impl Vocabulary + ?Sized)) -> Result<Option<(Guard, Self)>> {
        if !self.split_special_tokens {
            return Ok(None);
        }
        // Arguments are parsed first, or JSON's escapes could hide a name.
        let mut messages = self.messages_with_parsed_arguments();
        let guard = Guard::new(vocabulary, &[&json!([messages, self.tools, self.variables]).to_string()])?;
        for message in &mut messages {
            let content = message["content"].as_str().map(|content| guard.mark_open_ended(content));
            *message = marked(&guard, message);
            if let Some(content) = content {
                message["content"] = content.into();
            }
        }
        let mut originals = self.messages.clone();
        for (arguments, original) in openai::arguments(&mut messages).zip(openai::arguments(&mut originals)) {
            if original.is_string() {
                *arguments = arguments.to_string().into();
            }
        }
        let tools = self.tools.as_ref().map(|tools| tools.iter().map(|tool| marked(&guard, tool)).collect());
        let variables = marked_fields(&guard, &self.variables);
        Ok(Some((guard, Self { messages, tools, variables, split_special_tokens: false, ..*self })))
    }
}

fn marked(guard: &Guard, value: &Value) -> Value {
    match value {
        Value::String(text) => guard.mark(text).into(),
        Value::Array(items) => items.iter().map(|item| marked(guard, item)).collect(),
        Value::Object(fields) => marked_fields(guard, fields).into(),
        other => other.clone(),
    }
}

fn marked_fields(guard: &Guard, fields: &Map<String, Value>) -> Map<String, Value> {
    fields.iter().map(|(key, value)| (guard.mark(key), marked(guard, value))).collect()
}

fn bad(place: impl Into<String>, problem: impl Into<String>) -> Error {
    Error::BadChat { place: place.into(), problem: problem.into() }
}
