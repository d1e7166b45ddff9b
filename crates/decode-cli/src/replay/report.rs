//! One file's answer, as JSON and as text.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::measure::{BINS, Bin, Measured};

impl Measured {
    fn per_step(&self, amount: f64) -> f64 {
        amount / self.drafts.steps() as f64
    }

    fn tokens_per_step(&self) -> f64 {
        self.per_step(self.output_tokens as f64)
    }

    fn nodes_per_step(&self) -> f64 {
        self.per_step(self.drafts.drafted() as f64)
    }

    /// The mean and the 99th percentile.
    fn query_us(&self) -> [f64; 2] {
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        [self.per_step(micros(self.queries.iter().sum())), micros(self.queries[self.queries.len() * 99 / 100])]
    }

    fn insert_ns_per_token(&self) -> f64 {
        self.inserting.as_nanos() as f64 / (self.prompt_tokens + self.output_tokens) as f64
    }

    fn bytes_per_stored_token(&self) -> f64 {
        self.resident_bytes as f64 / self.stored_tokens as f64
    }

    /// The bins that have nodes, each after its range of scores.
    fn bins(&self) -> impl Iterator<Item = ([f64; 2], Bin)> {
        let ranges = (0..BINS).map(|bin| [bin, bin + 1].map(|edge| edge as f64 / BINS as f64));
        ranges.zip(self.calibration).filter(|(_, bin)| bin.nodes > 0)
    }
}

impl Bin {
    /// The mean score, and the share of the nodes that were accepted.
    fn means(self) -> [f64; 2] {
        [self.score_sum, self.accepted as f64].map(|sum| sum / self.nodes as f64)
    }
}

pub(super) fn json(file: &str, measured: &Measured) -> Value {
    let [query_us_mean, query_us_p99] = measured.query_us();
    let calibration = measured.bins().map(|([from, to], bin)| {
        let [mean_score, accepted] = bin.means();
        json!({"from": from, "to": to, "nodes": bin.nodes, "mean_score": mean_score, "accepted": accepted})
    });
    json!({
        "file": file,
        "budget": measured.budget,
        "records": measured.records,
        "output_tokens": measured.output_tokens,
        "steps": measured.drafts.steps(),
        "tokens_per_step": measured.tokens_per_step(),
        "nodes_per_step": measured.nodes_per_step(),
        "query_us_mean": query_us_mean,
        "query_us_p99": query_us_p99,
        "insert_ns_per_token": measured.insert_ns_per_token(),
        "stored_tokens": measured.stored_tokens,
        "resident_bytes": measured.resident_bytes,
        "bytes_per_stored_token": measured.bytes_per_stored_token(),
        "accept_rates": measured.drafts.advance_rates(),
        "advance_rates": measured.drafts.advance_rates(),
        "calibration": Value::from_iter(calibration),
    })
}

pub(super) fn text(file: &str, measured: &Measured) -> Result<String> {
    let Measured { records, output_tokens, stored_tokens, budget, .. } = measured;
    let (steps, [mean, p99]) = (measured.drafts.steps(), measured.query_us());
    let rates: Vec<_> = measured.drafts.advance_rates().iter().map(|rate| format!("{rate:.3}")).collect();
    let mut text = format!("{file}: {records} records, {output_tokens} output tokens, {steps} steps\n");
    writeln!(text, "  tokens per step  {:.3}", measured.tokens_per_step())?;
    writeln!(text, "  nodes per step   {:.2} of {budget}", measured.nodes_per_step())?;
    writeln!(text, "  query            {mean:.2} µs mean, {p99:.2} µs p99")?;
    writeln!(text, "  insert           {:.0} ns per token", measured.insert_ns_per_token())?;
    writeln!(
        text,
        "  memory           {:.1} bytes for each of {stored_tokens} tokens",
        measured.bytes_per_stored_token()
    )?;
    writeln!(text, "  accept rates     {}", if rates.is_empty() { "0".into() } else { rates.join(",") })?;
    writeln!(text, "  scores               nodes  mean score  accepted")?;
    for ([from, to], bin) in measured.bins() {
        let [score, accepted] = bin.means();
        writeln!(text, "  {from:.1} to {to:.1}{:>16}{score:>12.3}{accepted:>10.3}", bin.nodes)?;
    }
    Ok(text)
}
