//! The values of keys that are more than a number or a string, and how each is written as a flag.

use std::path::Path;
use std::str::FromStr;

use clap::ValueEnum;
use decode_core::TokenId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{input, keys};

/// A list of token ids, or a single one.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Value")]
pub(super) struct Ids(pub(super) Vec<TokenId>);

impl TryFrom<Value> for Ids {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let id = |value: &Value| {
            let id = value.as_u64().and_then(|id| TokenId::try_from(id).ok());
            id.ok_or_else(|| format!("{value} is not a token id; expected a list of whole numbers from 0"))
        };
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        items.iter().map(id).collect::<Result<_, _>>().map(Self)
    }
}

impl FromStr for Ids {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('[') { keys::json(text) } else { keys::json(&format!("[{text}]")) }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(super) enum Strings {
    One(String),
    Many(Vec<String>),
}

impl Strings {
    pub(super) fn as_slice(&self) -> &[String] {
        match self {
            Self::One(string) => std::slice::from_ref(string),
            Self::Many(strings) => strings,
        }
    }
}

/// Reads a key that a repeatable flag also sets, where one string stands for a list of one.
pub(super) fn strings<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Strings::deserialize(deserializer)?.as_slice().to_vec())
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a list of token ids, or a list of such lists as alternatives")]
pub(super) enum Phrase {
    One(Vec<TokenId>),
    Any(Vec<Vec<TokenId>>),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Turn {
    pub(super) role: String,
    pub(super) content: String,
}

/// A list that a flag gives whole, as JSON. To clap a bare `Vec` would be a flag to repeat.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct List<T>(pub(super) Vec<T>);

impl<T: serde::de::DeserializeOwned> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        keys::json(text)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum DraftKind {
    /// N-grams, with the draft model's guesses too if there is one
    Ngram,
    /// The draft model alone
    Model,
    /// Plain decoding
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum VerifyRule {
    /// Gives the tokens of plain decoding
    Match,
    /// Gives the same distribution, from chains sampled by the draft model
    Rejection,
}

/// Parses a flag that is a word of JSON, such as `true` or `4`, or else a string.
pub(super) fn word(text: &str) -> Result<Value, String> {
    keys::json(text).or_else(|_| Ok(text.into()))
}

pub(super) fn force_word(text: &str) -> Result<List<Strings>, String> {
    if text.starts_with('[') { keys::json(text) } else { Ok(List(vec![Strings::One(text.into())])) }
}

pub(super) fn schema_or_file(text: &str) -> Result<Value, String> {
    let inline = text.trim_start().starts_with(['{', '[']) || ["true", "false"].contains(&text);
    keys::json(&if inline { text.into() } else { read(text)? })
}

pub(super) fn lark_or_file(text: &str) -> Result<String, String> {
    // Every grammar has a rule, and so a colon.
    if text.contains(':') && !text.starts_with('@') && !Path::new(text).is_file() {
        Ok(text.into())
    } else {
        read(text)
    }
}

fn read(path: &str) -> Result<String, String> {
    input::text(Path::new(path.strip_prefix('@').unwrap_or(path))).map_err(|error| format!("{error:#}"))
}
