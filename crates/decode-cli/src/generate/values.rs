//! How the value of a key is read from its flag.

use std::path::Path;

use decode_engine::{FlagForm, Kind};
use serde_json::Value;

use crate::{flag_values, input};

/// A flag that can be repeated gives a list each time.
pub(super) fn parse(kind: Kind, form: FlagForm, text: &str) -> Result<Value, String> {
    match form {
        _ if has_word(kind, text) => Ok(text.into()),
        FlagForm::Plain => plain(kind, text),
        FlagForm::Ids => Ok(flag_values::ids(text)?.into()),
        FlagForm::TextsOrLists if text.starts_with('[') => json(text),
        FlagForm::Texts | FlagForm::TextsOrLists => Ok(vec![text].into()),
        FlagForm::JsonOrFile => json_or_file(text),
        FlagForm::GrammarOrFile => Ok(grammar_or_file(text)?.into()),
    }
}

fn has_word(kind: Kind, text: &str) -> bool {
    match kind {
        Kind::Word(words) => words.contains(&text),
        Kind::Either(kinds) => kinds.iter().any(|&kind| has_word(kind, text)),
        _ => false,
    }
}

fn plain(kind: Kind, text: &str) -> Result<Value, String> {
    match kind {
        Kind::Text => Ok(text.into()),
        Kind::Number => Ok(flag_values::finite(text)?.into()),
        Kind::Integer => {
            let signed = || text.parse::<i64>().map(Value::from);
            text.parse::<u64>().map(Value::from).or_else(|_| signed()).map_err(|_| "expected a whole number".into())
        }
        // The key's own error then says what it takes.
        Kind::Bool | Kind::Either(_) => Ok(json(text).unwrap_or_else(|_| text.into())),
        _ => json(text),
    }
}

fn json(text: &str) -> Result<Value, String> {
    decode_engine::json::parse(&decode_engine::json::keep_big_integers(text), decode_engine::json::MAX_VALUES)
        .map_err(|error| error.to_string())
}

fn json_or_file(text: &str) -> Result<Value, String> {
    let inline = text.trim_start().starts_with(['{', '[']) || ["true", "false"].contains(&text);
    if inline {
        return json(text);
    }
    let contents = read(text)?;
    if contents.trim().is_empty() { Err("the file is empty".into()) } else { json(&contents) }
}

fn grammar_or_file(text: &str) -> Result<String, String> {
    // Every grammar has a rule, and so a colon.
    if text.contains(':') && !text.starts_with('@') && !Path::new(text).is_file() {
        Ok(text.into())
    } else {
        read(text)
    }
}

/// Reads a file, whose name may have an `@` before it, as curl writes it.
fn read(path: &str) -> Result<String, String> {
    input::text(Path::new(path.strip_prefix('@').unwrap_or(path))).map_err(|error| format!("{error:#}"))
}
