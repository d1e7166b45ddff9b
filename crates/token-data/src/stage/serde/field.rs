use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::TokenId;

/// One setting of a stage, to read into or write out.
pub(super) enum Field<'a> {
    Real(&'a mut f32),
    Count(&'a mut usize),
    /// Negative numbers mean 0.
    CountOrOff(&'a mut usize),
    /// -1 means the whole history.
    Window(&'a mut usize),
    Flag(&'a mut bool),
    Ids(&'a mut Arc<[TokenId]>),
    Phrases(&'a mut Arc<[Vec<TokenId>]>),
    Biases(&'a mut Arc<[(TokenId, f32)]>),
    PhraseBiases(&'a mut Arc<[(Vec<TokenId>, f32)]>),
}

impl Field<'_> {
    /// Takes on `value`, unless it has the wrong form.
    pub(super) fn set(&mut self, value: &Value) -> Option<()> {
        match self {
            Self::Real(slot) => **slot = value.real()?,
            Self::Count(slot) => **slot = value.whole()?,
            Self::CountOrOff(slot) => **slot = value.whole::<i128>()?.max(0).try_into().ok()?,
            Self::Window(slot) => **slot = if value.whole() == Some(-1) { usize::MAX } else { value.whole()? },
            Self::Flag(slot) => **slot = if let Value::Flag(flag) = value { *flag } else { return None },
            Self::Ids(slot) => **slot = value.list(Value::whole)?,
            Self::Phrases(slot) => **slot = value.list(|phrase| phrase.list(Value::whole))?,
            Self::Biases(slot) => **slot = value.list(|pair| pair.bias(Value::whole))?,
            Self::PhraseBiases(slot) => **slot = value.list(|pair| pair.bias(|phrase| phrase.list(Value::whole)))?,
        }
        Some(())
    }

    pub(super) fn expected(&self) -> &'static str {
        match self {
            Self::Real(_) => "a number",
            Self::Count(_) => "a whole number, not negative",
            Self::CountOrOff(_) => "a whole number",
            Self::Window(_) => "a count of tokens, or -1 for all",
            Self::Flag(_) => "true or false",
            Self::Ids(_) => "a list of token ids",
            Self::Phrases(_) => "a list of lists of token ids",
            Self::Biases(_) => "a list of [token id, value] pairs",
            Self::PhraseBiases(_) => "a list of [list of token ids, value] pairs",
        }
    }
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Real(value) => Real(**value).serialize(serializer),
            Self::Window(count) if **count == usize::MAX => serializer.serialize_i64(-1),
            Self::Count(count) | Self::CountOrOff(count) | Self::Window(count) => count.serialize(serializer),
            Self::Flag(flag) => flag.serialize(serializer),
            Self::Ids(ids) => serializer.collect_seq(ids.iter()),
            Self::Phrases(phrases) => serializer.collect_seq(phrases.iter()),
            Self::Biases(bias) => serializer.collect_seq(bias.iter().map(|&(token, value)| (token, Real(value)))),
            Self::PhraseBiases(bias) => serializer.collect_seq(bias.iter().map(|(ids, value)| (ids, Real(*value)))),
        }
    }
}

/// JSON has no infinity, so that is written as text.
struct Real(f32);

impl Serialize for Real {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { serializer.serialize_f32(self.0) } else { serializer.collect_str(&self.0) }
    }
}

/// Anything that a self-describing format can hold.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Value {
    Null,
    Flag(bool),
    Number(f64),
    Text(String),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

impl Value {
    fn real(&self) -> Option<f32> {
        match self {
            Self::Number(number) => Some(*number as f32),
            Self::Text(text) => text.parse().ok().filter(|number: &f32| !number.is_finite()),
            _ => None,
        }
    }

    fn whole<T: TryFrom<i128>>(&self) -> Option<T> {
        match self {
            // `u64::MAX` rounds up on its way to a float.
            Self::Number(number) if number.fract() == 0.0 => (*number as i128).min(u64::MAX.into()).try_into().ok(),
            _ => None,
        }
    }

    fn list<T, L: FromIterator<T>>(&self, item: impl Fn(&Self) -> Option<T>) -> Option<L> {
        if let Self::List(items) = self { items.iter().map(item).collect() } else { None }
    }

    fn bias<T>(&self, read_target: impl Fn(&Self) -> Option<T>) -> Option<(T, f32)> {
        let Self::List(pair) = self else { return None };
        let [target, value] = pair.as_slice() else { return None };
        Some((read_target(target)?, value.real()?))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        match self {
            Self::Null => f.write_str("null"),
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(items) => {
                let shown: Vec<_> = items.iter().take(SHOWN).map(Self::to_string).collect();
                write!(f, "[{}{}]", shown.join(", "), if items.len() > SHOWN { ", ..." } else { "" })
            }
            Self::Map(_) => f.write_str("a map"),
        }
    }
}
