//! Our n-gram drafter beside SGLang's and SuffixDecoding's, on recorded traffic.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::Target::{AtLeast, Faster, Within};
use super::{Outcome, Row, binary, figure, peer};
use crate::shell::{self, command};

const EXTENSION: &str = ".jsonl.gz";
/// The most guesses in a draft.
const BUDGET: usize = 16;
const STEPS: &str = "tokens_per_step";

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
    let replayed = files.iter().map(|file| Replayed::run(file)).collect::<Result<Vec<_>>>()?;
    let mean = |figure: &dyn Fn(&Replayed) -> Result<f64>| {
        let figures = replayed.iter().map(figure).collect::<Result<Vec<_>>>()?;
        anyhow::Ok(figures.iter().product::<f64>().powf(1.0 / figures.len() as f64))
    };
    let ours = |key| mean(&|corpus| figure(&corpus.ours, &json!({}), key));
    let row = |name, unit, key, peer: Peer, target| {
        anyhow::Ok(Row::new(name, unit, ours(key)?, (peer.name, mean(&|corpus| corpus.of(peer, key))?), target))
    };
    let better = mean(&|corpus| Ok(corpus.of(SGLANG, STEPS)?.max(corpus.of(SUFFIX, STEPS)?)))?;
    Ok(Ok(vec![
        Row::new("Yield", "tokens/step", ours(STEPS)?, ("the better peer", better), AtLeast(1.08))
            .headline("Tokens per step, against the better n-gram peer"),
        row("Making a draft", "µs", "query_us_mean", SGLANG, Faster(2.0))?,
        row("Memory", "bytes/token", "bytes_per_stored_token", SUFFIX, Within(100.0))?,
    ]))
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

/// What each side printed for one corpus.
struct Replayed {
    ours: Vec<Value>,
    theirs: Vec<Value>,
}

impl Replayed {
    fn run(file: &Path) -> Result<Self> {
        let peers = format!("--peer {} --peer {} --budget {BUDGET}", SGLANG.key, SUFFIX.key);
        let theirs = shell::read_json(command(peer("ngram/run"), &peers).arg(file))?;
        let ours = shell::read_json(command(binary("decode"), &format!("replay --json --budget {BUDGET}")).arg(file))?;
        Ok(Self { ours, theirs })
    }

    fn of(&self, peer: Peer, key: &str) -> Result<f64> {
        figure(&self.theirs, &json!({"peer": peer.key}), key)
    }
}
