//! `/v1/responses`, with no state: each request brings its whole conversation.

mod items;
mod request;

use axum::response::Response;
use decode_engine::Request;
use serde_json::{Value, json};

use self::items::{Event, Item};
use crate::fault::{Fault, Result};
use crate::http::json_response;
use crate::reply::{Block, Ending, Events, Head, Outcome, Progress, Protocol, Usage, merged};
use crate::request::Body;

pub(crate) struct Responses {
    id: String,
    /// The response before it has any output.
    blank: Value,
    /// What has been streamed. The last item is still open.
    blocks: Vec<Block>,
    sent_events: usize,
}

impl Protocol for Responses {
    fn read(body: &mut Body, Head { id, created, model, .. }: Head) -> Result<(Self, Vec<Request>)> {
        let repeated = |name, default: Value| body.fields.get(name).cloned().unwrap_or(default);
        let mut blank = json!({
            "id": format!("resp_{id}"),
            "object": "response",
            "created_at": created,
            "model": model,
            "status": "in_progress",
            "output": [],
            "error": null,
            "incomplete_details": null,
            "store": false,
            "tools": repeated("tools", json!([])),
            "tool_choice": repeated("tool_choice", "auto".into()),
            "parallel_tool_calls": repeated("parallel_tool_calls", true.into()),
            "text": repeated("text", json!({"format": {"type": "text"}})),
        });
        for name in ["instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "top_p"] {
            blank[name] = repeated(name, Value::Null);
        }
        decode_text::round_big_integers(&mut blank);
        request::translate(body)?;
        Ok((Self { id, blank, blocks: Vec::new(), sent_events: 0 }, vec![body.request()?]))
    }

    fn whole(&self, outcome: &Outcome) -> Response {
        json_response(&self.finished(outcome))
    }

    fn open(&mut self, events: &mut Events) {
        let opening = ["response.created", "response.in_progress"].map(|name| (name, json!({"response": self.blank})));
        self.send(opening, events);
    }

    fn advance(&mut self, progress: &Progress<'_>, events: &mut Events) {
        for block in progress.blocks {
            if !self.blocks.last().is_some_and(|last| last.goes_on_with(block)) {
                self.close_item(false, events);
                self.send(self.item(self.blocks.len(), block).opening(), events);
            }
            block.join_to(&mut self.blocks);
            self.send([self.item(self.blocks.len() - 1, block).delta()], events);
        }
    }

    fn close(&mut self, outcome: &Outcome, events: &mut Events) {
        self.close_item(is_cut_off(outcome), events);
        let name = if is_cut_off(outcome) { "response.incomplete" } else { "response.completed" };
        self.send([(name, json!({"response": self.finished(outcome)}))], events);
    }

    fn fail(&mut self, fault: &Fault, events: &mut Events) {
        let code = if fault.status.is_server_error() { "server_error" } else { "invalid_prompt" };
        let failure = json!({"status": "failed", "error": {"code": code, "message": fault.message}});
        self.send([("response.failed", json!({"response": merged(self.blank.clone(), failure)}))], events);
    }
}

impl Responses {
    fn item<'a>(&'a self, index: usize, block: &'a Block) -> Item<'a> {
        Item { response: &self.id, index, block }
    }

    fn close_item(&mut self, is_cut_off: bool, events: &mut Events) {
        if let Some(last) = self.blocks.last() {
            self.send(self.item(self.blocks.len() - 1, last).closing(status(last, is_cut_off)), events);
        }
    }

    fn send(&mut self, named: impl IntoIterator<Item = Event>, events: &mut Events) {
        for (name, fields) in named {
            events.named(name, merged(json!({"sequence_number": self.sent_events}), fields));
            self.sent_events += 1;
        }
    }

    fn finished(&self, outcome: &Outcome) -> Value {
        let (blocks, is_cut_off) = (outcome.first_blocks(), is_cut_off(outcome));
        let item =
            |(index, block)| self.item(index, block).whole(status(block, is_cut_off && index + 1 == blocks.len()));
        let Usage { prompt, cached, generated, reasoning } = outcome.usage;
        let results = json!({
            "status": if is_cut_off { "incomplete" } else { "completed" },
            "incomplete_details": is_cut_off.then(|| json!({"reason": "max_output_tokens"})),
            "output": blocks.iter().enumerate().map(item).collect::<Value>(),
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
                "output_tokens": generated,
                "output_tokens_details": {"reasoning_tokens": reasoning},
                "total_tokens": prompt + generated,
            },
        });
        merged(merged(self.blank.clone(), results), outcome.extras_with_first())
    }
}

fn is_cut_off(outcome: &Outcome) -> bool {
    outcome.choices.first().is_some_and(|choice| choice.ending() == Ending::CutOff)
}

/// A call is whole, or it would not have been given.
fn status(block: &Block, is_cut_off: bool) -> &'static str {
    if is_cut_off && !matches!(block, Block::Call(..)) { "incomplete" } else { "completed" }
}
