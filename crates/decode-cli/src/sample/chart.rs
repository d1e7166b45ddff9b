//! The text answer: a bar chart of the survivors after each stage, then of the draws.

use std::fmt::Write;

use anyhow::Result;
use serde_json::Value;
use token_data::{Chain, Stage, TokenId};

use super::{Draws, Request};

const BARS: usize = 10;
const BAR_WIDTH: f32 = 40.0;

pub(super) fn text(request: &Request, draws: &Draws) -> Result<String> {
    let (stages, mut text) = (request.chain.stages(), String::new());
    for done in 0..=stages.len() {
        let survivors = request.survivors(&mut request.primed(Chain::new(stages[..done].to_vec())?))?;
        let title = stages[..done].last().map_or(Ok("logits".to_owned()), title)?;
        let entropy = survivors.iter().fold(0.0, |sum, &(_, p)| sum - f64::from(p) * f64::from(p).ln());
        writeln!(text, "{title}: {} of {} tokens, entropy {entropy:.3} nats", survivors.len(), request.row.len())?;
        bars(&mut text, &survivors)?;
    }
    if let Some(nanos) = draws.ns_per_draw {
        writeln!(text, "draws: {}, {nanos:.0} ns each", request.draws)?;
        let share = |&(token, times): &(TokenId, u32)| (token, times as f32 / request.draws as f32);
        bars(&mut text, &draws.counts.iter().map(share).collect::<Vec<_>>())?;
    }
    Ok(text)
}

/// The stage's name and its numbers, as in `top_p p=0.9`.
fn title(stage: &Stage) -> Result<String> {
    // By way of text, so that 0.9 does not gain the digits of a wider float.
    let fields: serde_json::Map<String, Value> = serde_json::from_str(&serde_json::to_string(stage)?)?;
    let shown = fields.iter().filter(|&(key, value)| value.is_number() && !(key == "min_keep" && *value == 0));
    Ok(shown.fold(stage.name().to_owned(), |title, (key, value)| format!("{title} {key}={value}")))
}

fn bars(text: &mut String, shares: &[(TokenId, f32)]) -> Result<()> {
    let mut line = |label: &dyn std::fmt::Display, share: f32| {
        let bar = "█".repeat((share * BAR_WIDTH).round() as usize);
        writeln!(text, "{label:>14} {:>7.2}% {}", share * 100.0, if bar.is_empty() { "▏" } else { &bar })
    };
    let (shown, rest) = shares.split_at(shares.len().min(BARS));
    shown.iter().try_for_each(|(token, share)| line(token, *share))?;
    if !rest.is_empty() {
        line(&format!("{} more", rest.len()), rest.iter().map(|&(_, share)| f64::from(share)).sum::<f64>() as f32)?;
    }
    Ok(writeln!(text)?)
}
