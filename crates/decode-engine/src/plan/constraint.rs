//! The keys that limit what may be said: a grammar, or a list of choices.

use decode_text::format::ReplyGrammar;
use serde_json::Value;

use super::{ProcessorPlan, at_most};
use crate::request::Keys;
use crate::{Error, Key, Result};

/// A marker is a tag such as `</think>`, and is looked for after every token.
const MAX_MARKER_BYTES: usize = 4096;
/// As many as a search may have beams.
const MAX_CHOICES: usize = decode_beam::MAX_BEAMS;
/// As much as a grammar may have. Each choice is split into tokens when the request is submitted.
const MAX_CHOICE_BYTES: usize = 256 << 10;

pub(crate) struct GrammarPlan {
    pub(crate) source: GrammarSource,
    /// The text after which it starts to hold.
    pub(crate) after: Option<String>,
    /// Whether the answer goes on with a turn, which may hold that text already.
    pub(crate) continues_turn: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum GrammarSource {
    Schema(String),
    LenientSchema(String),
    Regex(String),
    Lark(String),
    /// That of a chat's whole reply, which no key holds.
    Reply(ReplyGrammar),
}

impl GrammarSource {
    pub(crate) fn key(&self) -> Key {
        match self {
            Self::Schema(_) | Self::LenientSchema(_) => Key::JsonSchema,
            Self::Regex(_) => Key::Regex,
            Self::Lark(_) => Key::Lark,
            Self::Reply(_) => Key::Tools,
        }
    }
}

impl GrammarPlan {
    pub(super) fn new(keys: &mut Keys) -> Result<Option<Self>> {
        let is_lenient = keys.has_effect(Key::LenientSchema);
        let source = if let Some(schema) = keys.json_schema.take() {
            let text = match schema {
                Value::String(text) => text,
                schema => schema.to_string(),
            };
            if is_lenient { GrammarSource::LenientSchema(text) } else { GrammarSource::Schema(text) }
        } else if let Some(pattern) = keys.regex.take() {
            GrammarSource::Regex(pattern)
        } else if let Some(grammar) = keys.lark.take() {
            GrammarSource::Lark(grammar)
        } else {
            return Ok(None);
        };

        let after = keys.grammar_after.take();
        if after.as_deref() == Some("") {
            return Err(Error::bad_value(Key::GrammarAfter, "the text is empty; give some, or leave it out"));
        }
        at_most(Key::GrammarAfter, after.as_ref().map_or(0, String::len), MAX_MARKER_BYTES, "bytes")?;
        Ok(Some(Self { source, after, continues_turn: keys.has_effect(Key::ContinueFinalMessage) }))
    }
}

pub(super) fn check_choices(choices: &[String], processors: &ProcessorPlan) -> Result<()> {
    if choices.is_empty() {
        return Err(Error::bad_value(Key::Choices, "the list is empty; give at least one text"));
    }
    at_most(Key::Choices, choices.len(), MAX_CHOICES, "texts")?;
    at_most(Key::Choices, choices.iter().map(String::len).sum(), MAX_CHOICE_BYTES, "bytes")?;
    if processors.has_custom() {
        return Err(Error::conflict(Key::Choices, "are scored by the model alone; leave out the request's processor"));
    }
    Ok(())
}
