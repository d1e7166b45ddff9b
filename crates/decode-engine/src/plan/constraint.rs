//! The keys that limit what may be said: a grammar, or a list of choices.

use serde_json::Value;

use super::{ProcessorPlan, Speculation, at_most, at_most_one, beams, refuse, sampling};
use crate::request::keys::Keys;
use crate::{Error, Result};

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
}

#[derive(Clone, PartialEq)]
pub(crate) enum GrammarSource {
    Schema(String),
    LenientSchema(String),
    Regex(String),
    Lark(String),
}

impl GrammarSource {
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Schema(_) | Self::LenientSchema(_) => "json_schema",
            Self::Regex(_) => "regex",
            Self::Lark(_) => "lark",
        }
    }
}

impl GrammarPlan {
    pub(super) fn new(keys: &mut Keys) -> Result<Option<Self>> {
        let constraints = [
            ("json_schema", keys.json_schema.is_some()),
            ("regex", keys.regex.is_some()),
            ("lark", keys.lark.is_some()),
            ("choices", keys.choices.is_some()),
        ];
        at_most_one(&constraints)?;
        if keys.token_healing == Some(true) {
            refuse(&constraints, "could be broken by the text that token_healing adds; leave out one of the two")?;
        }
        let is_lenient = keys.lenient_schema == Some(true);
        refuse(&[("lenient_schema", is_lenient && keys.json_schema.is_none())], "needs a json_schema; leave it out")?;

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
            refuse(&[("grammar_after", keys.grammar_after.is_some())], "needs a json_schema, regex or lark; give one")?;
            return Ok(None);
        };

        let after = keys.grammar_after.take();
        if after.as_deref() == Some("") {
            return Err(Error::bad_value("grammar_after", "the text is empty; give some, or leave it out"));
        }
        at_most("grammar_after", after.as_ref().map_or(0, String::len), MAX_MARKER_BYTES, "bytes")?;
        Ok(Some(Self { source, after }))
    }
}

pub(super) fn check_choices(choices: &[String], keys: &Keys, processors: &ProcessorPlan) -> Result<()> {
    if choices.is_empty() {
        return Err(Error::bad_value("choices", "the list is empty; give at least one text"));
    }
    at_most("choices", choices.len(), MAX_CHOICES, "texts")?;
    at_most("choices", choices.iter().map(String::len).sum(), MAX_CHOICE_BYTES, "bytes")?;

    let mut settings = vec![
        ("do_sample", keys.do_sample == Some(true)),
        ("chain", keys.chain.is_some()),
        ("temperature", keys.temperature.is_some_and(|temperature| temperature != 1.0 && temperature != 0.0)),
        ("force_words", keys.forces_words()),
        ("num_beams", keys.wants_beams()),
        ("num_return_sequences", keys.num_return_sequences.is_some_and(|count| count != 1)),
    ];
    settings.extend(sampling::cuts(keys));
    settings.extend(beams::settings(keys)?);
    settings.extend(processors.keys().map(|key| (key, true)));
    refuse(&settings, "has no effect on choices, which are all scored by the model alone; leave it out")?;
    // Every token is known, so there is nothing to guess. The keys must still make sense.
    sampling::preset(keys)?;
    Speculation::new(keys).map(drop)
}
