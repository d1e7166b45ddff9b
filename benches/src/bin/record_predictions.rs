//! Records a model's answers together with its best tokens after every drafted node, for `cargo xtask fit`.
//!
//! usage: record_predictions MODEL PROMPTS.jsonl > CORPUS.jsonl
//! A line of the prompts has `prompt` or `prompt_ids`, and may have `draft_size`, `temperature` and `max_new_tokens`.
//! It runs on one thread, so record several files at once to use more.

use std::sync::mpsc;

use anyhow::{Context, Result};
use decode_checkpoint::{Checkpoint, Message};
use decode_core::row::Peaks;
use decode_core::{Decoder, Draft, DraftLimits, Drafter, History, Plain, Stopper, TokenId, Verified};
use decode_cpu::{CpuModel, CpuOptions};
use ngram_cache::DraftCache;
use serde_json::{Value, json};
use spec_sampler::{DraftSizer, Speculative};
use token_data::{Chain, Stage};

const USAGE: &str = "usage: record_predictions MODEL PROMPTS.jsonl";
/// More of each row than the drafter keeps, so that a recording outlives a change to that.
const BEST: usize = 12;
const DEFAULT_DRAFT_SIZE: u64 = 15;
const DEFAULT_NEW_TOKENS: u64 = 96;

/// A drafter that also writes down each verified draft.
struct Recording<D> {
    drafter: D,
    /// The length of the history that the last draft followed.
    context: usize,
    peaks: Peaks,
    steps: mpsc::Sender<Value>,
}

impl<D: Drafter> Drafter for Recording<D> {
    fn start(&mut self, prompt: &[TokenId]) -> decode_core::Result<()> {
        self.drafter.start(prompt)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
        self.context = history.tokens().len();
        self.drafter.draft(history, limits, draft)
    }

    fn observe(&mut self, verified: Verified<'_>) -> decode_core::Result<()> {
        let tree = verified.tree;
        let mut nodes = Vec::new();
        for (node, token) in tree.tokens().iter().enumerate() {
            let mut best = Vec::new();
            self.peaks.scan(verified.rows.row(node)?).top_k(BEST, &mut best);
            // Two decimals are plenty, and halve the file.
            let best: Vec<_> =
                best.iter().map(|&(id, logit)| (id, (f64::from(logit) * 100.0).round() / 100.0)).collect();
            nodes.push(json!({"token": token, "parent": tree.parent(node), "best": best}));
        }
        self.steps.send(json!({"context": self.context, "nodes": nodes})).map_err(decode_core::Error::other)?;
        self.drafter.observe(verified)
    }

    fn finish(&mut self, history: History<'_>) -> decode_core::Result<()> {
        self.drafter.finish(history)
    }
}

fn prompt_ids(request: &Value, checkpoint: &Checkpoint) -> Result<Vec<TokenId>> {
    match request["prompt"].as_str() {
        Some(text) => Ok(checkpoint.tokenizer().encode_chat(&[Message::new("user", text)])?),
        None => serde_json::from_value(request["prompt_ids"].clone()).context("a line needs prompt or prompt_ids"),
    }
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (model, prompts) = args.next().zip(args.next()).context(USAGE)?;
    let prompts = std::fs::read_to_string(&prompts).context(prompts)?;
    let checkpoint = Checkpoint::open(model)?;
    let mut decoder = Decoder::new(CpuModel::load_with(&checkpoint, &CpuOptions::new().threads(1))?);
    let cache = DraftCache::default();
    for (seed, line) in (0..).zip(prompts.lines()) {
        let request: Value = serde_json::from_str(line).with_context(|| format!("line {}", seed + 1))?;
        let prompt = prompt_ids(&request, &checkpoint)?;
        let chain = match request["temperature"].as_f64() {
            Some(temperature) => Chain::new([Stage::temp(temperature as f32)])?,
            None => Chain::greedy([])?,
        };
        let new_tokens = request["max_new_tokens"].as_u64().unwrap_or(DEFAULT_NEW_TOKENS) as usize;
        let stopper = Stopper::new(new_tokens).end_tokens(checkpoint.end_tokens().iter().copied());
        let sizer = DraftSizer::fixed(request["draft_size"].as_u64().unwrap_or(DEFAULT_DRAFT_SIZE) as usize)?;
        let (sender, steps) = mpsc::channel();
        let drafter = Recording { drafter: cache.recycler(), context: 0, peaks: Peaks::default(), steps: sender };
        let strategy = Speculative::new(Plain::new(chain.seed(seed), stopper), drafter).sizer(sizer);
        let output = decoder.generate(&prompt, strategy)?;
        let steps = Value::from_iter(steps.try_iter());
        println!("{}", json!({"prompt_ids": prompt, "output_ids": output.sequences[0].tokens, "steps": steps}));
    }
    Ok(())
}
