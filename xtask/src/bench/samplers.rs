//! Samplers, timed on rows of logits with no model.

use anyhow::Result;
use serde_json::{Value, json};

use super::Target::Faster;
use super::{Row, binary, figure, peer};
use crate::shell::{self, command};

const LOGITS: &str = "crates/token-data/tests/data/logits.npy";
const VOCAB_SIZE: usize = 151_936;
/// The drivers' names for some of their chains, and ours.
const CHAINS: [(&str, &str); 4] = [
    ("greedy", "Greedy"),
    ("top_p", "Top-p"),
    ("default", "llama.cpp's default chain"),
    ("default_penalties", "The same with penalties"),
];

pub(super) fn run() -> Result<Vec<Row>> {
    let words = format!("{LOGITS} --vocab {VOCAB_SIZE}");
    let theirs = shell::read_json(&mut command(peer("samplers/run"), &words))?;
    let ours = shell::read_json(&mut command(binary("samplers"), &words))?;
    let row = |(chain, name)| {
        let micros = |lines: &[Value]| anyhow::Ok(figure(lines, &json!({"workload": chain}), "median_ns")? / 1e3);
        let row = Row::new(name, "µs", micros(&ours)?, ("llama.cpp", micros(&theirs)?), Faster(10.0));
        Ok(if chain == "default" { row.headline("Sampling a token, against llama.cpp") } else { row })
    };
    CHAINS.into_iter().map(row).collect()
}
