//! Whole generation on real models.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::Target::{AtLeast, AtMost, Faster};
use super::answers::Answers;
use super::few_rows::step_milliseconds;
use super::server::{Server, converted, llama_bench};
use super::{MODEL, Outcome, RATE, Row, binary, figure, peer};
use crate::shell::{self, command};

const CATEGORIES: [&str; 2] = ["grounded", "open"];

pub(super) fn generation() -> Result<Outcome> {
    let server = Server::run(MODEL, "f16")?;
    let fast = Answers::run(MODEL, None, "-n 160")?;
    let plain = Answers::run(MODEL, None, "-n 160 --draft none")?;
    let theirs = |category| server.plain(category, "decode_tokens_per_s");
    let ours = |label| ("our plain decoding", plain.rate(label));
    let mut rows = Vec::new();
    for category in CATEGORIES {
        let decoding = Row::new(
            format!("Plain decoding, {category}"),
            RATE,
            plain.rate(category),
            theirs(category)?,
            AtLeast(1.0),
        );
        let prefill = server.plain(category, "prefill_tokens_per_s")?;
        let prefill = Row::new(format!("Prefill, {category}"), RATE, plain.prefill(category), prefill, AtLeast(1.0));
        rows.extend(match category {
            "grounded" => [
                decoding.headline("Plain decoding, against llama.cpp's server"),
                prefill.headline("Prefill, against llama.cpp's server"),
            ],
            _ => [decoding, prefill],
        });
    }
    let ids = fast.lines.iter().filter_map(|answer| answer["id"].as_str());
    let worst = ids
        .min_by(|a, b| (fast.rate(a) / plain.rate(a)).total_cmp(&(fast.rate(b) / plain.rate(b))))
        .context("no answers")?;
    let grounded = |other, least| Row::new("Speculation, grounded", RATE, fast.rate("grounded"), other, AtLeast(least));
    rows.extend([
        grounded(theirs("grounded")?, 2.5).headline("Grounded text, against plain llama.cpp"),
        grounded(server.best_ngram("grounded"), 1.5).headline("Grounded text, against llama.cpp's n-grams"),
        Row::new("Speculation, open", RATE, fast.rate("open"), ours("open"), AtLeast(1.1)),
        Row::new("Speculation, the prompt that gains least", RATE, fast.rate(worst), ours(worst), AtLeast(0.97)),
    ]);
    Ok(Ok(rows))
}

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
    let row = Row::new("A step of 4 beams", "ms", step_milliseconds("--num-beams 4")?, fastest, Faster(2.0));
    Ok(Ok(vec![row.headline(format!("4 beams at bf16, against {}", fastest.0))]))
}

pub(super) fn gguf() -> Result<Outcome> {
    if let Some(why) = shell::llama_cpp_obstacle() {
        return Ok(Err(why.into()));
    }
    let (server, gguf) = (Server::run(MODEL, "q8_0")?, converted(MODEL, "q8_0")?);
    let ours = |flags| Answers::run(&gguf, None, &format!("--backend llama-cpp -n 160 {flags}"));
    let (plain, fast) = (ours("--draft none")?, ours("")?);
    let theirs = |category| server.plain(category, "decode_tokens_per_s");
    let decoding = |category| {
        Ok(Row::new(
            format!("Plain decoding, {category}"),
            RATE,
            plain.rate(category),
            theirs(category)?,
            AtLeast(0.97),
        ))
    };
    let mut rows = CATEGORIES.into_iter().map(decoding).collect::<Result<Vec<_>>>()?;
    rows.extend([
        Row::new("Speculation, grounded", RATE, fast.rate("grounded"), server.best_ngram("grounded"), AtLeast(1.0)),
        Row::new("Speculation, open", RATE, fast.rate("open"), theirs("open")?, AtLeast(0.97)),
    ]);
    Ok(Ok(rows))
}
