//! Times whole steps of `decode-cpu` on a recurrent model, with what each then keeps or rolls back.
//!
//! usage: recurrent_steps MODEL
//! Prints one JSON line, with median milliseconds and with bytes.

use std::time::Instant;

use anyhow::{Context, Result};
use decode_beam::{BeamOptions, BeamSearch};
use decode_benches::median;
use decode_checkpoint::Checkpoint;
use decode_core::{Decoder, Model, Node, NodeId, Prompt, Scheduler, Stopper};
use decode_cpu::CpuModel;

const ROUNDS: usize = 21;
/// Each node's parent, where the first hangs below the tip.
const SINGLE: &[usize] = &[0];
const CHAIN: &[usize] = &[0, 0, 1, 2, 3, 4, 5, 6];
const TREE: &[usize] = &[0, 0, 1, 2, 0, 1, 4, 0];
/// In both, this node is three below the first.
const ACCEPTED: usize = 3;

fn main() -> Result<()> {
    let checkpoint = Checkpoint::open(std::env::args().nth(1).context("usage: recurrent_steps MODEL")?)?;
    let mut model = CpuModel::load(&checkpoint)?;
    // A prompt's node gets a state, where one that asks for a row would get a log.
    let root = Node::new(10, None).with_row(false);
    model.extend(&[root])?;
    model.retain(&[root.id()])?;
    let one_state = model.cache_bytes();
    model.extend(&draft(&Vec::from_iter((0..32).map(|index| index / 2)), root.id()))?;
    let tree_of_32 = model.cache_bytes() - one_state;

    // The shapes take turns, so that a noisy spell hits them all alike. A step applies what the one before it kept, so
    // each is timed after one of its own kind.
    let (mut tip, mut times) = (root.id(), [const { Vec::new() }; 3]);
    for _ in 0..ROUNDS {
        for (parents, times) in [SINGLE, CHAIN, TREE].into_iter().zip(&mut times) {
            tip = step(&mut model, parents, tip)?.0;
            let (kept, milliseconds) = step(&mut model, parents, tip)?;
            tip = kept;
            times.push(milliseconds);
        }
    }
    let [single, chain, tree] = times.map(median);

    model.retain(&[])?;
    let beams = beam_steps(model)?;
    let around = |step: usize| median(beams[step - 4..=step + 4].to_vec());
    let line = serde_json::json!({
        "single_ms": single, "chain_ms": chain, "tree_ms": tree,
        "beams_after_10_ms": around(10), "beams_after_200_ms": around(200),
        "one_sequence_bytes": one_state, "tree_of_32_bytes": tree_of_32,
    });
    println!("{line}");
    Ok(())
}

fn draft(parents: &[usize], tip: NodeId) -> Vec<Node> {
    let mut nodes: Vec<Node> = Vec::new();
    for (token, &parent) in (20..).zip(parents) {
        nodes.push(Node::new(token, Some(nodes.get(parent).map_or(tip, Node::id))));
    }
    nodes
}

/// Returns the new tip and the milliseconds.
fn step(model: &mut CpuModel, parents: &[usize], tip: NodeId) -> Result<(NodeId, f64)> {
    let (nodes, began) = (draft(parents, tip), Instant::now());
    model.extend(&nodes)?;
    let kept = nodes[ACCEPTED.min(nodes.len() - 1)].id();
    model.retain(&[kept])?;
    Ok((kept, began.elapsed().as_secs_f64() * 1e3))
}

/// The milliseconds of each step of a search with 4 beams.
fn beam_steps(model: CpuModel) -> Result<Vec<f64>> {
    let mut scheduler = Scheduler::new(Decoder::new(model));
    scheduler.submit(Prompt::new(vec![10, 11, 12]), BeamSearch::new(BeamOptions::new(4), Stopper::new(210))?)?;
    let mut times = Vec::new();
    while !scheduler.is_empty() {
        let began = Instant::now();
        scheduler.step();
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(times)
}
