//! Counts the steps of sampling that would read a whole row from a GPU, on a real model's rows.
//!
//! Usage: `readbacks MODEL TOKENS`. Each chain answers the open prompts with that many tokens, and gets a line of JSON.

use anyhow::{Context, Result, bail};
use decode_checkpoint::{Checkpoint, Message};
use decode_core::testing::{OnDevice, finish_all};
use decode_core::{Decoder, Plain, Prompt, Scheduler, Stopper};
use decode_cpu::CpuModel;
use serde_json::{Value, json};
use token_data::{Chain, Penalties, Stage};

const PROMPTS: &str = include_str!("../../peers/engine/prompts.jsonl");

fn chains() -> [(&'static str, Vec<Stage>); 5] {
    let penalties = Stage::penalties(Penalties::new().repeat(1.1).presence(0.5));
    [
        ("temperature 1", vec![]),
        ("top-p 0.9", vec![Stage::top_p(0.9)]),
        ("min-p 0.05", vec![Stage::min_p(0.05)]),
        ("top-p 0.9, min-p 0.05", vec![Stage::top_p(0.9), Stage::min_p(0.05)]),
        ("penalties, temperature 0.7, top-p 0.9", vec![penalties, Stage::temp(0.7), Stage::top_p(0.9)]),
    ]
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, tokens] = &arguments[..] else { bail!("usage: readbacks MODEL TOKENS") };
    let tokens: usize = tokens.parse().context("TOKENS is not a number")?;
    let checkpoint = Checkpoint::open(model)?;
    let mut prompts = Vec::new();
    for line in PROMPTS.lines() {
        let line: Value = serde_json::from_str(line)?;
        if let Some(text) = line["prompt"].as_str().filter(|_| line["category"] == "open") {
            prompts.push(checkpoint.tokenizer().encode_chat(&[Message::new("user", text)])?);
        }
    }

    let model = OnDevice::new(CpuModel::load(&checkpoint)?);
    let transfers = model.transfers();
    let mut scheduler = Scheduler::new(Decoder::new(model));
    for (name, stages) in chains() {
        for (seed, prompt) in (0..).zip(&prompts) {
            let plain = Plain::new(Chain::new(stages.clone())?.seed(seed), Stopper::new(tokens));
            scheduler.submit(Prompt::new(prompt.clone()), plain)?;
        }
        finish_all(&mut scheduler).into_iter().try_for_each(|outcome| outcome.map(drop))?;
        let whole_rows = transfers.take().iter().filter(|transfer| transfer.is_whole_row).count();
        println!("{}", json!({"chain": name, "rows": tokens * prompts.len(), "whole_rows": whole_rows}));
    }
    Ok(())
}
