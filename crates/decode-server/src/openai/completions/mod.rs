//! `/v1/completions`, which continues a text without the chat template.

mod logprobs;
mod prompts;

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::Response;
use decode_engine::{Encoder, Key, Request};
use serde_json::json;

use self::logprobs::Logprobs;
use self::prompts::Prompt;
use super::choices::{self, Envelope, WithLogprobs};
use super::logprobs::{Scored, read_top};
use crate::fault::{Fault, Result};
use crate::reply::{Choice, Events, Head, Outcome, Progress, Protocol};
use crate::request::Body;

pub(crate) struct Completions {
    envelope: Envelope,
    tokenizer: Arc<dyn Encoder>,
    prompts: Vec<Prompt>,
    sequences: usize,
    echoes: bool,
    has_logprobs: bool,
    /// For each choice that has begun to stream, the offset of its next token.
    offsets: HashMap<usize, usize>,
}

impl Protocol for Completions {
    fn read(body: &mut Body, head: Head) -> Result<(Self, Vec<Request>)> {
        let envelope = Envelope::read(body, &head, "cmpl", "text_completion")?;
        body.fields.allow_only("best_of", body.sequences)?;
        body.refuse_logprobs()?;
        let has_logprobs = read_top(body, "logprobs")?.is_some();
        let echoes = body.fields.flag("echo")?;
        if body.fields.get("suffix").is_some_and(|suffix| suffix == "") {
            body.fields.pass_over(&["suffix"]);
        }
        if echoes {
            body.fields.refuse(&["suffix"], "does not combine with echo")?;
        }
        if echoes && has_logprobs {
            if head.streams {
                return Err(Fault::unsupported("stream", "does not combine with both echo and logprobs"));
            }
            body.set("echo", Key::PromptLogprobs, true)?;
        }
        let (prompts, requests) = prompts::read(body, echoes && has_logprobs)?.into_iter().unzip();
        let (tokenizer, sequences) = (body.app.engine.tokenizer().clone(), body.sequences);
        Ok((Self { envelope, tokenizer, prompts, sequences, echoes, has_logprobs, offsets: HashMap::new() }, requests))
    }

    fn whole(&self, outcome: &Outcome) -> Response {
        let written = |choice: &Choice| {
            let text = [self.echo(choice.prompt), &choice.sequence.text].concat();
            let logprobs = self.has_logprobs.then(|| self.logprobs(choice, outcome));
            WithLogprobs { fields: choices::finished(choice, json!({"text": text})), logprobs }
        };
        // Our own fields would list the prompt's scores again.
        let extras = if self.echoes && self.has_logprobs { json!({}) } else { outcome.extras() };
        self.envelope.whole(&outcome.choices.iter().map(written).collect::<Vec<_>>(), outcome.usage, extras)
    }

    fn open(&mut self, _: &mut Events) {}

    fn advance(&mut self, &Progress { index, delta, .. }: &Progress<'_>, events: &mut Events) {
        let prompt = index / self.sequences;
        let (echo, offset) = match self.offsets.get(&index) {
            Some(&offset) => ("", offset),
            None => (self.echo(prompt), self.prompts[prompt].text.chars().count()),
        };
        let text = [echo, &delta.text].concat();
        let mut logprobs = Logprobs::new(&*self.tokenizer, offset);
        if self.has_logprobs {
            logprobs.add_generated(delta.into());
        }
        self.offsets.insert(index, logprobs.offset);
        if !text.is_empty() || !logprobs.is_empty() {
            self.envelope.chunk(json!({"index": index, "text": text}), self.has_logprobs.then_some(logprobs), events);
        }
    }

    fn close(&mut self, outcome: &Outcome, events: &mut Events) {
        self.envelope.close(outcome, &json!({"text": ""}), events);
    }

    fn fail(&mut self, fault: &Fault, events: &mut Events) {
        choices::fail(fault, events);
    }
}

impl Completions {
    fn echo(&self, prompt: usize) -> &str {
        if self.echoes { &self.prompts[prompt].text } else { "" }
    }

    fn logprobs(&self, choice: &Choice, outcome: &Outcome) -> Logprobs<'_> {
        let (prompt, answer) = (&self.prompts[choice.prompt], &outcome.answers[choice.prompt]);
        let mut logprobs = Logprobs::new(&*self.tokenizer, prompt.text.chars().count());
        if let (Some((&first, tokens)), Some(scores)) = (prompt.tokens.split_first(), &answer.prompt_logprobs) {
            let rest = Scored { tokens, logprobs: scores, top: &answer.prompt_top_logprobs };
            logprobs.add_prompt(&prompt.text, first, rest);
        }
        logprobs.add_generated((&choice.sequence).into());
        logprobs
    }
}
