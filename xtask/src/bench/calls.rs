//! Calls after a long context, against `llama-bench`.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::Target::{AtLeast, Faster, Lower};
use super::server::{converted, llama_bench, with_avx2};
use super::{MODEL, RATE, Row, binary, figure, has_flag};
use crate::shell::{self, command};

/// With a prompt of 128 tokens, it nearly fills the model's context.
const DEPTH: usize = 8000;
const TARGET: f64 = 2.5;

pub(super) fn run() -> Result<Vec<Row>> {
    let gguf = converted(MODEL, "q4_k_m")?;
    let (usual, [decoding, prefill]) = contest(&gguf, "")?;
    let narrow = shell::with_variables(&[("CACHE_TYPE", "q8_0")], || ours(&gguf))?;
    let (one, five) = (call(&usual, 1)?, call(&usual, 5)?);
    let mut rows = vec![
        decoding.headline("360M after 8,000 tokens, decoding"),
        prefill,
        Row::new("A call of 5", "ms", five, ("a call of 1", one), Lower),
        Row::new("A call of 1, with a cache of q8_0", "ms", call(&narrow, 1)?, ("the default cache", one), Faster(1.0)),
    ];
    if has_flag("avx512f") {
        rows.extend(with_avx2(|| contest(&gguf, ", with AVX2 alone"))?.1);
    }
    Ok(rows)
}

/// Our calls, and the rows for decoding and prefill. Each side fills its cache once.
fn contest(gguf: &Path, suffix: &str) -> Result<(Vec<Value>, [Row; 2])> {
    let (theirs, ours) = (llama_bench(gguf, &format!("-p 128 -n 16 -r 3 -d {DEPTH}"))?, ours(gguf)?);
    let row = |name, rate, matching| {
        let peer = ("`llama-bench`", figure(&theirs, &matching, "avg_ts")?);
        anyhow::Ok(Row::new(format!("{name}{suffix}"), RATE, rate, peer, AtLeast(TARGET)))
    };
    let decoding = row("Decoding", 1e3 / call(&ours, 1)?, json!({"n_prompt": 0}))?;
    let prefill = row("Prefill", figure(&ours, &json!({}), "prefill_tokens_per_s")?, json!({"n_gen": 0}))?;
    Ok((ours, [decoding, prefill]))
}

fn ours(gguf: &Path) -> Result<Vec<Value>> {
    shell::read_json(command(binary("cpu_calls"), "").arg(gguf).arg(DEPTH.to_string()))
}

/// The milliseconds of a call with this many nodes.
fn call(ours: &[Value], nodes: usize) -> Result<f64> {
    figure(ours, &json!({}), &format!("call_ms/{nodes}"))
}
