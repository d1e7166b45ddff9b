//! `/v1/chat/completions`.

mod request;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use axum::response::Response;
use decode_engine::{Encoder, FinishReason, Key, Request, TokenId, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use super::choices::{self, Envelope, WithLogprobs};
use super::logprobs::{self, Scored};
use crate::fault::{Fault, Result};
use crate::reply::{Block, Choice, Events, Head, Outcome, Progress, Protocol};
use crate::request::Body;

pub(crate) struct Chat {
    envelope: Envelope,
    /// The choices whose first chunk has been sent.
    opened: HashSet<usize>,
    /// Present if the client wants log-probabilities.
    tokenizer: Option<Arc<dyn Encoder>>,
}

#[derive(Serialize)]
struct Logprobs<'a> {
    content: Vec<Place<'a>>,
    refusal: (),
}

#[derive(Serialize)]
struct Place<'a> {
    #[serde(flatten)]
    pick: Token<'a>,
    top_logprobs: Vec<Token<'a>>,
}

#[derive(Serialize)]
struct Token<'a> {
    token: Cow<'a, str>,
    logprob: f32,
    bytes: &'a [u8],
}

impl Protocol for Chat {
    fn read(body: &mut Body, head: Head) -> Result<(Self, Vec<Request>)> {
        let object = if head.streams { "chat.completion.chunk" } else { "chat.completion" };
        let envelope = Envelope::read(body, &head, "chatcmpl", object)?;
        let top = logprobs::read_top(body, Key::TopLogprobs.name())?;
        let has_logprobs = body.fields.flag("logprobs")? || top > Some(0);
        request::translate(body)?;
        let tokenizer = has_logprobs.then(|| body.app.engine.tokenizer().clone());
        Ok((Self { envelope, opened: HashSet::new(), tokenizer }, vec![body.request()?]))
    }

    fn whole(&self, outcome: &Outcome) -> Response {
        let written = |choice: &Choice| WithLogprobs {
            fields: choices::finished(choice, json!({"message": choice.reply.to_json()})),
            logprobs: self.logprobs((&choice.sequence).into(), choice.sequence.finish_reason),
        };
        self.envelope.whole(&outcome.choices.iter().map(written).collect::<Vec<_>>(), outcome.usage, outcome.extras())
    }

    fn open(&mut self, _: &mut Events) {}

    fn advance(&mut self, &Progress { index, delta, blocks }: &Progress<'_>, events: &mut Events) {
        // A search may find fewer sequences than were asked for, so each choice opens with its first news.
        if self.opened.insert(index) {
            let opening = json!({"index": index, "delta": {"role": "assistant", "content": ""}});
            self.envelope.chunk(opening, None::<()>, events);
        }
        let mut logprobs = self.logprobs(delta.into(), delta.finish_reason).filter(|new| !new.content.is_empty());
        for block in blocks {
            self.envelope.chunk(json!({"index": index, "delta": written(block)}), logprobs.take(), events);
        }
        if logprobs.is_some() {
            self.envelope.chunk(json!({"index": index, "delta": {}}), logprobs, events);
        }
    }

    fn close(&mut self, outcome: &Outcome, events: &mut Events) {
        self.envelope.close(outcome, &json!({"delta": {}}), events);
    }

    fn fail(&mut self, fault: &Fault, events: &mut Events) {
        choices::fail(fault, events);
    }
}

impl Chat {
    fn logprobs(&self, mut scored: Scored<'_>, finish_reason: Option<FinishReason>) -> Option<Logprobs<'_>> {
        let tokenizer = self.tokenizer.as_deref()?;
        // The end token is no part of the message.
        if let (Some(FinishReason::EndToken), [before @ .., _]) = (finish_reason, scored.tokens) {
            scored.tokens = before;
        }
        let token = |(id, logprob): (TokenId, f32)| Token {
            token: logprobs::spelled(tokenizer, id),
            logprob,
            bytes: tokenizer.bytes(id),
        };
        let places =
            scored.places().map(|(pick, top)| Place { pick: token(pick), top_logprobs: top.map(token).collect() });
        Some(Logprobs { content: places.collect(), refusal: () })
    }
}

fn written(block: &Block) -> Value {
    match block {
        Block::Reasoning(text) => json!({"reasoning_content": text}),
        Block::Text(text) => json!({"content": text}),
        Block::Call(index, ToolCall { id, name, arguments, .. }) => {
            let function = json!({"name": name, "arguments": arguments});
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
        }
    }
}
