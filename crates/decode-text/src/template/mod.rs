mod environment;
mod files;
mod filters;
mod json;
mod methods;
mod names;
mod python;

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub(super) use self::files::read;
use super::Chat;
use crate::{Error, Result};

const DEFAULT: &str = "default";
const TOOL_USE: &str = "tool_use";
/// Put after the text that is to be continued, to find its end in what the template writes. The space shows whether the
/// template trims.
const END_TAG: &str = "CONTINUE_FINAL_MESSAGE_TAG ";

/// A model's Jinja chat template, which renders as it does in transformers. Only rendering finds out if it works.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    sources: BTreeMap<String, String>,
    /// Why the sources could not be read, kept for the caller who needs them.
    problem: Option<String>,
    tokens: Map<String, Value>,
}

impl ChatTemplate {
    /// A template from its source.
    pub fn new(source: impl Into<String>) -> Self {
        Self::empty().named(DEFAULT, source)
    }

    /// Adds a template under a name. `tool_use` renders the chats that have tools, and `default` all others.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.sources.insert(name.into(), source.into());
        self
    }

    /// Gives the template a special token's text, as in `.token("bos_token", "<s>")`.
    #[must_use]
    pub fn token(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.tokens.insert(name.into(), text.into().into());
        self
    }

    /// The text of a chat, up to where the model goes on.
    pub fn render(&self, chat: &Chat) -> Result<String> {
        let source = self.source(chat)?;
        chat.check()?;
        let source = names::resolve(source, chat).map_err(failed)?;
        let open_text = chat.continue_final_message.then(|| final_text(chat)).transpose()?;
        let text = self.run(source, chat).map_err(failed)?;
        match open_text {
            Some(open_text) => cut_at_tag(text, open_text),
            None => Ok(text),
        }
    }

    fn empty() -> Self {
        Self { sources: BTreeMap::new(), problem: None, tokens: Map::new() }
    }

    pub(super) fn from_sources(sources: Vec<(String, String)>) -> Option<Self> {
        (!sources.is_empty()).then(|| Self { sources: sources.into_iter().collect(), ..Self::empty() })
    }

    pub(super) fn with_tokens(self, tokens: Map<String, Value>) -> Self {
        Self { tokens, ..self }
    }

    fn source(&self, chat: &Chat) -> Result<&str> {
        if let Some(problem) = &self.problem {
            return Err(failed(problem));
        }
        let for_tools = self.sources.get(TOOL_USE).filter(|_| chat.tools.is_some());
        let source = for_tools.or(self.sources.get(DEFAULT));
        source.map(String::as_str).ok_or_else(|| failed("no chat template is named `default`"))
    }

    /// Renders the messages as most templates expect them. Some join a turn's content or a call's arguments to a string
    /// instead, so a failure is tried again with empty content for none, and with the arguments as they came.
    fn run(&self, source: &str, chat: &Chat) -> Result<String, String> {
        let environment = environment::compile(source)?;
        let render = |messages: &[Value]| environment::render(&environment, self.context(chat, messages));
        let usual = chat.messages_with_parsed_arguments();
        render(&usual).or_else(|problem| {
            let others = [with_content(&usual), chat.messages.clone(), with_content(&chat.messages)];
            others.iter().filter(|&other| *other != usual).find_map(|other| render(other).ok()).ok_or(problem)
        })
    }

    fn context(&self, chat: &Chat, messages: &[Value]) -> minijinja::Value {
        let mut turns: Vec<_> = messages.iter().map(python::from_json).collect();
        if let Some(last) = messages.last().filter(|_| chat.continue_final_message) {
            let mut last = last.clone();
            last["content"] = format!("{}{END_TAG}", last["content"].as_str().unwrap_or_default()).into();
            turns[messages.len() - 1] = python::from_json(&last);
        }
        let none = minijinja::Value::from(());
        let tools = chat.tools.as_ref().map(|tools| python::list(tools.iter().map(python::from_json).collect()));
        // Templates test `tools` and `documents` with `is none`, which an undefined name is not.
        let mut context = BTreeMap::from([("tools", tools.unwrap_or(none.clone())), ("documents", none)]);
        let given = self.tokens.iter().chain(&chat.variables);
        context.extend(given.map(|(name, value)| (name.as_str(), python::from_json(value))));
        context.insert("messages", python::list(turns));
        context.insert("add_generation_prompt", (!chat.continue_final_message).into());
        context.into_iter().collect()
    }
}

fn with_content(messages: &[Value]) -> Vec<Value> {
    let mut messages = messages.to_vec();
    for message in messages.iter_mut().filter(|message| message.get("content").is_none()) {
        message["content"] = "".into();
    }
    messages
}

fn final_text(chat: &Chat) -> Result<&str> {
    let text = chat.messages.last().and_then(|message| message["content"].as_str());
    text.ok_or_else(|| Error::BadChat {
        place: "continue_final_message".into(),
        problem: "needs a last message that has content".into(),
    })
}

fn cut_at_tag(mut text: String, open_text: &str) -> Result<String> {
    let place = text.rfind(END_TAG.trim_end()).filter(|_| text.contains(open_text.trim()));
    let place = place.ok_or_else(|| {
        failed("it changes or drops the last message, so `continue_final_message` has nothing to continue")
    })?;
    let end = if text[place..].starts_with(END_TAG) { place } else { text[..place].trim_end().len() };
    text.truncate(end);
    Ok(text)
}

fn failed(cause: impl Into<String>) -> Error {
    Error::ChatTemplate { cause: cause.into() }
}
