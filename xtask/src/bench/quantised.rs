//! Quantised GGUF files on our own runner, and on native llama.cpp.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Target::{AtLeast, AtMost, Faster, Lower, Within};
use super::answers::{Answers, prompts};
use super::server::{Server, native};
use super::{MODEL, Outcome, RATE, Row, binary, cores, figure, peer};
use crate::shell::{self, command};

/// A file, and how it is measured.
pub(super) struct Case {
    model: &'static str,
    size: &'static str,
    kind: &'static str,
    /// How many of each category's prompts are used, and the most tokens of an answer.
    prompts: usize,
    new_tokens: usize,
    /// The ratio that plain decoding should reach.
    plain_target: f64,
    first_token_seconds: Option<f64>,
}

pub(super) const Q8_0: Case = Case {
    model: MODEL,
    size: "360M",
    kind: "q8_0",
    prompts: usize::MAX,
    new_tokens: 160,
    plain_target: 1.4,
    first_token_seconds: Some(2.0),
};
pub(super) const Q4_K_M: Case = Case { kind: "q4_k_m", ..Q8_0 };
pub(super) const Q4_0: Case = Case { kind: "q4_0", plain_target: 1.2, ..Q8_0 };
/// The smaller model's rows are no multiple of 256, so its q4_k_m file is mostly Q5_0. This one's is mostly Q4_K.
pub(super) const LARGE_Q4_K_M: Case = Case {
    model: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    size: "1.7B",
    prompts: 2,
    new_tokens: 96,
    first_token_seconds: None,
    ..Q4_K_M
};

const MEGABYTE: f64 = 1e6;
/// The resident size should stay within this share of the file, and this much more. That leaves no room of its own
/// for the KV cache.
const MEMORY_FACTOR: f64 = 1.25;
const MEMORY_ALLOWANCE: f64 = 150.0 * MEGABYTE;

/// The prompt that the peer's first token is timed on, too.
const FIRST_PROMPT: &str = "Why is the sea salty?";

impl Case {
    pub(super) fn speed(&self) -> Result<Outcome> {
        let (_, gguf) = self.files()?;
        let (grounded, open) = (self.requests("grounded")?, self.requests("open")?);
        let all = [grounded.clone(), open].concat();
        let ours = |flags| Answers::to(&gguf, &all, &format!("--backend cpu -n {} {flags}", self.new_tokens));
        let serve = |requests, modes| Server::on(self.model, self.kind, requests, self.new_tokens, modes);

        // The closest contests are run next to each other, as the machine's speed drifts.
        let server = serve(&all, "plain")?;
        let (plain, fast) = (ours("--draft none")?, ours("")?);
        let drafting = serve(&grounded, "ngram-simple ngram-map-k ngram-cache")?;

        let theirs = |key| server.plain("all", key);
        let plain_grounded = server.plain("grounded", "decode_tokens_per_s")?.1;
        let best = ("llama.cpp's best mode", drafting.best_ngram("grounded").1.max(plain_grounded));
        let memory_bound = (MEMORY_FACTOR * std::fs::metadata(&gguf)?.len() as f64 + MEMORY_ALLOWANCE) / MEGABYTE;
        let label = |what| format!("{} {}, {what}", self.size, self.kind);
        let our_plain = ("our plain decoding", plain.rate("open"));
        let mut rows = vec![
            Row::new(
                "Plain decoding",
                RATE,
                plain.rate(""),
                theirs("decode_tokens_per_s")?,
                AtLeast(self.plain_target),
            )
            .headline(label("plain, against llama.cpp")),
            Row::new("Prefill", RATE, plain.prefill(""), theirs("prefill_tokens_per_s")?, AtLeast(1.0)),
            self.call_of_five()?,
            Row::new("Speculation, grounded", RATE, fast.rate("grounded"), best, AtLeast(2.5))
                .headline(label("grounded, against its best mode")),
            Row::new("Speculation, open", RATE, fast.rate("open"), our_plain, AtLeast(1.0)),
            Row::new(
                "From start to first token",
                "s",
                self.first_token()?,
                theirs("first_token_s")?,
                self.first_token_seconds.map_or(Lower, Within),
            ),
        ];
        if let (Some(ours), Ok((peer, bytes))) = (fast.peak_bytes, theirs("peak_bytes")) {
            rows.push(Row::new(
                "Peak resident size",
                "MB",
                ours / MEGABYTE,
                (peer, bytes / MEGABYTE),
                Within(memory_bound),
            ));
        }
        Ok(Ok(rows))
    }

    fn files(&self) -> Result<(PathBuf, PathBuf)> {
        native(self.model, self.kind)
    }

    fn requests(&self, category: &str) -> Result<Vec<String>> {
        Ok(prompts(Some(category))?.into_iter().take(self.prompts).collect())
    }

    fn call_of_five(&self) -> Result<Row> {
        let (build, gguf) = self.files()?;
        let flags = format!("-o jsonl -t {} -p 5 -n 0 -r 11 -m", cores());
        let theirs = shell::read_json(command(build.join("bin/llama-bench"), &flags).arg(&gguf))?;
        let samples = theirs.first().and_then(|line| line["samples_ns"].as_array()).context("no samples_ns")?;
        let mut samples: Vec<f64> = samples.iter().filter_map(Value::as_f64).collect();
        samples.sort_by(f64::total_cmp);
        let median = samples.get(samples.len() / 2).context("llama-bench timed nothing")? / 1e6;
        let ours = shell::read_json(command(binary("cpu_calls"), "").arg(&gguf).arg("0"))?;
        Ok(Row::new(
            "A call of 5",
            "ms",
            figure(&ours, &json!({}), "call_ms/5")?,
            ("`llama-bench`", median),
            Faster(2.0),
        ))
    }

    /// The whole life of a process that makes one token.
    fn first_token(&self) -> Result<f64> {
        let mut decode = command(binary("decode"), "generate --json --backend cpu -n 1 -m");
        decode.arg(self.files()?.1).arg(FIRST_PROMPT);
        let began = Instant::now();
        shell::read(&mut decode)?;
        Ok(began.elapsed().as_secs_f64())
    }

    fn divergence(&self) -> Result<Row> {
        let file = shell::target().join("divergence-prompts.jsonl");
        std::fs::write(&file, [self.requests("grounded")?, self.requests("open")?].concat().join("\n"))?;
        let mut run = command(binary("divergence"), self.model);
        let lines = shell::read_json(run.args([self.files()?.1, file, peer("engine/logits")]))?;
        let mean = |key| anyhow::Ok(1e3 * figure(&lines, &json!({}), key)?);
        let name = format!("{} as {}", self.size, self.kind);
        Ok(Row::new(name, "millinats", mean("ours")?, ("llama.cpp", mean("peer")?), AtMost(1.1)))
    }
}

pub(super) fn divergence() -> Result<Outcome> {
    [Q8_0, Q4_K_M, Q4_0, LARGE_Q4_K_M].iter().map(Case::divergence).collect::<Result<_>>().map(Ok)
}
