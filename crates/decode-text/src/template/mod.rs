mod environment;
mod files;
mod filters;
mod json;
mod limits;
mod methods;
mod operators;
pub(crate) mod probe;
mod program;
mod python;
mod source;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

pub(crate) use self::files::read;
use self::limits::{BASE_FUEL, PROBE_FUEL};
use self::probe::Habits;
use self::program::Program;
use crate::chat::Ending;
use crate::{Chat, Error, Result};

const DEFAULT: &str = "default";
const TOOL_USE: &str = "tool_use";
/// Put after the text that is to be continued, to find its end in what the template writes. The space shows whether the
/// template trims.
const END_TAG: &str = "CONTINUE_FINAL_MESSAGE_TAG ";

/// A model's Jinja chat template, which renders as it does in transformers. Only rendering finds out if it works.
///
/// It is compiled and probed once, when it is first used. The source is not trusted: the work, the memory and the depth
/// of a rendering are bounded.
#[derive(Clone, Debug, Default)]
pub struct ChatTemplate {
    variants: BTreeMap<String, Variant>,
    /// Why the sources could not be read, kept for the caller who needs them.
    problem: Option<String>,
    tokens: Map<String, Value>,
    response_template: Option<Value>,
}

#[derive(Clone, Debug)]
struct Variant {
    source: String,
    compiled: OnceLock<Result<Arc<Compiled>, String>>,
}

#[derive(Debug)]
pub(crate) struct Compiled {
    program: Program,
    tokens: Map<String, Value>,
    pub(crate) habits: Habits,
}

impl ChatTemplate {
    /// A template from its source.
    pub fn new(source: impl Into<String>) -> Self {
        Self::default().named(DEFAULT, source)
    }

    /// Adds a template under a name. `tool_use` renders the chats that have tools, and `default` all others.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.variants.insert(name.into(), Variant { source: source.into(), compiled: OnceLock::new() });
        self
    }

    /// Gives the template a special token's text, as in `.token("bos_token", "<s>")`.
    #[must_use]
    pub fn token(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.tokens.insert(name.into(), text.into().into());
        self.variants.values_mut().for_each(|variant| variant.compiled = OnceLock::new());
        self
    }

    /// How the model writes its answers, if `tokenizer_config.json` declares that under this name.
    pub fn response_template(&self) -> Option<&Value> {
        self.response_template.as_ref()
    }

    /// What the template writes for a chat, with no check that all of the chat is there. For a prompt, use
    /// [`RenderedChat`](crate::RenderedChat).
    pub fn render(&self, chat: &Chat) -> Result<String> {
        let compiled = self.compiled_for(chat)?;
        compiled.render(&chat.fitted(&compiled.habits))
    }

    pub(crate) fn from_sources(sources: Vec<(String, String)>) -> Option<Self> {
        let add = |template: Self, (name, source)| template.named(name, source);
        (!sources.is_empty()).then(|| sources.into_iter().fold(Self::default(), add))
    }

    pub(crate) fn with_tokens(self, tokens: Map<String, Value>) -> Self {
        Self { tokens, ..self }
    }

    /// The sources that chats are rendered with.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &str> {
        self.used_variants().map(|variant| variant.source.as_str())
    }

    /// The habits of those templates that compile.
    pub(crate) fn all_habits(&self) -> impl Iterator<Item = &Habits> {
        self.used_variants().filter_map(|variant| Some(&self.compiled(variant).ok()?.habits))
    }

    pub(crate) fn compiled_for(&self, chat: &Chat) -> Result<&Compiled> {
        if let Some(problem) = &self.problem {
            return Err(failed(problem));
        }
        let for_tools = self.variants.get(TOOL_USE).filter(|_| chat.tools.is_some());
        let variant = for_tools.or(self.variants.get(DEFAULT));
        let compiled = self.compiled(variant.ok_or_else(|| failed("no chat template is named `default`"))?)?;
        chat.check().map(|()| compiled)
    }

    fn used_variants(&self) -> impl Iterator<Item = &Variant> {
        [DEFAULT, TOOL_USE].into_iter().filter_map(|name| self.variants.get(name))
    }

    fn compiled<'a>(&self, variant: &'a Variant) -> Result<&'a Compiled> {
        let compiled = variant.compiled.get_or_init(|| Compiled::new(&variant.source, &self.tokens).map(Arc::new));
        compiled.as_deref().map_err(failed)
    }
}

impl Compiled {
    fn new(source: &str, tokens: &Map<String, Value>) -> Result<Self, String> {
        let source = source::resolve(source)?;
        let unprobed = Self { program: Program::compile(source)?, tokens: tokens.clone(), habits: Habits::default() };
        Ok(Self {
            habits: Habits::probe(source, |chat| unprobed.run(chat, &chat.messages, PROBE_FUEL).ok()),
            ..unprobed
        })
    }

    /// Gives the template a chat just as it is.
    pub(crate) fn render(&self, chat: &Chat) -> Result<String> {
        if chat.ending != Ending::Continued {
            return self.run(chat, &chat.messages, BASE_FUEL);
        }
        let open_text = chat.messages.last().and_then(|message| message["content"].as_str());
        let open_text = open_text.ok_or_else(|| Error::BadChat {
            place: "continue_final_message".into(),
            problem: "needs a last message that has content".into(),
        })?;
        let mut messages = chat.messages.clone();
        messages[chat.messages.len() - 1]["content"] = format!("{open_text}{END_TAG}").into();
        cut_at_tag(self.run(chat, &messages, BASE_FUEL)?, open_text)
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.program.is_constant()
    }

    fn run(&self, chat: &Chat, messages: &[Value], base_fuel: u64) -> Result<String> {
        let none = minijinja::Value::from(());
        let tools = chat.tools.as_deref().map(python::from_json_list);
        // Templates test `tools` and `documents` with `is none`, which an undefined name is not.
        let mut context = BTreeMap::from([("tools", tools.unwrap_or(none.clone())), ("documents", none)]);
        let given = self.tokens.iter().chain(&chat.variables);
        context.extend(given.map(|(name, value)| (name.as_str(), python::from_json(value))));
        context.insert("messages", python::from_json_list(messages));
        context.insert("add_generation_prompt", (chat.ending == Ending::Answer).into());

        let turns_and_tools = messages.len() + chat.tools.as_ref().map_or(0, Vec::len);
        let fuel = limits::fuel(base_fuel, context.values().map(limits::own_weight).sum(), turns_and_tools);
        self.program.run(minijinja::Value::from_pairs(context), fuel).map_err(failed)
    }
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
