//! Whole generation on real models.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Target::{AtLeast, AtMost, Faster};
use super::{Outcome, Row, binary, cores, figure, peer};
use crate::shell::{self, command};

const MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const RATE: &str = "tokens/s";
const CATEGORIES: [&str; 2] = ["grounded", "open"];

/// The answers of one `decode generate` to the peers' prompts.
struct Answers(Vec<Value>);

impl Answers {
    fn new(model: impl AsRef<Path>, category: Option<&str>, flags: &str) -> Result<(Self, f64)> {
        let mut decode = command(binary("decode"), &format!("generate --json --input - {flags} -m"));
        let mut child = decode.arg(model.as_ref()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut lines = BufReader::new(stdout).lines();
        // A request that needs no token is answered as soon as the model has loaded.
        writeln!(stdin, "{}", json!({"prompt": "a", "max_new_tokens": 0, "min_new_tokens": 0}))?;
        lines.next();
        let began = Instant::now();
        for line in std::fs::read_to_string(peer("engine/prompts.jsonl"))?.lines() {
            if category.is_none_or(|category| line.contains(&format!("\"category\": \"{category}\""))) {
                writeln!(stdin, "{line}")?;
            }
        }
        drop(stdin);
        let answers = lines.map(|line| Ok(serde_json::from_str(&line?)?)).collect::<Result<_>>()?;
        let seconds = began.elapsed().as_secs_f64();
        anyhow::ensure!(child.wait()?.success(), "decode generate {flags} failed");
        Ok((Self(answers), seconds))
    }

    fn run(model: impl AsRef<Path>, category: Option<&str>, flags: &str) -> Result<Self> {
        Ok(Self::new(model, category, flags)?.0)
    }

    /// The total of a statistic over the answers with this category or id; over all for "".
    fn sum(&self, label: &str, key: &str) -> f64 {
        self.chosen(label).filter_map(|answer| answer["stats"][key].as_f64()).sum()
    }

    fn chosen<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |answer| label.is_empty() || answer["category"] == label || answer["id"] == label)
    }

    /// Each first token is left out, as it comes with the prompt.
    fn rate(&self, label: &str) -> f64 {
        (self.sum(label, "generated_tokens") - self.chosen(label).count() as f64) * 1e3 / self.sum(label, "decode_ms")
    }

    fn prefill(&self, label: &str) -> f64 {
        (self.sum(label, "prompt_tokens") - self.sum(label, "cached_tokens")) * 1e3 / self.sum(label, "prefill_ms")
    }
}

/// llama.cpp's server, in the listed modes or else in all.
struct Server(Vec<Value>);

impl Server {
    fn run(weights: &str, modes: &str) -> Result<Self> {
        let mut run = command(peer("engine/run"), weights);
        Ok(Self(shell::read_json(run.arg(peer("engine/prompts.jsonl")).args(modes.split_whitespace()))?))
    }

    fn plain(&self, category: &str, key: &str) -> Result<(&'static str, f64)> {
        Ok(("llama.cpp", figure(&self.0, &json!({"mode": "plain", "category": category}), key)?))
    }

    fn best_ngram(&self, category: &str) -> (&'static str, f64) {
        let modes = self.0.iter().filter(|line| line["mode"] != "plain" && line["category"] == category);
        ("its best n-gram mode", modes.filter_map(|line| line["decode_tokens_per_s"].as_f64()).fold(0.0, f64::max))
    }
}

/// The folder of the native llama.cpp, and a GGUF file that `engine/run` has made beside it.
fn native(weights: &str) -> Result<(PathBuf, PathBuf)> {
    let build = PathBuf::from(shell::read(&mut command(peer("build-llama-cpp"), ""))?.trim());
    let gguf = build.with_file_name(format!("SmolLM2-360M-Instruct-{weights}.gguf"));
    if !gguf.exists() {
        Server::run(weights, "plain")?;
    }
    Ok((build, gguf))
}

