//! The types of the keys' values.

use decode_core::TokenId;
use decode_text::format::ToolChoice;
use serde::Deserialize;
use serde_json::{Map, Value};
use token_data::Preset;

use super::Kind;

pub(crate) type Object = Map<String, Value>;

/// A type that a key can have.
pub(super) trait HasKind {
    const KIND: Kind;
}

macro_rules! kinds {
    ($($type:ty => $kind:expr,)*) => {$(
        impl HasKind for $type {
            const KIND: Kind = $kind;
        }
    )*};
}

kinds! {
    bool => Kind::Bool,
    usize => Kind::Integer,
    i64 => Kind::Integer,
    TokenId => Kind::Integer,
    Seed => Kind::Integer,
    f64 => Kind::Number,
    String => Kind::Text,
    Value => Kind::Any,
    Object => Kind::Map(&Kind::Any),
    Ids => Kind::Either(&[Kind::Integer, Vec::<TokenId>::KIND]),
    Strings => Kind::Either(&[Kind::Text, Vec::<String>::KIND]),
    Phrase => Kind::Either(&[Vec::<TokenId>::KIND, Vec::<Vec<TokenId>>::KIND]),
    ConfigSource => Kind::Either(&[Kind::Word(&["model"]), Object::KIND]),
    EarlyStopping => Kind::Either(&[Kind::Bool, Kind::Word(&["never"])]),
    Choice => Kind::Either(&[Kind::Word(&["auto", "none", "required"]), Object::KIND]),
    DraftSize => Kind::Either(&[Kind::Integer, Kind::Word(&["adaptive"])]),
}

impl<T: HasKind> HasKind for Vec<T> {
    const KIND: Kind = Kind::List(&T::KIND);
}

/// Declares enums that JSON writes as one of a few words.
macro_rules! words {
    ($($name:ident { $($variant:ident: $word:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
        pub(crate) enum $name {
            $(#[serde(rename = $word)] $variant,)*
        }

        impl HasKind for $name {
            const KIND: Kind = Kind::Word(&[$($word),*]);
        }
    )*};
}

words! {
    SamplerOrder { Transformers: "transformers", LlamaCpp: "llama.cpp" }
    Truncate { None: "none", OldestTurns: "oldest_turns" }
    LogprobsMode { Raw: "raw", Processed: "processed" }
    DraftKind { Recycle: "recycle", Ngram: "ngram", Model: "model", Head: "head", None: "none" }
    VerifyRule { Match: "match", Rejection: "rejection" }
}

impl From<SamplerOrder> for Preset {
    fn from(order: SamplerOrder) -> Self {
        match order {
            SamplerOrder::Transformers => Self::Transformers,
            SamplerOrder::LlamaCpp => Self::LlamaCpp,
        }
    }
}

pub(super) fn is_off(switch: &bool) -> bool {
    !switch
}

/// A list of token ids, or a single one.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Ids(pub(crate) Vec<TokenId>);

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

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum Strings {
    One(String),
    Many(Vec<String>),
}

impl Strings {
    pub(crate) fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(string) => vec![string],
            Self::Many(strings) => strings,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a list of token ids, or a list of such lists as alternatives")]
pub(crate) enum Phrase {
    One(Vec<TokenId>),
    Any(Vec<Vec<TokenId>>),
}

/// `None` is any seed, which clients write as -1. Another negative number stands for the seed with the same bits.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Seed(pub(crate) Option<u64>);

impl TryFrom<Value> for Seed {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_u64(), value.as_i64()) {
            (Some(seed), _) => Ok(Self(Some(seed))),
            (None, Some(-1)) => Ok(Self(None)),
            (None, Some(negative)) => Ok(Self(Some(negative.cast_unsigned()))),
            (None, None) => Err(format!("it must be a whole number of up to 64 bits, not {value}")),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum ConfigSource {
    Model,
    Given(Object),
}

impl TryFrom<Value> for ConfigSource {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Object(config) => Ok(Self::Given(config)),
            word if word == "model" => Ok(Self::Model),
            other => Err(format!("it must be \"model\" or an object, not {other}")),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct EarlyStopping(pub(crate) decode_beam::EarlyStopping);

impl TryFrom<Value> for EarlyStopping {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Bool(false) => Ok(Self(decode_beam::EarlyStopping::Heuristic)),
            Value::Bool(true) => Ok(Self(decode_beam::EarlyStopping::WhenFull)),
            word if word == "never" => Ok(Self(decode_beam::EarlyStopping::Exact)),
            other => Err(format!("it must be true, false or \"never\", not {other}")),
        }
    }
}

/// `None` adapts.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct DraftSize(pub(crate) Option<usize>);

impl TryFrom<Value> for DraftSize {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_u64().and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Ok(Self(Some(size))),
            None if value == "adaptive" => Ok(Self(None)),
            None => Err(format!("it must be a whole number from 0 or \"adaptive\", not {value}")),
        }
    }
}

/// The value of `tool_choice`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Choice(pub(crate) ToolChoice);

impl Choice {
    pub(crate) fn is_none(&self) -> bool {
        self.0 == ToolChoice::None
    }

    /// Whether it is met by a request that has no tools.
    pub(crate) fn needs_no_call(&self) -> bool {
        matches!(self.0, ToolChoice::None | ToolChoice::Auto)
    }
}

impl TryFrom<Value> for Choice {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let is_function = value["type"] == "function" || value["type"].is_null();
        let name = value.get("function").unwrap_or(&value)["name"].as_str().filter(|_| is_function);
        Ok(Self(match (value.as_str(), name) {
            (Some("auto"), _) => ToolChoice::Auto,
            (Some("none"), _) => ToolChoice::None,
            (Some("required"), _) => ToolChoice::Required,
            (_, Some(name)) => ToolChoice::Function(name.to_owned()),
            _ => {
                let named = r#"{"type": "function", "function": {"name": NAME}}"#;
                return Err(format!(r#"it must be "auto", "none", "required" or {named}, not {value}"#));
            }
        }))
    }
}
