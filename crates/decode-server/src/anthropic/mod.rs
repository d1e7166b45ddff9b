//! Anthropic's `/v1/messages`, and its count of tokens.

mod messages;
mod request;

use axum::response::Response;
use decode_engine::{Error, Request, ToolCall};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::fault::{Fault, Result};
use crate::http::{Post, json_response};
use crate::reply::{Block, Choice, Ending, Events, Head, Outcome, Progress, Protocol, Usage, merged};
use crate::request::Body;

pub(crate) struct Messages {
    /// The message without its content, before any token.
    blank: Value,
    /// The block that is being streamed, by its first piece, and its place.
    open: Option<(usize, Block)>,
}

#[derive(Serialize)]
struct Message<'a> {
    #[serde(flatten)]
    fields: Value,
    content: Vec<Content<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    Text {
        text: &'a str,
    },
    /// The input stays the text that the model wrote, since parsing would round long numbers.
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Option<&'a RawValue>,
    },
}

/// Clients send reasoning back only if it is signed. We check no signature, as a client may write any chat anyway.
const SIGNATURE: &str = "unsigned";

impl Protocol for Messages {
    fn read(body: &mut Body, Head { id, model, streams, .. }: Head) -> Result<(Self, Vec<Request>)> {
        request::translate(body)?;
        let request = body.request()?;
        // A stream tells this before the engine has said how much of it was cached.
        let prompt = if streams { count(body, &request)? } else { 0 };
        let blank = json!({
            "id": format!("msg_{id}"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "stop_reason": null,
            "stop_sequence": null,
            "usage": usage(Usage { prompt, ..Usage::default() }),
        });
        Ok((Self { blank, open: None }, vec![request]))
    }

    fn whole(&self, outcome: &Outcome) -> Response {
        let fields = merged(merged(self.blank.clone(), stop(outcome)), totals(outcome));
        json_response(&Message { fields, content: outcome.first_blocks().iter().map(content).collect() })
    }

    fn open(&mut self, events: &mut Events) {
        events.named("message_start", json!({"message": merged(self.blank.clone(), json!({"content": []}))}));
    }

    fn advance(&mut self, progress: &Progress<'_>, events: &mut Events) {
        for block in progress.blocks {
            let (empty, delta) = match block {
                Block::Reasoning(text) => (
                    json!({"type": "thinking", "thinking": "", "signature": ""}),
                    json!({"type": "thinking_delta", "thinking": text}),
                ),
                Block::Text(text) => (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text})),
                Block::Call(_, ToolCall { id, name, arguments, .. }) => (
                    json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                    json!({"type": "input_json_delta", "partial_json": arguments}),
                ),
            };
            let index = match &self.open {
                Some((index, open)) if open.goes_on_with(block) => *index,
                _ => {
                    let index = self.close_block(events);
                    self.open = Some((index, block.clone()));
                    events.named("content_block_start", json!({"index": index, "content_block": empty}));
                    index
                }
            };
            events.named("content_block_delta", json!({"index": index, "delta": delta}));
        }
    }

    fn close(&mut self, outcome: &Outcome, events: &mut Events) {
        self.close_block(events);
        events.named("message_delta", merged(json!({"delta": stop(outcome)}), totals(outcome)));
        events.named("message_stop", json!({}));
    }

    fn fail(&mut self, fault: &Fault, events: &mut Events) {
        events.named("error", fault.for_anthropic());
    }
}

impl Messages {
    /// Returns the place of the next block.
    fn close_block(&mut self, events: &mut Events) -> usize {
        let Some((index, block)) = self.open.take() else { return 0 };
        if let Block::Reasoning(_) = block {
            let delta = json!({"type": "signature_delta", "signature": SIGNATURE});
            events.named("content_block_delta", json!({"index": index, "delta": delta}));
        }
        events.named("content_block_stop", json!({"index": index}));
        index + 1
    }
}

fn content(block: &Block) -> Content<'_> {
    match block {
        Block::Reasoning(thinking) => Content::Thinking { thinking, signature: SIGNATURE },
        Block::Text(text) => Content::Text { text },
        Block::Call(_, ToolCall { id, name, arguments, .. }) => {
            Content::ToolUse { id, name, input: serde_json::from_str(arguments).ok() }
        }
    }
}

fn stop(outcome: &Outcome) -> Value {
    let choice = outcome.choices.first();
    let (reason, string) = match choice.map_or(Ending::Natural, Choice::ending) {
        Ending::Natural => ("end_turn", None),
        Ending::StopString => ("stop_sequence", choice.and_then(|choice| choice.sequence.stop_string.as_deref())),
        Ending::ToolCalls => ("tool_use", None),
        Ending::CutOff => ("max_tokens", None),
    };
    json!({"stop_reason": reason, "stop_sequence": string})
}

fn totals(outcome: &Outcome) -> Value {
    merged(json!({"usage": usage(outcome.usage)}), outcome.extras_with_first())
}

/// Here the input does not count what was cached.
fn usage(Usage { prompt, cached, generated, reasoning }: Usage) -> Value {
    json!({
        "input_tokens": prompt.saturating_sub(cached),
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": cached,
        "output_tokens": generated,
        "output_tokens_details": {"thinking_tokens": reasoning},
    })
}

pub(crate) async fn count_tokens(post: Post) -> Result<Response> {
    post.prepare(|mut body| {
        body.fields.pass_over(&["stream"]);
        request::translate(&mut body)?;
        let request = body.request()?;
        Ok(json_response(&json!({"input_tokens": count(&body, &request)?})))
    })
    .await
}

/// A prompt that is too long has a count too, which is what a client wants to know.
fn count(body: &Body, request: &Request) -> Result<usize> {
    match body.app.engine.prompt_tokens(request) {
        Ok(tokens) => Ok(tokens.len()),
        Err(Error::PromptTooLong { tokens, is_exact: true, .. }) => Ok(tokens),
        Err(error) => Err(body.blame(error.into())),
    }
}
