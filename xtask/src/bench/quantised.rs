//! Quantised GGUF files on our own runner, and on native llama.cpp.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use super::Target::{AtLeast, AtMost, Lower, Within};
use super::answers::{Answers, prompts};
use super::server::{Server, call_of_five, converted, with_avx2};
use super::{MEGABYTE, MODEL, Outcome, RATE, Row, binary, figure, has_flag, peer};
use crate::shell::{self, command};

/// A file, and how it is measured.
pub(super) struct Case {
    model: &'static str,
    size: &'static str,
    kind: &'static str,
    /// How many of each category's prompts are used, and the most tokens of an answer.
    prompts: usize,
    new_tokens: usize,
    targets: Targets,
    first_token_seconds: Option<f64>,
}

/// The ratios to the peer that we should reach.
struct Targets {
    plain: f64,
    prefill: f64,
    call_of_five: f64,
    grounded: f64,
}

pub(super) const Q8_0: Case = Case {
    model: MODEL,
    size: "360M",
    kind: "q8_0",
    prompts: usize::MAX,
    new_tokens: 160,
    targets: Targets { plain: 1.4, prefill: 1.0, call_of_five: 2.0, grounded: 2.5 },
    first_token_seconds: Some(2.0),
};
pub(super) const Q4_K_M: Case = Case { kind: "q4_k_m", ..Q8_0 };
pub(super) const Q4_0: Case = Case { kind: "q4_0", targets: Targets { plain: 1.2, ..Q8_0.targets }, ..Q8_0 };
/// The smaller model's rows are no multiple of 256, so its q4_k_m file is mostly Q5_0. This one's is mostly Q4_K.
pub(super) const LARGE_Q4_K_M: Case = Case {
    model: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    size: "1.7B",
    prompts: 2,
    new_tokens: 96,
    targets: Targets { plain: 1.4, prefill: 2.2, call_of_five: 2.0, grounded: 2.8 },
    first_token_seconds: None,
    ..Q4_K_M
};
const EXPERTS: Case = Case {
    model: "ibm-granite/granite-3.1-1b-a400m-instruct",
    size: "Granite 1B-A400M",
    targets: Targets { plain: 1.3, prefill: 1.8, call_of_five: 1.8, grounded: 2.0 },
    ..Q4_K_M
};

/// The resident size should stay within this share of the file, and this much more. That leaves no room of its own
/// for the KV cache.
const MEMORY_FACTOR: f64 = 1.25;
const MEMORY_ALLOWANCE: f64 = 150.0 * MEGABYTE;

/// The prompt that the peer's first token is timed on, too.
const FIRST_PROMPT: &str = "Why is the sea salty?";

/// The rates of both sides, and what else their runs showed.
struct Contests {
    rows: Vec<Row>,
    server: Server,
    peak_bytes: Option<f64>,
}

impl Case {
    pub(super) fn file(&self) -> Result<PathBuf> {
        converted(self.model, self.kind)
    }

    pub(super) fn speed(&self) -> Result<Outcome> {
        self.speed_of(&self.file()?)
    }

    /// The rows that depend on the kernels, with both sides limited to AVX2.
    pub(super) fn speed_with_avx2(&self) -> Result<Outcome> {
        if !has_flag("avx2") {
            return Ok(Err("this processor has no AVX2".into()));
        }
        let rows = with_avx2(|| self.contests(&self.file()?))?.rows;
        let labelled =
            |row: Row| Row { headline: row.headline.map(|label| label.replacen(',', " with AVX2,", 1)), ..row };
        Ok(Ok(rows.into_iter().map(labelled).collect()))
    }

    fn speed_of(&self, gguf: &Path) -> Result<Outcome> {
        let Contests { mut rows, server, peak_bytes } = self.contests(gguf)?;
        let (theirs, bound) = (server.plain("all", "first_token_s")?, self.first_token_seconds.map_or(Lower, Within));
        rows.push(Row::new("From start to first token", "s", first_token(gguf)?, theirs, bound));
        if let (Some(ours), Ok((peer, bytes))) = (peak_bytes, server.plain("all", "peak_bytes")) {
            let bound = (MEMORY_FACTOR * std::fs::metadata(gguf)?.len() as f64 + MEMORY_ALLOWANCE) / MEGABYTE;
            rows.push(Row::new("Peak resident size", "MB", ours / MEGABYTE, (peer, bytes / MEGABYTE), Within(bound)));
        }
        Ok(Ok(rows))
    }

