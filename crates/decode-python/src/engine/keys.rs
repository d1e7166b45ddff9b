//! The engine's table of request keys, in the words of Python's types.

use decode_engine::{Key, Kind};
use pyo3::prelude::*;

#[doc = help!("request_keys")]
#[pyfunction]
pub(crate) fn request_keys() -> Vec<(&'static str, String, &'static str)> {
    Key::ALL.iter().map(|key| (key.name(), annotation(key.kind()), key.help())).collect()
}

fn annotation(kind: Kind) -> String {
    match kind {
        Kind::Bool => "bool".into(),
        Kind::Integer => "SupportsIndex".into(),
        Kind::Number => "SupportsFloat".into(),
        Kind::Text => "str".into(),
        Kind::Word(words) => format!("Literal{words:?}"),
        Kind::List(Kind::Integer) => "Ids".into(),
        Kind::List(&item) => format!("Sequence[{}]", annotation(item)),
        Kind::Map(&value) => format!("Mapping[Any, {}]", annotation(value)),
        Kind::Any => "object".into(),
        Kind::Either(kinds) => kinds.iter().copied().map(annotation).collect::<Vec<_>>().join(" | "),
    }
}
