//! Whole generation on real models.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::Target::{AtLeast, AtMost, Faster};
use super::answers::Answers;
use super::server::{converted, llama_bench};
use super::{MODEL, Outcome, RATE, Row, binary, figure, peer};
use crate::shell::{self, command};

pub(super) fn calls() -> Result<Outcome> {
    let gguf = converted(MODEL, "f16")?;
    let mut rows = Vec::new();
    for depth in [0, 4000] {
        let theirs = llama_bench(&gguf, &format!("-p 128 -n 32 -r 3 -d {depth}"))?;
        let theirs = |matching| anyhow::Ok(("`llama-bench`", figure(&theirs, &matching, "avg_ts")?));
        let ours = shell::read_json(&mut command(binary("cpu_calls"), &format!("{MODEL} {depth}")))?;
        let ours = |key| figure(&ours, &json!({}), key);
        let (one, name) = (ours("call_ms/1")?, |what| format!("{what} after {depth} tokens"));
        let decoding = Row::new(name("Decoding"), RATE, 1e3 / one, theirs(json!({"n_prompt": 0}))?, AtLeast(1.0));
        rows.extend([
            if depth == 0 { decoding.headline("Plain decoding, against llama-bench") } else { decoding },
            Row::new(name("Prefill"), RATE, ours("prefill_tokens_per_s")?, theirs(json!({"n_gen": 0}))?, AtLeast(1.0)),
            Row::new(name("A call with 5 nodes"), "ms", ours("call_ms/5")?, ("a call with 1", one), AtMost(1.3)),
        ]);
    }
    Ok(Ok(rows))
}

pub(super) fn draft_model() -> Result<Outcome> {
    let rate = |flags| anyhow::Ok(Answers::run("HuggingFaceTB/SmolLM2-1.7B-Instruct", Some("open"), flags)?.rate(""));
    let plain = ("our plain decoding", rate("-n 160 --draft none")?);
    let drafted = rate("-n 160 --draft-model HuggingFaceTB/SmolLM2-135M-Instruct")?;
    Ok(Ok(vec![Row::new("1.7B drafted by 135M, open", RATE, drafted, plain, AtLeast(1.4))]))
}

pub(super) fn beams(python: &Path) -> Result<Outcome> {
    if !shell::works(command(python, "-c").arg("import torch, transformers, ctranslate2")) {
        return Ok(Err("pass --python with a Python that has torch, transformers and ctranslate2".into()));
    }
    let theirs = shell::read_json(command(python, "").args([peer("engine/beams.py"), peer("engine/prompts.jsonl")]))?;
    let steps = theirs.iter().filter_map(|line| line["engine"].as_str().zip(line["step_ms"].as_f64()));
    let fastest = steps.min_by(|a, b| a.1.total_cmp(&b.1)).context("beams.py timed nothing")?;
    let ours = 1e3 / Answers::run(MODEL, Some("open"), "-n 40 --min-new-tokens 40 --num-beams 4")?.rate("");
    Ok(Ok(vec![Row::new("A step of 4 beams", "ms", ours, fastest, Faster(2.0))]))
}
