//! `decode simulate`.

mod plot;

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use spec_sampler::{AcceptRates, Costs, Simulator};

use crate::flag_values::finite;
use crate::output::{Output, Usage};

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

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let usage = |error: spec_sampler::Error| Usage(error.to_string());
    // A JSON list, as `replay` and `generate` print it, will do too.
    let text = args.accept_rates.as_deref().map(str::trim);
    let text = text.map(|text| text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text));
    let listed = text.filter(|text| !text.trim().is_empty()).map_or(5, |text| text.split(',').count());
    let rates = AcceptRates::parse(text, args.nextn.unwrap_or(listed.min(AcceptRates::MAX_NEXTN))).map_err(usage)?;
    let costs = args
        .draft_cost
        .or(args.verify_cost)
        .map(|_| Costs::new(args.draft_cost.unwrap_or(0.0), args.verify_cost.unwrap_or(0.0)).map_err(usage));
    let gains = costs.transpose()?.map(|costs| (rates.speedups(costs), rates.best_nextn(costs)));
    if let (Some(path), Some((speedups, best))) = (&args.plot, &gains) {
        std::fs::write(path, plot::svg(speedups, *best)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    let mut simulator = Simulator::new(rates.clone(), args.seed);
    let simulated = (0..args.steps).map(|_| simulator.step(usize::MAX) as u64).sum::<u64>() as f64 / args.steps as f64;
    let expected = rates.expected_tokens_per_step();
    if output.is_json() {
        let mut answer = json!({
            "nextn": rates.as_slice().len(),
            "accept_rates": rates.as_slice(),
            "expected_tokens_per_step": expected,
            "tokens_per_step": simulated,
            "steps": args.steps,
        });
        if let Some((speedups, best)) = gains {
            (answer["speedup"], answer["best_nextn"]) = (speedups.into(), best.into());
        }
        return output.json(&answer);
    }
    let mut text = format!("accept rates     {rates}\n");
    writeln!(text, "tokens per step  {expected:.4} expected, {simulated:.4} over {} steps", args.steps)?;
    if let Some((speedups, best)) = gains {
        writeln!(text, "\nnextn  speed-up")?;
        for (nextn, speedup) in (1..).zip(speedups) {
            writeln!(text, "{nextn:>5}  {speedup:>7.3}x{}", if nextn == best { "  best" } else { "" })?;
        }
        if best == 0 {
            writeln!(text, "No draft length beats plain decoding.")?;
        }
    }
    output.text(&text)
}
