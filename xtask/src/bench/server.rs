//! The peer's side of whole generation: native llama.cpp, and its server.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::answers::prompts;
use super::{figure, peer};
use crate::shell::{self, command};

/// The folder of the native llama.cpp, and a hub model as a GGUF file of some kind. Both are made on first use.
pub(super) fn native(model: &str, kind: &str) -> Result<(PathBuf, PathBuf)> {
    let build = shell::read(&mut command(peer("build-llama-cpp"), ""))?;
    let gguf = shell::read(command(peer("engine/gguf"), kind).env("MODEL", model))?;
    Ok((build.trim().into(), gguf.trim().into()))
}

/// What llama.cpp's server measured, by mode and category.
pub(super) struct Server(Vec<Value>);

impl Server {
    /// Every mode on every prompt, with answers of up to 160 tokens.
    pub(super) fn run(model: &str, kind: &str) -> Result<Self> {
        Self::on(model, kind, &prompts(None)?, 160, "")
    }

    /// The listed modes, or else all.
    pub(super) fn on(model: &str, kind: &str, requests: &[String], new_tokens: usize, modes: &str) -> Result<Self> {
        let file = shell::target().join("peer-prompts.jsonl");
        std::fs::write(&file, requests.join("\n"))?;
        let mut run = command(peer("engine/run"), kind);
        run.arg(file).args(modes.split_whitespace()).env("MODEL", model).env("MAX_TOKENS", new_tokens.to_string());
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
