//! One file's answer, as JSON and as text.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::measure::{BINS, Measured};

/// How the nodes with a score in one range fared.
#[derive(Serialize)]
struct CalibrationRow {
    from: f64,
    to: f64,
    nodes: usize,
    mean_score: f64,
    /// The share of the nodes that were accepted.
    accepted: f64,
}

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

    fn query_us_mean(&self) -> f64 {
        self.per_step(micros(self.queries.iter().sum()))
    }

    fn query_us_p99(&self) -> f64 {
        micros(self.queries[self.queries.len() * 99 / 100])
    }

    fn insert_ns_per_token(&self) -> f64 {
        self.inserting.as_nanos() as f64 / (self.prompt_tokens + self.output_tokens) as f64
    }

    fn bytes_per_stored_token(&self) -> f64 {
        self.resident_bytes as f64 / self.stored_tokens as f64
    }

    /// One row for each bin that has nodes.
    fn calibration_rows(&self) -> Vec<CalibrationRow> {
        let mut rows = Vec::new();
        for (index, bin) in self.calibration.iter().enumerate().filter(|(_, bin)| bin.nodes > 0) {
            rows.push(CalibrationRow {
                from: index as f64 / BINS as f64,
                to: (index + 1) as f64 / BINS as f64,
                nodes: bin.nodes,
                mean_score: bin.score_sum / bin.nodes as f64,
                accepted: bin.accepted as f64 / bin.nodes as f64,
            });
        }
        rows
    }
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

pub(super) fn json(file: &str, measured: &Measured) -> Value {
    json!({
        "file": file,
        "budget": measured.budget,
        "records": measured.records,
        "output_tokens": measured.output_tokens,
        "steps": measured.drafts.steps(),
        "tokens_per_step": measured.tokens_per_step(),
        "nodes_per_step": measured.nodes_per_step(),
        "query_us_mean": measured.query_us_mean(),
        "query_us_p99": measured.query_us_p99(),
        "insert_ns_per_token": measured.insert_ns_per_token(),
        "stored_tokens": measured.stored_tokens,
        "resident_bytes": measured.resident_bytes,
        "bytes_per_stored_token": measured.bytes_per_stored_token(),
        "advance_rates": measured.drafts.advance_rates(),
        "calibration": measured.calibration_rows(),
    })
}

pub(super) fn text(file: &str, measured: &Measured) -> Result<String> {
    let Measured { records, output_tokens, stored_tokens, budget, .. } = measured;
    let steps = measured.drafts.steps();
    let (mean, p99) = (measured.query_us_mean(), measured.query_us_p99());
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
    for CalibrationRow { from, to, nodes, mean_score, accepted } in measured.calibration_rows() {
        writeln!(text, "  {from:.1} to {to:.1}{nodes:>16}{mean_score:>12.3}{accepted:>10.3}")?;
    }
    Ok(text)
}
