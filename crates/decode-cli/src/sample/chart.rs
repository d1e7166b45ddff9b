//! The text answer: a bar chart of the survivors after each stage, then of the draws.

use std::fmt::{self, Write};

use anyhow::Result;
use serde_json::Value;
use token_data::{Chain, Stage, TokenId};

use super::experiment::Experiment;

/// The most tokens that get a bar of their own. The rest share one.
const MAX_BARS: usize = 10;
/// The characters in the bar of a certain token.
const BAR_WIDTH: f32 = 40.0;

pub(super) fn text(experiment: &Experiment) -> Result<String> {
    let draws = experiment.draw()?;
    let stages = experiment.chain.stages();
    let mut text = String::new();
    for applied in 0..=stages.len() {
        let stages = &stages[..applied];
        let survivors = experiment.survivors(Chain::new(stages.to_vec())?)?;
        let title = match stages.last() {
            Some(stage) => title(stage)?,
            None => "logits".to_owned(),
        };
        let (kept, all) = (survivors.len(), experiment.row.len());
        writeln!(text, "{title}: {kept} of {all} tokens, entropy {:.3} nats", entropy(&survivors))?;
        write_bars(&mut text, &survivors)?;
    }
    if let Some(nanos) = draws.ns_per_draw {
        writeln!(text, "draws: {}, {nanos:.0} ns each", experiment.draws)?;
        let total = experiment.draws as f32;
        let shares: Vec<_> = draws.counts.iter().map(|&(token, times)| (token, times as f32 / total)).collect();
        write_bars(&mut text, &shares)?;
    }
    Ok(text)
}

fn entropy(distribution: &[(TokenId, f32)]) -> f64 {
    let mut nats = 0.0;
    for &(_, p) in distribution {
        nats -= f64::from(p) * f64::from(p).ln();
    }
    nats
}

/// The stage's name and its numbers, as in `top_p p=0.9`.
fn title(stage: &Stage) -> Result<String> {
    // By way of text, so that 0.9 does not gain the digits of a wider float.
    let fields: serde_json::Map<String, Value> = serde_json::from_str(&serde_json::to_string(stage)?)?;
    let mut title = stage.name().to_owned();
    for (key, value) in fields {
        let is_unset = key == "min_keep" && value == 0;
        if value.is_number() && !is_unset {
            write!(title, " {key}={value}")?;
        }
    }
    Ok(title)
}

fn write_bars(text: &mut String, shares: &[(TokenId, f32)]) -> fmt::Result {
    let (shown, rest) = shares.split_at(shares.len().min(MAX_BARS));
    for &(token, share) in shown {
        write_bar(text, &token.to_string(), share)?;
    }
    if !rest.is_empty() {
        let together: f64 = rest.iter().map(|&(_, share)| f64::from(share)).sum();
        write_bar(text, &format!("{} more", rest.len()), together as f32)?;
    }
    writeln!(text)
}

fn write_bar(text: &mut String, label: &str, share: f32) -> fmt::Result {
    let bar = match (share * BAR_WIDTH).round() as usize {
        0 => "▏".to_owned(),
        width => "█".repeat(width),
    };
    writeln!(text, "{label:>14} {:>7.2}% {bar}", share * 100.0)
}
