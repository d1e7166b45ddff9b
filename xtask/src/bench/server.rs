//! The peer's side of whole generation: native llama.cpp, and its server.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Target::Faster;
use super::{Row, cores, figure, peer};
use crate::shell::{self, command};

/// A program of the native llama.cpp, which is built on first use.
pub(super) fn native(program: &str) -> Result<PathBuf> {
    Ok(Path::new(shell::read(&mut command(peer("build-llama-cpp"), ""))?.trim()).join("bin").join(program))
}

/// A SmolLM2 model from the hub as a GGUF file of some kind, which is made on first use.
pub(super) fn converted(model: &str, kind: &str) -> Result<PathBuf> {
    Ok(shell::read(command(peer("engine/gguf"), kind).env("MODEL", model))?.trim().into())
}

/// Limits both sides to AVX2 in the programs that `work` runs.
pub(super) fn with_avx2<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let library = shell::read(&mut command(peer("build-llama-cpp-avx2"), ""))?;
    shell::with_variables(&[("DECODE_INSTRUCTION_SET", "avx2"), ("LD_LIBRARY_PATH", library.trim())], work)
}

pub(super) fn llama_bench(gguf: &Path, flags: &str) -> Result<Vec<Value>> {
    shell::read_json(command(native("llama-bench")?, &format!("-o jsonl -t {} {flags} -m", cores())).arg(gguf))
}

/// Times the peer's call of five tokens, against that in what `cpu_calls` printed.
pub(super) fn call_of_five(gguf: &Path, our_calls: &[Value], target: f64) -> Result<Row> {
    let theirs = llama_bench(gguf, "-p 5 -n 0 -r 11")?;
    let samples = theirs.first().and_then(|line| line["samples_ns"].as_array()).context("no samples_ns")?;
    let mut samples: Vec<f64> = samples.iter().filter_map(Value::as_f64).collect();
    samples.sort_by(f64::total_cmp);
    let median = samples.get(samples.len() / 2).context("llama-bench timed nothing")? / 1e6;
    let ours = figure(our_calls, &json!({}), "call_ms/5")?;
    Ok(Row::new("A call of 5", "ms", ours, ("`llama-bench`", median), Faster(target)))
}

/// What llama.cpp's server measured, by mode and category.
pub(super) struct Server(Vec<Value>);

impl Server {
    /// The listed modes, or else all.
    pub(super) fn on(gguf: &Path, requests: &[String], new_tokens: usize, modes: &str) -> Result<Self> {
        let file = shell::target().join("peer-prompts.jsonl");
        std::fs::write(&file, requests.join("\n"))?;
        let mut run = command("python3", "");
        run.arg(peer("engine/llama_server.py")).arg(native("llama-server")?).arg(gguf).arg(file);
        run.args(modes.split_whitespace()).env("MAX_TOKENS", new_tokens.to_string());
        Ok(Self(shell::read_json(&mut run)?))
    }

    pub(super) fn plain(&self, category: &str, key: &str) -> Result<(&'static str, f64)> {
        Ok(("llama.cpp", figure(&self.0, &json!({"mode": "plain", "category": category}), key)?))
    }

    pub(super) fn best_ngram(&self, category: &str) -> (&'static str, f64) {
        let modes = self.0.iter().filter(|line| line["mode"] != "plain" && line["category"] == category);
        ("its best n-gram mode", modes.filter_map(|line| line["decode_tokens_per_s"].as_f64()).fold(0.0, f64::max))
    }
}
