//! Samplers and searches, timed on rows of logits with no model.

use anyhow::Result;
use serde_json::{Value, json};

use super::Target::{AtMost, Faster};
use super::{Row, binary, figure, peer};
use crate::shell::{self, command};

const LOGITS: &str = "crates/token-data/tests/data/logits.npy";
const WORKLOADS: [&str; 7] = ["greedy", "temp", "default", "top_p", "min_p", "default_penalties", "typical"];

pub(super) fn samplers() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for vocab in [49_152, 151_936, 262_144] {
        let words = format!("{LOGITS} --vocab {vocab}");
        let theirs = shell::read_json(&mut command(peer("samplers/run"), &words))?;
        let ours = shell::read_json(&mut command(binary("samplers"), &words))?;
        let micros =
            |lines: &[Value], workload| anyhow::Ok(figure(lines, &json!({"workload": workload}), "median_ns")? / 1e3);
        let read_pass = ("one read pass", micros(&theirs, "read_pass")?);
        for workload in WORKLOADS {
            let (name, time) = (format!("`{workload}`, {vocab} tokens"), micros(&ours, workload)?);
            let row = Row::new(&name, "µs", time, ("llama.cpp", micros(&theirs, workload)?), Faster(10.0));
            rows.push(if vocab == 151_936 {
                row.headline(format!("Sampler {workload}, against llama.cpp"))
            } else {
                row
            });
            if ["greedy", "default", "min_p"].contains(&workload) {
                rows.push(Row::new(name, "µs", time, read_pass, AtMost(2.5)));
            }
        }
        if vocab == 49_152 {
            rows.extend(searches(read_pass)?);
        }
    }
    Ok(rows)
}

/// Beam search's and multi-token selection's own work.
fn searches(read_pass: (&str, f64)) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let beams = shell::read_json(&mut command(binary("beam_step"), LOGITS))?;
    for width in [4, 16, 64, 256] {
        let time = figure(&beams, &json!({"width": width}), "ns_per_beam")? / 1e3;
        rows.push(Row::new(format!("Beam search, one beam of {width}"), "µs", time, read_pass, AtMost(12.0)));
    }
    let heads = shell::read_json(&mut command(binary("greedy_multi"), ""))?;
    let time = |prior| anyhow::Ok(figure(&heads, &json!({"prior": prior}), "ns_per_row")? / 1e3);
    rows.push(Row::new("`greedy-multi`, one row of logits", "µs", time(0)?, read_pass, AtMost(12.0)));
    rows.push(Row::new("The same with 1,000 prior tokens", "µs", time(1000)?, ("none", time(0)?), AtMost(1.2)));
    Ok(rows)
}