pub(super) fn generation() -> Result<Outcome> {
    let server = Server::run("f16", "")?;
    let fast = Answers::run(MODEL, None, "-n 160")?;
    let (plain, alone) = Answers::new(MODEL, None, "-n 160 --draft none")?;
    let (_, together) = Answers::new(MODEL, None, "-n 160 --draft none --batch 4")?;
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
            "grounded" => {
                [decoding.headline("Plain decoding, against llama.cpp"), prefill.headline("Prefill, against llama.cpp")]
            }
            _ => [decoding, prefill],
        });
    }
    let ids = fast.0.iter().filter_map(|answer| answer["id"].as_str());
    let worst = ids
        .min_by(|a, b| (fast.rate(a) / plain.rate(a)).total_cmp(&(fast.rate(b) / plain.rate(b))))
        .context("no answers")?;
    let tokens = plain.sum("", "generated_tokens");
    let grounded = |other, least| Row::new("Speculation, grounded", RATE, fast.rate("grounded"), other, AtLeast(least));
    rows.extend([
        grounded(theirs("grounded")?, 2.5).headline("Grounded text, against plain llama.cpp"),
        grounded(server.best_ngram("grounded"), 1.5).headline("Grounded text, against llama.cpp's n-grams"),
        Row::new("Speculation, open", RATE, fast.rate("open"), ours("open"), AtLeast(1.1)),
        Row::new("Speculation, the prompt that gains least", RATE, fast.rate(worst), ours(worst), AtLeast(0.97)),
        Row::new(
            "`--batch 4`, prompts included",
            RATE,
            tokens / together,
            ("`--batch 1`", tokens / alone),
            AtLeast(2.8),
        ),
    ]);
    let (single, four) = (
        Answers::new(MODEL, Some("open"), "-n 160 --draft none")?,
        Answers::new(MODEL, Some("open"), "-n 160 --draft none --batch 4")?,
    );
    let tokens = single.0.sum("", "generated_tokens");
    rows.push(Row::new(
        "`--batch 4`, open prompts only",
        RATE,
        tokens / four.1,
        ("`--batch 1`", tokens / single.1),
        AtLeast(2.8),
    ));
    Ok(Ok(rows))
}

pub(super) fn calls() -> Result<Outcome> {
    let (build, gguf) = native("f16")?;
    let mut rows = Vec::new();
    for depth in [0, 4000] {
        let flags = format!("-o jsonl -t {} -p 128 -n 32 -r 3 -d {depth} -m", cores());
        let theirs = shell::read_json(command(build.join("bin/llama-bench"), &flags).arg(&gguf))?;
        let theirs = |matching| anyhow::Ok(("`llama-bench`", figure(&theirs, &matching, "avg_ts")?));
        let ours = shell::read_json(&mut command(binary("cpu_calls"), &format!("{MODEL} {depth}")))?;
        let ours = |key| figure(&ours, &json!({}), key);
        let (one, name) = (ours("call_ms/1")?, |what| format!("{what} after {depth} tokens"));
        rows.extend([
            Row::new(name("Decoding"), RATE, 1e3 / one, theirs(json!({"n_prompt": 0}))?, AtLeast(1.0)),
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
    let step = |flags| {
        anyhow::Ok(1e3 / Answers::run(MODEL, Some("open"), &format!("-n 40 --min-new-tokens 40 {flags}"))?.rate(""))
    };
    let (ours, greedy) = (step("--num-beams 4")?, step("--draft none")?);
    Ok(Ok(vec![
        Row::new("A step of 4 beams", "ms", ours, fastest, Faster(2.0))
            .headline("4 beams, against the faster Python engine"),
        Row::new("A step of 4 beams", "ms", ours, ("our greedy step", greedy), AtMost(1.35)),
    ]))
}

pub(super) fn gguf() -> Result<Outcome> {
    if let Some(why) = shell::llama_cpp_obstacle() {
        return Ok(Err(why.into()));
    }
    let (server, (_, gguf)) = (Server::run("q8_0", "")?, native("q8_0")?);
    let (plain, fast) = (Answers::run(&gguf, None, "-n 160 --draft none")?, Answers::run(&gguf, None, "-n 160")?);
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
