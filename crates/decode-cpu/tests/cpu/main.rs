//! The runner on tiny checkpoints.

mod families;
mod forgetting;
mod gguf;
mod limits;
mod logits;
mod mtp;
mod oracle;
mod quantised;
mod separate_heads;

use std::path::Path;

use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node, NodeId, Rng, TokenId};
use decode_cpu::{CpuModel, CpuOptions};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../xtask/tests/data");
const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../xtask/tests/data/tiny");
const MODELS: [&str; 5] = ["llama", "llama3", "qwen2", "qwen3", "gpt2"];

fn open(name: &str) -> Checkpoint {
    Checkpoint::open(Path::new(TINY).join(name)).unwrap()
}

fn rows(model: &mut CpuModel, nodes: &[Node]) -> Vec<Vec<f32>> {
    let rows = model.extend(nodes).unwrap();
    (0..rows.count()).map(|index| rows.row(index).unwrap().to_vec()).collect()
}

fn chain(tokens: &[TokenId], parent: Option<NodeId>) -> Vec<Node> {
    Node::chain(tokens, parent).into_iter().map(|node| node.with_row(true)).collect()
}

fn random_tokens(seed: u64, count: usize) -> Vec<TokenId> {
    let mut rng = Rng::new(seed);
    (0..count).map(|_| (rng.next_u64() % 384) as TokenId).collect()
}

/// Checks that a path of `len` tokens has the same bits in one call on one thread as in many calls on three.
fn check_long_paths(checkpoint: &Checkpoint, options: CpuOptions, len: usize) {
    let load = |threads| CpuModel::load_with(checkpoint, &options.clone().threads(threads)).unwrap();
    let (tokens, other) = (random_tokens(1, len), random_tokens(2, len));
    let whole = rows(&mut load(1), &chain(&tokens, None));

    // Beside a second sequence and under dead branches, so that the slots are scattered and reused.
    let mut model = load(3);
    let (mut ours, mut theirs, mut done) = (None, None, 0);
    for size in [1, 5, 2, 13, 7, 30].into_iter().cycle() {
        let range = done..len.min(done + size);
        let (beside, main) = (chain(&other[range.clone()], theirs), chain(&tokens[range.clone()], ours));
        let got = rows(&mut model, &[&[Node::new(9, ours)], &beside[..], &main[..]].concat());
        assert!(got[1 + beside.len()..] == whole[range.clone()], "{options:?} at {range:?}");
        (ours, theirs, done) = (main.last().map(Node::id), beside.last().map(Node::id), range.end);
        model.retain(&[ours.unwrap(), theirs.unwrap()]).unwrap();
        if done == len {
            break;
        }
    }
}
