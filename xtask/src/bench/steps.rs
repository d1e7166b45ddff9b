//! The steps on slices, which need no model.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::Target::{AtLeast, AtMost, Faster};
use super::{Outcome, Row, binary, figure, peer};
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

pub(super) fn ngram(folder: Option<&Path>) -> Result<Outcome> {
    let Some(folder) = folder.filter(|folder| folder.is_dir()) else {
        return Ok(Err("pass --replay with a folder of recorded traffic".into()));
    };
    let mut files =
        std::fs::read_dir(std::path::absolute(folder)?)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.to_string_lossy().ends_with(".jsonl.gz"));
    files.sort();
    if files.is_empty() {
        return Ok(Err(format!("{} has no .jsonl.gz file", folder.display())));
    }
    let (mut rows, mut products) = (Vec::new(), (1.0, 1.0));
    for (file, budget) in files.iter().flat_map(|file| [(file, 8), (file, 16)]) {
        let peers = format!("--peer sglang --peer suffix-decoding --budget {budget}");
        let theirs = shell::read_json(command(peer("ngram/run"), &peers).arg(file))?;
        let ours = shell::read_json(command(binary("decode"), &format!("replay --json --budget {budget}")).arg(file))?;
        let corpus = file.file_name().unwrap_or_default().to_string_lossy().replace(".jsonl.gz", "");
        let sglang = |key| anyhow::Ok(("SGLang", figure(&theirs, &json!({"peer": "sglang"}), key)?));
        let suffix = |key| anyhow::Ok(("SuffixDecoding", figure(&theirs, &json!({"peer": "suffix-decoding"}), key)?));
        let row = |what, unit, key, other, target| {
            anyhow::Ok(Row::new(format!("`{corpus}`, {what}"), unit, figure(&ours, &json!({}), key)?, other, target))
        };
        let (a, b) = (sglang("tokens_per_step")?, suffix("tokens_per_step")?);
        let steps = row(
            format!("budget {budget}"),
            "tokens/step",
            "tokens_per_step",
            if a.1 > b.1 { a } else { b },
            AtLeast(1.0),
        )?;
        let query = sglang("query_us_mean")?;
        let query = row(format!("query at {budget}"), "µs", "query_us_mean", query, Faster(2.0))?;
        if budget == 8 {
            rows.extend([steps, query]);
            continue;
        }
        products = (products.0 * steps.ours, products.1 * steps.other);
        rows.extend([
            steps,
            query,
            row("insert".into(), "ns/token", "insert_ns_per_token", suffix("insert_ns_per_token")?, Faster(2.0))?,
            row("memory".into(), "bytes/token", "bytes_per_stored_token", ("our bound", 100.0), AtMost(1.0))?,
        ]);
    }
    let mean = |product: f64| product.powf(1.0 / files.len() as f64);
    let means = Row::new(
        "Geometric mean, budget 16",
        "tokens/step",
        mean(products.0),
        ("the best peer", mean(products.1)),
        AtLeast(1.08),
    );
    rows.push(means.headline("Tokens per step, against the best n-gram peer"));
    Ok(Ok(rows))
}
