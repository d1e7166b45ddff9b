//! Server-sent events.

use serde::Serialize;
use serde_json::{Value, json};

use crate::http::json_text;

/// The events that go out in one write. JSON holds no raw line break, so no text can forge an event.
#[derive(Default)]
pub(crate) struct Events(pub(super) String);

impl Events {
    pub(crate) fn data(&mut self, data: &impl Serialize) {
        self.0.extend(["data: ", &json_text(data), "\n\n"]);
    }

    /// An event with a name, which its data repeats as its `type` before the object `fields`.
    pub(crate) fn named(&mut self, name: &str, fields: Value) {
        self.0.extend(["event: ", name, "\n"]);
        self.data(&super::merged(json!({"type": name}), fields));
    }

    /// How the streams of OpenAI's older APIs end.
    pub(crate) fn done(&mut self) {
        self.0.push_str("data: [DONE]\n\n");
    }

    /// A comment, which clients skip.
    pub(super) fn keep_alive(&mut self) {
        self.0.push_str(":\n\n");
    }
}
