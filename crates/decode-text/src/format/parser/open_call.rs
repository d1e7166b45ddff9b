use serde_json::{Map, Value};

use super::call::CallReader;
use crate::format::Delta;
use crate::format::pattern::Unit;

/// A call that is being read, and how much of it has been sent.
#[derive(Clone)]
pub(super) struct OpenCall {
    pub(super) reader: CallReader,
    /// The output that it has taken.
    pub(super) written: Vec<Unit>,
    index: usize,
    /// The id, unless the model writes one.
    spare_id: String,
    name: String,
    /// How many bytes of the arguments have been sent, once the call itself has been.
    sent: Option<usize>,
}

impl OpenCall {
    pub(super) fn new(index: usize, spare_id: String, name: String, reader: CallReader, head: Vec<Unit>) -> Self {
        Self { reader, written: head, index, spare_id, name, sent: None }
    }

    /// Appends what is new. Where the model writes the id after the arguments, all of the call has to wait for it.
    pub(super) fn send(&mut self, awaits_id: bool, deltas: &mut Vec<Delta>) {
        if awaits_id {
            return;
        }
        let (index, json) = (self.index, &self.reader.json);
        let sent = self.sent.replace(json.len()).unwrap_or_else(|| {
            let id = self.reader.id.as_ref().unwrap_or(&self.spare_id).clone();
            deltas.push(Delta::Call { index, id, name: self.name.clone() });
            0
        });
        if sent < json.len() {
            Delta::Arguments { index, text: json[sent..].to_owned() }.join_to(deltas);
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        serde_json::from_str::<Map<String, Value>>(&self.reader.json).is_ok()
    }
}
