//! What Chat Completions and Completions share: a list of choices in an envelope, and the fields that steer it.

use axum::response::Response;
use decode_engine::Key;
use serde::Serialize;
use serde_json::{Value, json};

use crate::fault::{Fault, Result};
use crate::http::json_response;
use crate::reply::{Choice, Ending, Events, Head, Outcome, Usage, merged};
use crate::request::Body;

pub(super) struct Envelope {
    /// What the answer, or each of its chunks, begins with.
    head: Value,
    streams_usage: bool,
}

/// A choice. Its log-probabilities can be many, and as a [`Value`] they would take ten times the memory.
#[derive(Serialize)]
pub(super) struct WithLogprobs<L> {
    #[serde(flatten)]
    pub(super) fields: Value,
    pub(super) logprobs: Option<L>,
}

#[derive(Serialize)]
struct Wrapped<'a, L> {
    #[serde(flatten)]
    head: &'a Value,
    choices: &'a [WithLogprobs<L>],
    #[serde(flatten)]
    tail: Value,
}

impl Envelope {
    /// Also reads the fields that both APIs have.
    pub(super) fn read(body: &mut Body, head: &Head, id_prefix: &str, object: &str) -> Result<Self> {
        body.read_sequences()?;
        body.read_token_limit("max_tokens")?;
        body.read_token_limit("max_completion_tokens")?;
        // Load generators send these, which vLLM and SGLang added.
        body.rename("min_tokens", Key::MinNewTokens)?;
        if body.fields.flag("ignore_eos")? {
            body.set("ignore_eos", Key::EosTokenId, json!([]))?;
        }
        let mut options = body.fields.object("stream_options")?.unwrap_or_default();
        let id = format!("{id_prefix}-{}", head.id);
        Ok(Self {
            head: json!({"id": id, "object": object, "created": head.created, "model": head.model}),
            streams_usage: options.flag("include_usage")?,
        })
    }

    pub(super) fn whole(&self, choices: &[WithLogprobs<impl Serialize>], usage: Usage, extras: Value) -> Response {
        json_response(&Wrapped { head: &self.head, choices, tail: totals(usage, extras) })
    }

    pub(super) fn chunk(&self, fields: Value, logprobs: Option<impl Serialize>, events: &mut Events) {
        let choice = WithLogprobs { fields: merged(fields, json!({"finish_reason": null})), logprobs };
        events.data(&Wrapped { head: &self.head, choices: &[choice], tail: json!({}) });
    }

    /// Ends a stream. `nothing` is what a chunk with no news holds.
    pub(super) fn close(&self, outcome: &Outcome, nothing: &Value, events: &mut Events) {
        for choice in &outcome.choices {
            let choice = WithLogprobs::<()> { fields: finished(choice, nothing.clone()), logprobs: None };
            events.data(&Wrapped { head: &self.head, choices: &[choice], tail: json!({}) });
        }
        if self.streams_usage {
            events.data(&Wrapped::<()> {
                head: &self.head,
                choices: &[],
                tail: totals(outcome.usage, outcome.extras()),
            });
        }
        events.done();
    }
}

pub(super) fn fail(fault: &Fault, events: &mut Events) {
    events.data(&fault.for_openai());
    events.done();
}

/// The fields of a choice that has ended, around its `content`.
pub(super) fn finished(choice: &Choice, content: Value) -> Value {
    let reason = match choice.ending() {
        Ending::Natural | Ending::StopString => "stop",
        Ending::ToolCalls => "tool_calls",
        Ending::CutOff => "length",
    };
    let ending = merged(json!({"finish_reason": reason}), choice.extras.clone());
    merged(merged(json!({"index": choice.index}), content), ending)
}

fn totals(Usage { prompt, cached, generated, reasoning }: Usage, extras: Value) -> Value {
    let usage = json!({
        "prompt_tokens": prompt,
        "completion_tokens": generated,
        "total_tokens": prompt + generated,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    });
    merged(json!({"usage": usage}), extras)
}
