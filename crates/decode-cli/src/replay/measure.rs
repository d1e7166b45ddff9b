//! Plays recorded answers to the drafter as if a model were verifying its drafts.

use std::time::{Duration, Instant};

use anyhow::Result;
use decode_core::{Draft, DraftLimits, DraftStats, Drafter, History, TokenId};
use ngram_cache::{DraftCache, NgramDrafter};

pub(super) const BINS: usize = 10;

/// The nodes whose scores fell in one tenth of the range.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bin {
    pub(super) nodes: usize,
    pub(super) score_sum: f64,
    pub(super) accepted: usize,
}

#[derive(Debug, Default)]
pub(super) struct Measured {
    pub(super) budget: usize,
    pub(super) records: usize,
    pub(super) prompt_tokens: usize,
    pub(super) output_tokens: usize,
    pub(super) drafts: DraftStats,
    /// The time of each draft, the quickest first.
    pub(super) queries: Vec<Duration>,
    pub(super) inserting: Duration,
    pub(super) stored_tokens: usize,
    pub(super) resident_bytes: usize,
    pub(super) calibration: [Bin; BINS],
}

pub(super) struct Replay {
    cache: DraftCache,
    drafter: NgramDrafter,
    limits: DraftLimits,
    draft: Draft,
    /// The nodes of `draft` that the answer follows, from the root down.
    accepted: Vec<usize>,
    measured: Measured,
}

impl Replay {
    pub(super) fn new(cache: DraftCache, limits: DraftLimits) -> Self {
        let measured = Measured { budget: limits.nodes, ..Measured::default() };
        Self { drafter: cache.drafter(), cache, limits, draft: Draft::default(), accepted: Vec::new(), measured }
    }

    /// Drafts each step of the answer from the tokens before it, and leaves the whole text in the cache.
    pub(super) fn play(&mut self, prompt: &[TokenId], answer: &[TokenId]) -> Result<()> {
        let tokens = [prompt, answer].concat();
        let history = |end| History::new(&tokens[..end], prompt.len());
        self.measured.inserting += timed(|| self.drafter.start(prompt))?;
        let mut end = prompt.len();
        while end < tokens.len() {
            self.measured.queries.push(timed(|| self.drafter.draft(history(end), self.limits, &mut self.draft))?);
            let rest = &tokens[end..];
            self.follow(rest);
            self.calibrate(rest.len());
            // The model would have made the answer's last token by itself, so a guess at it gains nothing.
            self.accepted.truncate(rest.len() - 1);
            self.measured.drafts.record(self.draft.tree(), &self.accepted);
            end += self.accepted.len() + 1;
            self.measured.inserting += timed(|| self.drafter.catch_up(history(end)))?;
        }
        self.measured.inserting += timed(|| self.drafter.finish(history(end)))?;
        self.measured.records += 1;
        self.measured.prompt_tokens += prompt.len();
        self.measured.output_tokens += answer.len();
        Ok(())
    }

    /// Nothing was measured unless there was a step.
    pub(super) fn finish(self) -> Option<Measured> {
        let mut measured = self.measured;
        if measured.drafts.steps() == 0 {
            return None;
        }
        measured.queries.sort_unstable();
        measured.stored_tokens = self.cache.stats().tokens;
        measured.resident_bytes = self.cache.bytes();
        Some(measured)
    }

    /// Walks down the draft for as long as it has the `rest` of the answer.
    fn follow(&mut self, rest: &[TokenId]) {
        self.accepted.clear();
        let mut node = 0;
        for &token in rest {
            let Some(child) = self.draft.tree().child(node, token) else { break };
            self.accepted.push(child);
            node = child;
        }
    }

    /// Counts each guess in the bin of its score. One that lies past the answer's end is neither right nor wrong.
    fn calibrate(&mut self, tokens_left: usize) {
        let (tree, scores) = (self.draft.tree(), self.draft.scores());
        for node in (1..tree.len()).filter(|&node| tree.depth(node) <= tokens_left) {
            let index = (scores[node] * BINS as f32) as usize;
            let bin = &mut self.measured.calibration[index.min(BINS - 1)];
            bin.nodes += 1;
            bin.score_sum += f64::from(scores[node]);
            if self.accepted.get(tree.depth(node) - 1) == Some(&node) {
                bin.accepted += 1;
            }
        }
    }
}

fn timed<E>(work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed())
}
