//! What an answer repeats of its request.

use serde::Deserialize;
use serde_json::value::RawValue;

/// The `id` and `category` are kept as JSON text, so that a number of any length is repeated exactly.
#[derive(Clone, Debug, Default)]
pub(crate) struct Label {
    /// Where the request starts, if it came from a file.
    pub(crate) line: Option<usize>,
    pub(crate) id: Option<Box<RawValue>>,
    pub(crate) category: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    category: Option<&'a RawValue>,
}

impl Label {
    /// The label of the record `text`. One that is not a JSON object has only its line.
    pub(super) fn new(line: usize, text: &str) -> Self {
        let fields: Fields<'_> =
            if text.starts_with('{') { serde_json::from_str(text).unwrap_or_default() } else { Fields::default() };
        Self { line: Some(line), id: fields.id.and_then(on_one_line), category: fields.category.and_then(on_one_line) }
    }
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// No JSON string holds a line break, so all that surrounds one is layout.
fn on_one_line(value: &RawValue) -> Option<Box<RawValue>> {
    let lines = value.get().split(['\n', '\r']).map(|line| line.trim_matches([' ', '\t']));
    RawValue::from_string(lines.collect()).ok()
}
