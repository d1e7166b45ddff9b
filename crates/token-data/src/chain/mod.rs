//! A list of stages with the state of one sequence.

mod draw;
mod feedback;
mod pool;
mod recent;
mod sampler;
#[cfg(feature = "serde")]
mod state;

use std::fmt;

use decode_core::Rng;
use decode_core::row::keep_best;

use crate::device::Opening;
use crate::plain::{self, Context};
use crate::scratch::{Scratch, Source};
use crate::stage::Kind;
use crate::{Error, Result, Row, Stage, TokenDataArray, TokenId};
use feedback::{Feedback, Offer};
use pool::Pool;
use recent::RecentTokens;
#[cfg(feature = "serde")]
pub use state::ChainState;

/// A chain may come from a client, and each stage can cost a pass over the row. Real chains have about ten.
const MAX_STAGES: usize = 256;
/// Listing a distribution runs the chain once for each way that its coins can fall.
const MAX_COINS: usize = 4;

/// Stages in order, then a draw from the softmax over what they leave. It follows one sequence at a time.
///
/// A clone carries on exactly as the original would, random draws included. [`reset`](Self::reset) sets apart the
/// clones of a chain that was given no seed. Clones share their stages' lists and their buffers, so they are small.
#[derive(Clone)]
pub struct Chain {
    stages: Vec<Stage>,
    /// The stages that do something.
    steps: Vec<Kind>,
    /// How they begin, if a device can spare them the row.
    opening: Option<Opening>,
    seed: Option<u64>,
    rng: Rng,
    recent: RecentTokens,
    feedback: Feedback,
    /// With feedback, the distribution of the last row, in which `commit` looks its token up.
    offered: Offer,
    /// The storage of offers that have been learned from.
    spare_offers: Pool<Offer>,
    scratch: Pool<Box<Scratch>>,
}

impl Chain {
    /// A chain that runs `stages` and then draws, with a random seed. With no stage it draws from the plain softmax.
    pub fn new(stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        let stages: Vec<Stage> = stages.into_iter().collect();
        check_count("stages", stages.len(), MAX_STAGES)?;
        stages.iter().try_for_each(Stage::check)?;
        let steps: Vec<Kind> = stages.iter().filter_map(|stage| stage.kind().simplified()).collect();
        check_count("xtc stages with a probability below 1", steps.iter().filter_map(Kind::chance).count(), MAX_COINS)?;
        if let Some([stage, next]) = steps.windows(2).find(|pair| pair[0].has_feedback()) {
            return Err(Error::StageAfterDraw { stage: stage.name(), next: next.name() });
        }
        let recent = RecentTokens::new(steps.iter().map(Kind::lookback).max().unwrap_or(0));
        let feedback = Feedback::new(&steps);
        let mut chain = Self {
            stages,
            opening: Opening::of(&steps),
            steps,
            seed: None,
            rng: Rng::new(Rng::random_seed()),
            recent,
            feedback,
            offered: Offer::new(feedback),
            spare_offers: Pool::new(),
            scratch: Pool::new(),
        };
        chain.start(&[]);
        Ok(chain)
    }

    /// A chain that runs `stages` and then picks the largest logit: `stages` followed by a temperature of 0.
    pub fn greedy(stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        Self::new(stages.into_iter().chain([Stage::temp(0.0)]))
    }

