//! Our n-gram drafter beside SGLang's and SuffixDecoding's, on recorded traffic.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::Target::{AtLeast, Faster, Within};
use super::{Outcome, Row, Target, binary, figure, peer};
use crate::shell::{self, command};

const EXTENSION: &str = ".jsonl.gz";
/// The most guesses in a draft. Storing, memory and the mean over the corpora are reported for the larger.
const SMALL_BUDGET: usize = 8;
const LARGE_BUDGET: usize = 16;

#[derive(Clone, Copy)]
struct Peer {
    /// Its name in the driver's settings.
    key: &'static str,
    name: &'static str,
}

const SGLANG: Peer = Peer { key: "sglang", name: "SGLang" };
const SUFFIX: Peer = Peer { key: "suffix-decoding", name: "SuffixDecoding" };

pub(super) fn run(folder: Option<&Path>) -> Result<Outcome> {
    let Some(folder) = folder.filter(|folder| folder.is_dir()) else {
        return Ok(Err("pass --replay with a folder of recorded traffic".into()));
    };
    let files = corpora(folder)?;
    if files.is_empty() {
        return Ok(Err(format!("{} has no {EXTENSION} file", folder.display())));
    }
    let (mut rows, mut ours, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for file in &files {
        let small = Replayed::run(file, SMALL_BUDGET)?;
        rows.extend([small.tokens_per_step()?, small.query()?]);

        let large = Replayed::run(file, LARGE_BUDGET)?;
        let steps = large.tokens_per_step()?;
        ours.push(steps.ours);
        theirs.push(steps.other);
        rows.extend([
            steps,
            large.query()?,
            large.row("storing", "ns/token", "insert_ns_per_token", SUFFIX, Faster(2.0))?,
            large.row("memory", "bytes/token", "bytes_per_stored_token", SUFFIX, Within(100.0))?,
        ]);
    }
    let name = format!("Geometric mean, budget {LARGE_BUDGET}");
    let best = ("the better peer", geometric_mean(&theirs));
    let mean = Row::new(name, "tokens/step", geometric_mean(&ours), best, AtLeast(1.08));
    rows.push(mean.headline("Tokens per step, against the better n-gram peer"));
    Ok(Ok(rows))
}

fn corpora(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(std::path::absolute(folder)?)? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with(EXTENSION) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn geometric_mean(values: &[f64]) -> f64 {
    values.iter().product::<f64>().powf(1.0 / values.len() as f64)
}

/// What each side printed for one corpus at one budget.
struct Replayed {
    corpus: String,
    budget: usize,
    ours: Vec<Value>,
    theirs: Vec<Value>,
}

impl Replayed {
    fn run(file: &Path, budget: usize) -> Result<Self> {
        let peers = format!("--peer {} --peer {} --budget {budget}", SGLANG.key, SUFFIX.key);
        let theirs = shell::read_json(command(peer("ngram/run"), &peers).arg(file))?;
        let ours = shell::read_json(command(binary("decode"), &format!("replay --json --budget {budget}")).arg(file))?;
        let corpus = file.file_name().unwrap_or_default().to_string_lossy().replace(EXTENSION, "");
        Ok(Self { corpus, budget, ours, theirs })
    }

    /// Against whichever peer does better on this corpus.
    fn tokens_per_step(&self) -> Result<Row> {
        let what = format!("budget {}", self.budget);
        let against = |peer| self.row(&what, "tokens/step", "tokens_per_step", peer, AtLeast(1.0));
        let (sglang, suffix) = (against(SGLANG)?, against(SUFFIX)?);
        Ok(if sglang.other > suffix.other { sglang } else { suffix })
    }

    fn query(&self) -> Result<Row> {
        self.row(&format!("a draft of {}", self.budget), "µs", "query_us_mean", SGLANG, Faster(2.0))
    }

    fn row(&self, what: &str, unit: &str, key: &str, peer: Peer, target: Target) -> Result<Row> {
        let ours = figure(&self.ours, &json!({}), key)?;
        let theirs = figure(&self.theirs, &json!({"peer": peer.key}), key)?;
        Ok(Row::new(format!("`{}`, {what}", self.corpus), unit, ours, (peer.name, theirs), target))
    }
}
