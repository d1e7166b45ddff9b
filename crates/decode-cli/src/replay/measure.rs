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
    accepted: Vec<usize>,
    measured: Measured,
}

impl Replay {
    pub(super) fn new(cache: DraftCache, limits: DraftLimits) -> Self {
        let measured = Measured { budget: limits.nodes, ..Measured::default() };
        Self { drafter: cache.drafter(), cache, limits, draft: Draft::default(), accepted: Vec::new(), measured }
    }

    pub(super) fn record(&mut self, prompt: &[TokenId], answer: &[TokenId]) -> Result<()> {
        let tokens = [prompt, answer].concat();
        let history = |end| History::new(&tokens[..end], prompt.len());
        self.measured.inserting += timed(|| self.drafter.start(prompt))?;
        let mut end = prompt.len();
        while end < tokens.len() {
            self.measured.queries.push(timed(|| self.drafter.draft(history(end), self.limits, &mut self.draft))?);
            end += self.verify(&tokens[end..]);
            self.measured.inserting += timed(|| self.drafter.catch_up(history(end)))?;
        }
        self.measured.inserting += timed(|| self.drafter.finish(history(end)))?;
        self.measured.records += 1;
        self.measured.prompt_tokens += prompt.len();
        self.measured.output_tokens += answer.len();
        Ok(())
    }

    /// Nothing was measured unless there was a step.
    pub(super) fn finish(mut self) -> Option<Measured> {
        self.measured.queries.sort_unstable();
        let (stored_tokens, resident_bytes) = (self.cache.stats().tokens, self.cache.bytes());
        (self.measured.drafts.steps() > 0).then_some(Measured { stored_tokens, resident_bytes, ..self.measured })
    }

    /// Judges the draft by the `rest` of the answer, and returns the tokens that the step gains.
    fn verify(&mut self, rest: &[TokenId]) -> usize {
        let (tree, scores) = (self.draft.tree(), self.draft.scores());
        self.accepted.clear();
        self.accepted.extend(rest.iter().scan(0, |node, &token| {
            *node = tree.child(*node, token)?;
            Some(*node)
        }));
        // What lies past the answer's end is neither right nor wrong.
        for node in (1..tree.len()).filter(|&node| tree.depth(node) <= rest.len()) {
            let bin = &mut self.measured.calibration[((scores[node] * BINS as f32) as usize).min(BINS - 1)];
            bin.nodes += 1;
            bin.score_sum += f64::from(scores[node]);
            bin.accepted += usize::from(self.accepted.get(tree.depth(node) - 1) == Some(&node));
        }
        // The model would have made the answer's last token by itself, so a guess at it gains nothing.
        self.accepted.truncate(rest.len() - 1);
        self.measured.drafts.record(tree, &self.accepted);
        self.accepted.len() + 1
    }
}

fn timed<E>(work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
    let started = Instant::now();
    work().map(|()| started.elapsed())
}
