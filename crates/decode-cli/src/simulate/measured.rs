//! The rates and the costs of speculation, from the answers of a real run.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use spec_sampler::{AcceptRates, Costs};

use crate::input;

#[derive(Deserialize)]
struct Answer {
    sequences: Vec<IgnoredAny>,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    generated_tokens: u32,
    decode_ms: f64,
    /// Only an answer with drafts has these three.
    steps: Option<u32>,
    #[serde(default)]
    draft_ms: f64,
    #[serde(default)]
    advance_rates: Vec<f64>,
}

/// Steps, and the milliseconds that they took.
#[derive(Default)]
struct Steps {
    count: f64,
    ms: f64,
}

/// The totals of all the answers.
#[derive(Default)]
pub(super) struct Measured {
    plain: Steps,
    drafted: Steps,
    draft_ms: f64,
    /// By depth, the steps that accepted a guess there.
    accepted: Vec<f64>,
}

impl Measured {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut measured = Self::default();
        for record in input::records(path)? {
            let answer = record.text.and_then(|text| Ok(serde_json::from_str(&text)?));
            let added = answer.and_then(|answer| measured.add(&answer));
            added.with_context(|| {
                format!("line {} of --answers is no usable answer of generate", record.label.line.unwrap_or_default())
            })?;
        }
        ensure!(!measured.accepted.is_empty(), "--answers holds no answer that had a guess");
        let has_plain = measured.plain.count > 0.0 && measured.plain.ms > 0.0;
        ensure!(has_plain, "--answers does not time a plain step; add an answer that was made with --draft none");
        Ok(measured)
    }

    fn add(&mut self, Answer { sequences, stats }: &Answer) -> Result<()> {
        ensure!(sequences.len() == 1, "it has {} sequences, which shared their steps", sequences.len());
        let Some(steps) = stats.steps else {
            // The first token comes from the prompt's last step.
            self.plain.count += f64::from(stats.generated_tokens.saturating_sub(1));
            self.plain.ms += stats.decode_ms;
            return Ok(());
        };
        self.drafted.count += f64::from(steps);
        self.drafted.ms += stats.decode_ms;
        self.draft_ms += stats.draft_ms;
        self.accepted.resize(self.accepted.len().max(stats.advance_rates.len()), 0.0);
        let mut reached = f64::from(steps);
        for (accepted, rate) in self.accepted.iter_mut().zip(&stats.advance_rates) {
            ensure!((0.0..=1.0).contains(rate), "it has the rate {rate}, which is not from 0 to 1");
            reached *= rate;
            *accepted += reached;
        }
        Ok(())
    }

    pub(super) fn rates(&self, nextn: Option<usize>) -> Result<AcceptRates, spec_sampler::Error> {
        let reached = std::iter::once(&self.drafted.count).chain(&self.accepted);
        let rates = self.accepted.iter().zip(reached).map(|(accepted, reached)| accepted / reached.max(1.0));
        AcceptRates::new(rates, nextn.unwrap_or(self.depth()))
    }

    /// All that a step took beyond a plain one is spread evenly over the depth of the drafts.
    pub(super) fn costs(&self) -> Result<Costs, spec_sampler::Error> {
        let plain_ms = self.plain.ms / self.plain.count * self.drafted.count;
        let per_level = |ms: f64| ms.max(0.0) / plain_ms / self.depth() as f64;
        Costs::new(per_level(self.draft_ms), per_level(self.drafted.ms - self.draft_ms - plain_ms))
    }

    fn depth(&self) -> usize {
        self.accepted.len().min(AcceptRates::MAX_NEXTN)
    }
}