    /// Fixes the random draws: the same seed and rows give the same tokens, at any SIMD level.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), rng: Rng::new(seed), ..self }
    }

    /// The stages, as given.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Mirostat's running limit on surprise, in bits, if the chain has one.
    pub fn mu(&self) -> Option<f32> {
        match self.feedback {
            Feedback::Mirostat { mu, .. } => Some(mu),
            _ => None,
        }
    }

    /// Fails if a stage names a token id of `vocab_size` or more. Unchecked, such ids are ignored.
    pub fn check_vocab_size(&self, vocab_size: usize) -> Result<()> {
        self.stages.iter().try_for_each(|stage| stage.check_vocab_size(vocab_size))
    }

    /// Begins a sequence after `prompt`, forgetting any earlier one. The random draws carry on.
    pub fn start(&mut self, prompt: &[TokenId]) {
        self.recent.start(prompt);
        self.feedback = Feedback::new(&self.steps);
        self.offered.clear();
        for step in &mut self.steps {
            if let Kind::Custom(stage) = step {
                stage.start(prompt);
            }
        }
    }

    /// Forgets the sequence, and goes back to the first draw of the seed. If none was given, it takes a new random one.
    pub fn reset(&mut self) {
        self.start(&[]);
        self.rng = Rng::new(self.seed.unwrap_or_else(Rng::random_seed));
    }

    /// Picks a token. That uses up a random draw, but the history changes only on [`commit`](Self::commit).
    pub fn sample<'a>(&mut self, row: impl Into<Row<'a>>) -> Result<TokenId> {
        self.sample_from(Source::Row(row.into()))
    }

    /// Adds `token` to the sequence. Mirostat and adaptive-p learn from it if the row last sampled or listed could have
    /// given it.
    pub fn commit(&mut self, token: TokenId) {
        self.recent.push(token);
        self.feedback.learn(token, &self.offered);
        if self.offered.has_storage() {
            self.spare_offers.put(std::mem::replace(&mut self.offered, Offer::new(self.feedback)));
        }
        for step in &mut self.steps {
            if let Kind::Custom(stage) = step {
                stage.commit(token);
            }
        }
    }

    /// Replaces `out` with what [`sample`](Self::sample) draws from: every token whose probability is above zero, in
    /// any order. It uses no random draw, so for XTC it gives the mixture of running and not running.
    ///
    /// Listing a row before or after sampling it changes no token, then or later.
    pub fn distribution<'a>(&mut self, row: impl Into<Row<'a>>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        self.distribution_from(Source::Row(row.into()), out)
    }

    /// Replaces `out` with the `n` likeliest tokens and their log-probabilities, best first, before any mask or stage.
    pub fn top_logprobs_before<'a>(&mut self, row: impl Into<Row<'a>>, n: usize, out: &mut Vec<(TokenId, f32)>) {
        let row = row.into().masked(None);
        let softmax = self.scratch.lend(|scratch| {
            let Scratch { peaks, copy, .. } = &mut **scratch;
            let mut scanned = peaks.scan(row.as_slice().unwrap_or_else(|| row.copy_into(copy)));
            scanned.top_k(n, out);
            scanned.log_softmax()
        });
        for (_, logit) in out {
            *logit = softmax.of(*logit);
        }
    }

    /// Replaces `out` with the `n` likeliest tokens and their log-probabilities, best first, after the last stage.
    pub fn top_logprobs_after<'a>(
        &mut self,
        row: impl Into<Row<'a>>,
        n: usize,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        self.list_into(Source::Row(row.into()), out)?;
        keep_best(out, n);
        for (_, p) in out {
            *p = p.ln();
        }
        Ok(())
    }

    /// Runs the stages on `candidates` one by one, sets each `p`, and selects a token, as `llama_sampler_apply` does.
    ///
    /// This is the plain path. [`sample`](Self::sample) is far faster on a whole row; it draws from the same
    /// distribution, but not the same token for a given seed.
    pub fn apply(&mut self, candidates: &mut TokenDataArray) -> Result<TokenId> {
        let (mut rng, coins) = self.toss();
        self.offered.clear();
        candidates.select(None);
        plain::ban_nan(candidates);
        let vocab_size = candidates.len();
        let context = Context { history: self.recent.history(), vocab_size, aim: self.feedback.aim(), coins };
        self.scratch.lend(|scratch| plain::run(&mut self.steps, candidates, None, context, &mut scratch.edits))?;
        if self.feedback.is_none() {
            candidates.softmax();
        } else {
            self.offered = self.empty_offer();
            self.offered.add(candidates, 1.0, vocab_size);
        }
        let index = plain::pick(candidates.iter().map(|candidate| candidate.p), rng.uniform())?;
        candidates.select(index);
        Ok(candidates[index].id)
    }
}

fn check_count(what: &'static str, count: usize, limit: usize) -> Result<()> {
    if count > limit { Err(Error::TooManyStages { what, count, limit }) } else { Ok(()) }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain").field("stages", &self.stages).field("seed", &self.seed).finish_non_exhaustive()
    }
}
