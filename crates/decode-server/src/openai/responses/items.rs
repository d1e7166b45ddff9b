//! The items of a response's output, and the events that build one.

use decode_engine::ToolCall;
use serde_json::{Value, json};

use crate::reply::{Block, merged};

/// An event's name and fields.
pub(super) type Event = (&'static str, Value);

/// A block at its place in a response.
pub(super) struct Item<'a> {
    /// What the response's id ends with.
    pub(super) response: &'a str,
    pub(super) index: usize,
    pub(super) block: &'a Block,
}

impl Item<'_> {
    pub(super) fn whole(&self, status: &str) -> Value {
        let content = match self.block {
            Block::Reasoning(text) | Block::Text(text) => json!({"content": [self.part(text)]}),
            Block::Call(_, call) => json!({"arguments": call.arguments}),
        };
        merged(self.empty(status), content)
    }

    pub(super) fn opening(&self) -> Vec<Event> {
        let item = json!({"output_index": self.index, "item": self.empty("in_progress")});
        let mut events = vec![("response.output_item.added", item)];
        if !matches!(self.block, Block::Call(..)) {
            events.push(("response.content_part.added", self.within(json!({"part": self.part("")}))));
        }
        events
    }

    /// The event for a block that is one more piece of its item.
    pub(super) fn delta(&self) -> Event {
        let (name, fields) = match self.block {
            Block::Reasoning(text) => ("response.reasoning_text.delta", json!({"delta": text})),
            Block::Text(text) => ("response.output_text.delta", json!({"delta": text, "logprobs": []})),
            Block::Call(_, call) => ("response.function_call_arguments.delta", json!({"delta": call.arguments})),
        };
        (name, self.within(fields))
    }

    pub(super) fn closing(&self, status: &str) -> Vec<Event> {
        let (name, fields) = match self.block {
            Block::Reasoning(text) => ("response.reasoning_text.done", json!({"text": text})),
            Block::Text(text) => ("response.output_text.done", json!({"text": text, "logprobs": []})),
            Block::Call(_, ToolCall { name, arguments, .. }) => {
                ("response.function_call_arguments.done", json!({"name": name, "arguments": arguments}))
            }
        };
        let mut events = vec![(name, self.within(fields))];
        if let Block::Reasoning(text) | Block::Text(text) = self.block {
            events.push(("response.content_part.done", self.within(json!({"part": self.part(text)}))));
        }
        events.push(("response.output_item.done", json!({"output_index": self.index, "item": self.whole(status)})));
        events
    }

    fn id(&self) -> String {
        let prefix = match self.block {
            Block::Reasoning(_) => "rs",
            Block::Text(_) => "msg",
            Block::Call(..) => "fc",
        };
        format!("{prefix}_{}_{}", self.response, self.index)
    }

    fn empty(&self, status: &str) -> Value {
        let fields = match self.block {
            Block::Reasoning(_) => json!({"type": "reasoning", "summary": [], "content": []}),
            Block::Text(_) => json!({"type": "message", "role": "assistant", "content": []}),
            Block::Call(_, ToolCall { id, name, .. }) => {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": ""})
            }
        };
        merged(json!({"id": self.id(), "status": status}), fields)
    }

    fn part(&self, text: &str) -> Value {
        match self.block {
            Block::Reasoning(_) => json!({"type": "reasoning_text", "text": text}),
            _ => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []}),
        }
    }

    /// The fields of an event about this item's content.
    fn within(&self, fields: Value) -> Value {
        let mut place = json!({"item_id": self.id(), "output_index": self.index});
        if !matches!(self.block, Block::Call(..)) {
            place["content_index"] = 0.into();
        }
        merged(place, fields)
    }
}
