//! A checked request of `decode sample`, and what its chain does.

use std::cmp::Reverse;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use decode_engine::json::number;
use serde_json::{Value, json};
use token_data::{Chain, TokenId};

use super::{Options, logits};

pub(super) const MAX_DRAWS: u64 = 10_000_000;
/// The bound on draws times the row's length, which is what the time depends on.
const MAX_LOGITS_READ: u64 = 1_000_000_000_000;
/// How many of the likeliest tokens the JSON answer lists.
const LISTED_TOKENS: usize = 20;

pub(super) struct Experiment {
    pub(super) row: Vec<f32>,
    pub(super) chain: Chain,
    history: Vec<TokenId>,
    pub(super) draws: u64,
}

pub(super) struct Draws {
    /// How often each token came up, most often first.
    pub(super) counts: Vec<(TokenId, u32)>,
    /// There is none without a draw.
    pub(super) ns_per_draw: Option<f64>,
}

impl Experiment {
    pub(super) fn new(options: Options) -> Result<Self> {
        let draws = options.draws.unwrap_or(1);
        ensure!(draws <= MAX_DRAWS, "draws: {draws} is over the limit of {MAX_DRAWS}");
        let logits = options.logits.context("there are no `logits`; give a list or a file")?;
        let row = logits::read(&logits).context("logits")?;
        ensure!(!row.is_empty(), "logits: the list is empty, so no token can be picked");
        let most = MAX_LOGITS_READ / row.len() as u64;
        ensure!(draws <= most, "draws: {draws} is over the limit of {most} for a row of {} logits", row.len());

        let mut chain = match options.chain {
            Some(chain) => chain,
            None => Chain::new([])?,
        };
        if let Some(seed) = options.seed {
            chain = chain.seed(seed);
        }
        Ok(Self { row, chain, history: options.history.unwrap_or_default(), draws })
    }

    /// What `chain` would draw from after the history, likeliest first.
    pub(super) fn survivors(&self, chain: Chain) -> Result<Vec<(TokenId, f32)>> {
        let mut survivors = Vec::new();
        self.after_history(chain).distribution(&self.row, &mut survivors)?;
        survivors
            .sort_unstable_by(|(token, p), (other_token, other_p)| other_p.total_cmp(p).then(token.cmp(other_token)));
        Ok(survivors)
    }

    pub(super) fn draw(&self) -> Result<Draws> {
        let mut chain = self.after_history(self.chain.clone());
        // Listing uses no random draw, and leaves the chain's buffers warm for the clock.
        chain.distribution(&self.row, &mut Vec::new())?;
        let mut times_drawn = vec![0; self.row.len()];
        let start = Instant::now();
        for _ in 0..self.draws {
            times_drawn[chain.sample(&self.row)? as usize] += 1;
        }
        let nanos = start.elapsed().as_nanos() as f64;
        let ns_per_draw = (self.draws > 0).then(|| (nanos / self.draws as f64).round());

        let mut counts: Vec<_> = (0..).zip(times_drawn).filter(|&(_, times)| times > 0).collect();
        counts.sort_by_key(|&(_, times)| Reverse(times));
        Ok(Draws { counts, ns_per_draw })
    }

    pub(super) fn json(&self) -> Result<Value> {
        let survivors = self.survivors(self.chain.clone())?;
        let top: Vec<_> = survivors.iter().take(LISTED_TOKENS).map(|&(token, p)| (token, number(p))).collect();
        let draws = self.draw()?;
        Ok(json!({"count": survivors.len(), "top": top, "drawn": draws.counts, "ns_per_draw": draws.ns_per_draw}))
    }

    fn after_history(&self, mut chain: Chain) -> Chain {
        for &token in &self.history {
            chain.commit(token);
        }
        chain
    }
}
