//! `decode replay`.

mod measure;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use decode_core::{DraftLimits, TokenId};
use measure::Replay;
use ngram_cache::{CacheOptions, DraftCache};
use serde::{Deserialize, Serialize};

use crate::input::{self, Label};
use crate::output::{Output, Usage};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// JSON Lines of `prompt_ids` and `output_ids`, gzipped or not (- for standard input). Each starts an empty cache
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The most nodes in a draft, without its root, up to 1024
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(0..=DraftCache::MAX_NODES as i64))]
    budget: u16,
    /// Draft a chain rather than a tree
    #[arg(long)]
    chain: bool,
    /// Leave out nodes whose chance is below this
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = probability)]
    min_score: f32,
    /// The cache's memory bound [default: 256000000]
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<usize>,
}

fn probability(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|chance| (0.0..=1.0).contains(chance)).ok_or("expected a number from 0 to 1")
}

/// One recorded request and its answer.
#[derive(Default, Deserialize, Serialize)]
struct Exchange {
    prompt_ids: Option<Vec<TokenId>>,
    output_ids: Option<Vec<TokenId>>,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let mut options = CacheOptions::default();
    if let Some(bytes) = args.max_bytes {
        options = options.max_bytes(bytes);
    }
    let branching = if args.chain { 1 } else { usize::MAX };
    let limits = DraftLimits::new(args.budget.into()).branching(branching).min_score(args.min_score);
    for path in &args.files {
        let cache = DraftCache::new(options.clone()).map_err(|error| Usage(error.to_string()))?;
        replay_file(path, Replay::new(cache, limits), output)?;
    }
    Ok(())
}

fn replay_file(path: &Path, mut replay: Replay, output: &mut Output) -> Result<()> {
    let records = match input::records(path) {
        Ok(records) => records,
        Err(error) => return output.failure(&Label::default(), &error),
    };
    let file = path.display().to_string();
    for record in records {
        if let Err(error) = replay_record(record.text, &mut replay) {
            output.failure(&record.label, &error.context(file.clone()))?;
        }
    }
    match replay.finish() {
        None => output.failure(&Label::default(), &anyhow!("{file} has no record with output tokens to replay")),
        Some(measured) if output.is_json() => output.json(&report::json(&file, &measured)),
        Some(measured) => output.text(&report::text(&file, &measured)?),
    }
}

fn replay_record(text: Result<String>, replay: &mut Replay) -> Result<()> {
    let keys = input::keys(text)?;
    let Exchange { prompt_ids, output_ids } = decode_engine::json::merge(&Exchange::default(), keys)?;
    let missing = |key| format!("{key} is missing; give a list of token ids");
    let prompt = prompt_ids.context(missing("prompt_ids"))?;
    let answer = output_ids.context(missing("output_ids"))?;
    replay.play(&prompt, &answer)
}
