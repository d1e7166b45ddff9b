//! What `cargo xtask fit` runs: reads the corpora, fits one network, and prints the source of its weights.
//!
//! usage: fit ngram|recycle CORPUS...

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use decode_core::{TokenId, TokenTree};
use flate2::read::MultiGzDecoder;
use ngram_cache::fit::{Losses, Record, RecordedStep, fit_gate, fit_ranker};
use serde::Deserialize;

#[derive(Deserialize)]
struct RecordLine {
    prompt_ids: Vec<TokenId>,
    output_ids: Vec<TokenId>,
    #[serde(default)]
    steps: Vec<StepLine>,
}

#[derive(Deserialize)]
struct StepLine {
    context: usize,
    nodes: Vec<NodeLine>,
}

#[derive(Deserialize)]
struct NodeLine {
    token: TokenId,
    parent: Option<usize>,
    best: Vec<(TokenId, f32)>,
}

fn parse(line: &str) -> Result<Record> {
    let RecordLine { prompt_ids, output_ids, steps: lines } = serde_json::from_str(line)?;
    let mut steps = Vec::new();
    for StepLine { context, nodes } in lines {
        let tree = TokenTree::from_parents(nodes.iter().map(|node| (node.token, node.parent)))?;
        steps.push(RecordedStep { context, tree, best: nodes.into_iter().map(|node| node.best).collect() });
    }
    Ok(Record { prompt_ids, output_ids, steps })
}

fn read(path: &str) -> Result<Vec<Record>> {
    let file = File::open(path)?;
    let bytes: Box<dyn Read> = if path.ends_with(".gz") { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut records = Vec::new();
    for (number, line) in (1..).zip(BufReader::new(bytes).lines()) {
        let line = line?;
        if !line.trim().is_empty() {
            records.push(parse(&line).with_context(|| format!("line {number}"))?);
        }
    }
    Ok(records)
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (network, paths) = args.split_first().context("usage: fit ngram|recycle CORPUS...")?;
    let corpora = paths.iter().map(|path| read(path).context(path.clone())).collect::<Result<Vec<_>>>()?;
    let fitted = match network.as_str() {
        "ngram" => fit_gate(&corpora)?,
        "recycle" => {
            let has_steps = corpora.iter().flatten().any(|record| !record.steps.is_empty());
            ensure!(has_steps, "no corpus has a model's predictions; make one with record_predictions");
            fit_ranker(&corpora)?
        }
        other => bail!("there is no network {other:?}; choose ngram or recycle"),
    };
    for (path, Losses { fitted, held_out, unfitted }) in paths.iter().zip(fitted.losses) {
        ensure!(!held_out.is_nan(), "{path} has too few records to hold any out; give 20 or more");
        eprintln!("{path}: {fitted:.4} nats a token where fitted, {held_out:.4} held out ({unfitted:.4} with no fit)");
        ensure!(held_out < unfitted, "the fit does not carry over to the held-out records of {path}");
    }
    print!("{}", fitted.source);
    Ok(())
}
