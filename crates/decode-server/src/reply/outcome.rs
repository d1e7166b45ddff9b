//! All that a request produced, in the terms that the APIs share.

use std::collections::BTreeMap;

use decode_engine::{Answer, FinishReason, Handle, Reply, Sequence, json};
use serde_json::{Map, Value};

use super::blocks::Transcript;
use super::{Block, merged};
use crate::LogEntry;

pub(crate) struct Outcome {
    pub(crate) choices: Vec<Choice>,
    /// The answer to each prompt, without its sequences.
    pub(crate) answers: Vec<Answer>,
    pub(crate) usage: Usage,
}

pub(crate) struct Choice {
    pub(crate) index: usize,
    /// Which prompt it answers.
    pub(crate) prompt: usize,
    pub(crate) sequence: Sequence,
    pub(crate) reply: Reply,
    pub(crate) blocks: Vec<Block>,
    /// An object with what our own keys add to it.
    pub(crate) extras: Value,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) prompt: usize,
    /// A part of `prompt`.
    pub(crate) cached: usize,
    pub(crate) generated: usize,
    /// A part of `generated`.
    pub(crate) reasoning: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Natural,
    StopString,
    ToolCalls,
    /// A limit on tokens or time ended it.
    CutOff,
}

impl Outcome {
    pub(super) fn new(
        engine: &Handle,
        mut answers: Vec<Answer>,
        count: usize,
        mut transcripts: BTreeMap<usize, Transcript>,
    ) -> Self {
        let (mut choices, mut usage) = (Vec::new(), Usage::default());
        for (prompt, answer) in answers.iter_mut().enumerate() {
            usage.prompt += answer.stats.prompt_tokens;
            usage.cached += answer.stats.cached_tokens;
            for (rank, sequence) in std::mem::take(&mut answer.sequences).into_iter().take(count).enumerate() {
                let index = prompt * count + rank;
                let Transcript { reply, blocks, .. } = transcripts.remove(&index).unwrap_or_default();
                usage.generated += sequence.tokens.len();
                // The parser gives text, so this is the tokenizer's count of it.
                let reasoning = engine.tokenize(&reply.reasoning, false).map_or(0, |tokens| tokens.len());
                usage.reasoning += reasoning.min(sequence.tokens.len());
                let extras = extras(answer, rank, &sequence);
                choices.push(Choice { index, prompt, sequence, reply, blocks, extras });
            }
        }
        Self { choices, answers, usage }
    }

    /// An object with the engine's own fields of the answer, such as `stats`. It is empty if there are several prompts.
    pub(crate) fn extras(&self) -> Value {
        let [answer] = self.answers.as_slice() else { return Map::new().into() };
        let mut fields = json::fields(&answer.results());
        let is_empty = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
        fields.retain(|_, value| !is_empty(value));
        fields.into()
    }

    /// The same with those of the first choice, for an API that has only one.
    pub(crate) fn extras_with_first(&self) -> Value {
        merged(self.extras(), self.choices.first().map(|choice| choice.extras.clone()).unwrap_or_default())
    }

    pub(crate) fn first_blocks(&self) -> &[Block] {
        self.choices.first().map_or(&[], |choice| &choice.blocks)
    }

    pub(super) fn record(&self, entry: &mut LogEntry) {
        entry.prompt_tokens = self.usage.prompt;
        entry.cached_tokens = self.usage.cached;
        for drafts in self.answers.iter().filter_map(|answer| answer.stats.drafts.as_ref()) {
            entry.drafted += drafts.drafted();
            entry.accepted += drafts.accepted();
        }
    }
}

fn extras(answer: &Answer, rank: usize, sequence: &Sequence) -> Value {
    let probability = answer.probabilities.as_ref().and_then(|shares| shares.get(rank));
    let fields = [
        ("score", answer.is_ranked.then(|| json::number(sequence.score))),
        ("probability", probability.map(|&share| json::number(share))),
        ("constraint_unmet", sequence.constraint_unmet.then_some(true.into())),
        ("unfinished_call", answer.messages.get(rank).filter(|reply| reply.has_unfinished_call).map(|_| true.into())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

impl Choice {
    pub(crate) fn ending(&self) -> Ending {
        match self.sequence.finish_reason {
            Some(FinishReason::Length | FinishReason::Time | FinishReason::Cancelled) => Ending::CutOff,
            _ if !self.reply.tool_calls.is_empty() => Ending::ToolCalls,
            Some(FinishReason::StopString) => Ending::StopString,
            _ => Ending::Natural,
        }
    }
}
