//! Calls of a model, each until the best tokens of all its rows are on the host.

use anyhow::Result;
use burn::tensor::Device;
use decode_burn::BurnModel;
use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node, NodeId, Prefetched, TokenId};

use crate::median_time;

const PROMPT: TokenId = 128;

pub(crate) fn run(device: &Device, folder: &str) -> Result<()> {
    let mut model = BurnModel::load(&Checkpoint::open(folder)?, device)?;
    let prompt = || Node::chain(&Vec::from_iter(10..10 + PROMPT), None);
    let prompt_time = median_time(|| call(&mut model, &prompt(), &[]))?;
    println!("{}", serde_json::json!({"prompt": PROMPT, "call_ms": prompt_time.as_secs_f64() * 1e3}));

    let prompt = prompt();
    let tip = prompt[prompt.len() - 1].id();
    call(&mut model, &prompt, &[tip])?;
    for count in [1, 4, 8, 16] {
        let tokens = Vec::from_iter(10..10 + count);
        let nodes = || Vec::from_iter(Node::chain(&tokens, Some(tip)).into_iter().map(|node| node.with_row(true)));
        let time = median_time(|| call(&mut model, &nodes(), &[tip]))?;
        println!("{}", serde_json::json!({"nodes": count, "call_ms": time.as_secs_f64() * 1e3}));
    }
    Ok(())
}

fn call(model: &mut BurnModel, nodes: &[Node], keep: &[NodeId]) -> Result<()> {
    Prefetched::new(model.extend(nodes)?, &[])?;
    Ok(model.retain(keep)?)
}
