//! `decode simulate`.

mod measured;
mod plot;

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use measured::Measured;
use serde_json::{Value, json};
use spec_sampler::{AcceptRates, Costs, Simulator};

use crate::flag_values::finite;
use crate::output::{Output, Usage};

/// How many rates the library assumes where none are given.
const DEFAULT_NEXTN: usize = 5;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(allow_negative_numbers = true, group = clap::ArgGroup::new("costs").multiple(true))]
pub(crate) struct Args {
    /// The draft length, from 1 to 64 [default: as many as there are rates]
    #[arg(long, value_name = "N")]
    nextn: Option<usize>,
    /// The chance of each draft token, given that those before it were accepted [default: 0.85,0.3,0,0,0]
    #[arg(long, value_name = "RATES", allow_hyphen_values = true)]
    accept_rates: Option<String>,
    /// Take the costs, and the rates unless they are given, from answers of `generate --json` with and without drafts
    /// (- for standard input)
    #[arg(long, value_name = "FILE", group = "costs", conflicts_with_all = ["draft_cost", "verify_cost"])]
    answers: Option<PathBuf>,
    /// Steps to simulate
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=100_000_000))]
    steps: u64,
    /// Fix the random draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The cost of drafting one token, as a fraction of a plain step
    #[arg(long, value_name = "X", value_parser = finite, group = "costs")]
    draft_cost: Option<f64>,
    /// The cost of verifying one more token, as a fraction of a plain step
    #[arg(long, value_name = "X", value_parser = finite, group = "costs")]
    verify_cost: Option<f64>,
    /// Draw the speed-up by draft length
    #[arg(long, value_name = "FILE.svg", requires = "costs")]
    plot: Option<PathBuf>,
}

/// What the simulation found.
struct Prediction {
    rates: AcceptRates,
    steps: u64,
    simulated_tokens_per_step: f64,
    /// Known only where costs were given.
    gains: Option<Gains>,
}

struct Gains {
    costs: Costs,
    /// The speed-up over plain decoding for each draft length, from 1.
    speedups: Vec<f64>,
    /// The length that gains most, or 0 if none gains.
    best_nextn: usize,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let usage = |error: spec_sampler::Error| Usage(error.to_string());
    let measured = args.answers.as_deref().map(Measured::read).transpose()?;
    let rates = match &measured {
        Some(measured) if args.accept_rates.is_none() => measured.rates(args.nextn),
        _ => args.rates(),
    };
    let rates = rates.map_err(usage)?;
    let costs = measured.map_or_else(|| args.costs(), |measured| measured.costs().map(Some)).map_err(usage)?;
    let gains =
        costs.map(|costs| Gains { costs, speedups: rates.speedups(costs), best_nextn: rates.best_nextn(costs) });
    if let (Some(path), Some(gains)) = (&args.plot, &gains) {
        std::fs::write(path, plot::svg(gains)?).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let mut simulator = Simulator::new(rates.clone(), args.seed);
    let mut tokens = 0;
    for _ in 0..args.steps {
        tokens += simulator.step(usize::MAX) as u64;
    }
    let simulated_tokens_per_step = tokens as f64 / args.steps as f64;
    let prediction = Prediction { rates, steps: args.steps, simulated_tokens_per_step, gains };
    if output.is_json() { output.json(&prediction.json()) } else { output.text(&prediction.text()?) }
}

impl Args {
    fn rates(&self) -> Result<AcceptRates, spec_sampler::Error> {
        let text = self.accept_rates.as_deref().unwrap_or_default().trim();
        if text.is_empty() {
            return AcceptRates::parse(None, self.nextn.unwrap_or(DEFAULT_NEXTN));
        }
        // `replay` and `generate` print a JSON list. It is empty for a run that never had a guess.
        let list = match text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
            Some(inner) if inner.trim().is_empty() => "0",
            Some(inner) => inner,
            None => text,
        };
        let listed = list.split(',').count().min(AcceptRates::MAX_NEXTN);
        AcceptRates::parse(Some(list), self.nextn.unwrap_or(listed))
    }

    fn costs(&self) -> Result<Option<Costs>, spec_sampler::Error> {
        if self.draft_cost.is_none() && self.verify_cost.is_none() {
            return Ok(None);
        }
        Costs::new(self.draft_cost.unwrap_or(0.0), self.verify_cost.unwrap_or(0.0)).map(Some)
    }
}

impl Prediction {
    fn json(&self) -> Value {
        let mut answer = json!({
            "nextn": self.rates.as_slice().len(),
            "accept_rates": self.rates.as_slice(),
            "expected_tokens_per_step": self.rates.expected_tokens_per_step(),
            "tokens_per_step": self.simulated_tokens_per_step,
            "steps": self.steps,
        });
        if let Some(gains) = &self.gains {
            answer["draft_cost"] = json!(gains.costs.draft());
            answer["verify_cost"] = json!(gains.costs.verify());
            answer["speedup"] = json!(gains.speedups);
            answer["best_nextn"] = json!(gains.best_nextn);
        }
        answer
    }

    fn text(&self) -> Result<String> {
        let Self { rates, steps, simulated_tokens_per_step: simulated, gains } = self;
        let expected = rates.expected_tokens_per_step();
        let mut text = format!("accept rates     {rates}\n");
        writeln!(text, "tokens per step  {expected:.4} expected, {simulated:.4} over {steps} steps")?;
        let Some(gains) = gains else { return Ok(text) };

        writeln!(text, "cost of a guess  {:.4} to make, {:.4} to check", gains.costs.draft(), gains.costs.verify())?;
        writeln!(text, "\nnextn  speed-up")?;
        for (nextn, speedup) in (1..).zip(&gains.speedups) {
            let mark = if nextn == gains.best_nextn { "  best" } else { "" };
            writeln!(text, "{nextn:>5}  {speedup:>7.3}x{mark}")?;
        }
        if gains.best_nextn == 0 {
            writeln!(text, "No draft length beats plain decoding.")?;
        }
        Ok(text)
    }
}
