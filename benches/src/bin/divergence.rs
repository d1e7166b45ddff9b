//! Measures how far a quantised model's predictions lie from the original's, on `decode-cpu` and on a peer.
//!
//! usage: divergence ORIGINAL QUANTISED.gguf PROMPTS.jsonl PEER
//! Prints one JSON line: the mean KL divergence of each, in nats, over every position of the prompts.
//! `PEER QUANTISED.gguf` reads lines of token ids and writes the logits after each token, as raw floats.
//! `CACHE_TYPE` in the environment sets the cache of our quantised model.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node, TokenId};
use decode_cpu::{CpuModel, CpuOptions};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let [_, original, quantised, prompts, peer] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: divergence ORIGINAL QUANTISED.gguf PROMPTS.jsonl PEER");
    };
    let checkpoint = Checkpoint::open(original)?;
    let mut options = CpuOptions::new();
    if let Ok(cache_type) = std::env::var("CACHE_TYPE") {
        options = options.cache_type(cache_type.parse()?);
    }
    let mut original = CpuModel::load(&checkpoint)?;
    let mut ours = CpuModel::load_with(&Checkpoint::open(quantised)?, &options)?;
    let mut peer = Command::new(peer).arg(quantised).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut to_peer, mut from_peer) = peer.stdin.take().zip(peer.stdout.take()).context("no pipes")?;

    let (mut our_total, mut their_total, mut positions) = (0.0, 0.0, 0);
    for line in std::fs::read_to_string(prompts)?.lines() {
        let request: Value = serde_json::from_str(line)?;
        let tokens = checkpoint.tokenizer().encode(request["prompt"].as_str().context("a line has no prompt")?)?;
        let (expected, actual) = (logits(&mut original, &tokens)?, logits(&mut ours, &tokens)?);
        writeln!(to_peer, "{}", tokens.iter().map(TokenId::to_string).collect::<Vec<_>>().join(" "))?;
        for (expected, actual) in expected.iter().zip(&actual) {
            let mut bytes = vec![0; size_of_val(&expected[..])];
            from_peer.read_exact(&mut bytes).context("the peer wrote too few logits")?;
            let theirs: Vec<f32> = bytes.as_chunks().0.iter().map(|&number| f32::from_ne_bytes(number)).collect();
            our_total += divergence(expected, actual);
            their_total += divergence(expected, &theirs);
        }
        positions += tokens.len();
    }
    drop(to_peer);
    ensure!(peer.wait()?.success(), "the peer failed");
    let mean = |total| total / positions as f64;
    println!("{}", json!({"positions": positions, "ours": mean(our_total), "peer": mean(their_total)}));
    Ok(())
}

/// The row after each token.
fn logits(model: &mut CpuModel, tokens: &[TokenId]) -> Result<Vec<Vec<f32>>> {
    /// Well within any limit on the rows of one call.
    const NODES_PER_CALL: usize = 32;
    model.retain(&[])?;
    let nodes: Vec<_> = Node::chain(tokens, None).into_iter().map(|node| node.with_row(true)).collect();
    let mut logits = Vec::new();
    for nodes in nodes.chunks(NODES_PER_CALL) {
        let rows = model.extend(nodes)?;
        for index in 0..nodes.len() {
            logits.push(rows.row(index)?.to_vec());
        }
    }
    Ok(logits)
}

fn divergence(expected: &[f32], actual: &[f32]) -> f64 {
    log_softmax(expected).zip(log_softmax(actual)).map(|(p, q)| p.exp() * (p - q)).sum()
}

fn log_softmax(row: &[f32]) -> impl Iterator<Item = f64> {
    let max = f64::from(decode_core::row::max(row));
    let log_sum = max + row.iter().map(|&logit| (f64::from(logit) - max).exp()).sum::<f64>().ln();
    row.iter().map(move |&logit| f64::from(logit) - log_sum)
}