    fn contests(&self, gguf: &Path) -> Result<Contests> {
        let (grounded, open) = (self.requests("grounded")?, self.requests("open")?);
        let all = [grounded.clone(), open].concat();
        let flags = format!("--backend cpu -n {}", self.new_tokens);
        let serve = |requests, modes| Server::on(gguf, requests, self.new_tokens, modes);

        // The closest contests are run next to each other, as the machine's speed drifts.
        let server = serve(&all, "plain")?;
        let [plain, fast] = Answers::in_turns(gguf, &all, [&format!("{flags} --draft none"), &flags])?;
        let drafting = serve(&grounded, "ngram-simple ngram-map-k ngram-cache")?;

        let theirs = |key| server.plain("all", key);
        let plain_grounded = server.plain("grounded", "decode_tokens_per_s")?.1;
        let best = ("llama.cpp's best mode", drafting.best_ngram("grounded").1.max(plain_grounded));
        let label = |what| format!("{} {}, {what}", self.size, self.kind);
        let our_plain = ("our plain decoding", plain.rate("open"));
        let calls = shell::read_json(command(binary("cpu_calls"), "").arg(gguf).arg("0"))?;
        let rows = vec![
            Row::new(
                "Plain decoding",
                RATE,
                plain.rate(""),
                theirs("decode_tokens_per_s")?,
                AtLeast(self.targets.plain),
            )
            .headline(label("plain, against llama.cpp")),
            Row::new(
                "Prefill",
                RATE,
                plain.prefill(""),
                theirs("prefill_tokens_per_s")?,
                AtLeast(self.targets.prefill),
            ),
            call_of_five(gguf, &calls, self.targets.call_of_five)?,
            Row::new("Speculation, grounded", RATE, fast.rate("grounded"), best, AtLeast(self.targets.grounded))
                .headline(label("grounded, against its best mode")),
            Row::new("Speculation, open", RATE, fast.rate("open"), our_plain, AtLeast(1.0)),
        ];
        Ok(Contests { rows, server, peak_bytes: fast.peak_bytes })
    }

    fn requests(&self, category: &str) -> Result<Vec<String>> {
        Ok(prompts(Some(category))?.into_iter().take(self.prompts).collect())
    }

    fn divergence(&self) -> Result<Row> {
        let file = shell::target().join("divergence-prompts.jsonl");
        std::fs::write(&file, [self.requests("grounded")?, self.requests("open")?].concat().join("\n"))?;
        let mut run = command(binary("divergence"), self.model);
        let lines = shell::read_json(run.args([self.file()?, file, peer("engine/logits")]))?;
        let mean = |key| anyhow::Ok(1e3 * figure(&lines, &json!({}), key)?);
        let name = format!("{} as {}", self.size, self.kind);
        Ok(Row::new(name, "millinats", mean("ours")?, ("llama.cpp", mean("peer")?), AtMost(1.1)))
    }
}

/// The whole life of a process that makes one token.
fn first_token(gguf: &Path) -> Result<f64> {
    let mut decode = command(binary("decode"), "generate --json --backend cpu -n 1 -m");
    decode.arg(gguf).arg(FIRST_PROMPT);
    let began = Instant::now();
    shell::read(&mut decode)?;
    Ok(began.elapsed().as_secs_f64())
}

pub(super) fn experts(gguf: Option<&Path>) -> Result<Outcome> {
    match gguf {
        Some(gguf) => EXPERTS.speed_of(gguf),
        None => Ok(Err(format!("pass --experts with a {} file of {}", EXPERTS.kind, EXPERTS.model))),
    }
}

pub(super) fn divergence() -> Result<Outcome> {
    let mut rows = [Q8_0, Q4_K_M, Q4_0, LARGE_Q4_K_M].iter().map(Case::divergence).collect::<Result<Vec<_>>>()?;
    let narrow = shell::with_variables(&[("CACHE_TYPE", "q8_0")], || Q8_0.divergence())?;
    let (name, usual) = (format!("{}, with a cache of q8_0", narrow.name), ("the default cache", rows[0].ours));
    rows.push(Row::new(name, &narrow.unit, narrow.ours, usual, Lower));
    Ok(Ok(rows))
}
