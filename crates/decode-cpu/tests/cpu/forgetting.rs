//! Windows and recurrences free what no resume point needs, and never go on from anywhere else.

use decode_checkpoint::{Block, Checkpoint};
use decode_core::{Error, Model, Node, NodeId, TokenId};
use decode_cpu::{CpuModel, CpuOptions};

use crate::families::open;
use crate::{chain, random_tokens, rows};

fn load(checkpoint: &Checkpoint, anchors: usize) -> CpuModel {
    CpuModel::load_with(checkpoint, &CpuOptions::new().threads(1).anchors(anchors)).unwrap()
}

/// Evaluates a prompt with anchors at some positions, keeps it beside `others`, and returns its nodes.
fn prompt(model: &mut CpuModel, tokens: &[TokenId], anchors: &[usize], others: &[NodeId]) -> Vec<NodeId> {
    let nodes = Node::chain(tokens, None).into_iter().enumerate();
    let nodes: Vec<Node> = nodes.map(|(position, node)| node.with_anchor(anchors.contains(&position))).collect();
    model.extend(&nodes).unwrap();
    model.retain(&[others, &[nodes[nodes.len() - 1].id()]].concat()).unwrap();
    nodes.iter().map(Node::id).collect()
}

#[test]
fn windows_take_no_more_memory_as_a_sequence_grows() {
    let checkpoint = open("gemma3");
    let has_window = checkpoint.architecture().blocks.iter().filter_map(|residual| match &residual.block {
        Block::Attention(attention) => Some(attention.window.is_some()),
        _ => None,
    });
    let (windowed, full): (Vec<bool>, Vec<bool>) = has_window.partition(|&has_window| has_window);
    assert!(!windowed.is_empty());
    let bytes_for = |len| {
        let mut model = load(&checkpoint, 1);
        prompt(&mut model, &random_tokens(1, len), &[], &[]);
        model.cache_bytes()
    };
    let layer_page = bytes_for(1) / (windowed.len() + full.len());
    assert_eq!(bytes_for(4 * 128), (4 * full.len() + windowed.len()) * layer_page);
}

#[test]
fn a_call_below_a_forgotten_node_is_refused_and_one_below_an_anchor_is_exact() {
    for name in ["gemma3", "lfm3", "qwen3_5_moe", "granitemoehybrid"] {
        let (mut model, tokens) = (load(&open(name), 4), random_tokens(2, 120));
        let nodes = prompt(&mut model, &tokens, &[40], &[]);
        assert_eq!(model.resume_point(nodes[70]), Some(nodes[40]), "{name}");
        let error = model.extend(&[Node::new(5, Some(nodes[70]))]).map(drop).unwrap_err();
        assert!(matches!(error, Error::CannotResume { node } if node == nodes[70]), "{name}: {error}");
        let resumed = rows(&mut model, &chain(&tokens[41..50], Some(nodes[40])));
        assert!(resumed == rows(&mut model, &chain(&tokens[..50], None))[41..], "{name}");
    }
}

#[test]
fn the_least_recently_used_anchor_goes_first() {
    let mut model = load(&open("qwen3_5_moe"), 2);
    let first = prompt(&mut model, &random_tokens(1, 9), &[3], &[]);
    let second = prompt(&mut model, &random_tokens(2, 9), &[3], &[first[8]]);
    model.extend(&[Node::new(5, Some(first[3]))]).unwrap();
    let third = prompt(&mut model, &random_tokens(3, 9), &[3], &[first[8], second[8]]);
    assert_eq!(
        [first[5], second[5], third[5]].map(|node| model.resume_point(node)),
        [Some(first[3]), None, Some(third[3])]
    );
}

#[test]
fn a_long_chat_loses_anchors_only_past_the_limit_and_then_those_of_its_oldest_turns() {
    let anchors = [2, 4, 6, 8, 10, 12];
    for (limit, want) in [(6, [true; 6]), (4, [true, true, false, false, true, true])] {
        let mut model = load(&open("qwen3_5_moe"), limit);
        let nodes = prompt(&mut model, &random_tokens(1, 15), &anchors, &[]);
        assert_eq!(anchors.map(|position| model.resume_point(nodes[position]) == Some(nodes[position])), want);
    }
}

#[test]
fn decoding_with_drafts_takes_no_more_states_as_it_goes_on() {
    let mut model = load(&open("qwen3_5_moe"), 1);
    let mut tip = prompt(&mut model, &random_tokens(1, 9), &[], &[])[8];
    let mut bytes = Vec::new();
    for step in 0..30 {
        let draft = chain(&random_tokens(step, 6), Some(tip));
        model.extend(&draft).unwrap();
        tip = draft[2].id();
        model.retain(&[tip]).unwrap();
        bytes.push(model.cache_bytes());
    }
    assert_eq!(bytes[2], bytes[29]);
}
