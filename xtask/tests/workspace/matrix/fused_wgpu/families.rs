//! Every kind of block, on tiny checkpoints of the families that have it.

use burn::tensor::{DType, Device};
use decode_burn::{Backend, BurnModel, Error, Transformer};
use decode_checkpoint::{Architecture, Block, NormKind};
use decode_core::testing::check_model;
use decode_core::{Model, Node, NodeId, RowQuery, TokenId};
use decode_cpu::{CpuModel, CpuOptions};
use serde_json::{Value, from_value};

use super::walk::assert_same_logits;
use crate::matrix::models::{family, family_cases, family_names};

fn load(name: &str, device: &Device) -> BurnModel {
    BurnModel::load(&family(name), device).unwrap()
}

fn on_cpu(name: &str) -> CpuModel {
    CpuModel::load_with(&family(name), &CpuOptions::new().threads(1)).unwrap()
}

#[test]
fn every_family_gives_the_answers_of_transformers() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for name in family_names() {
        let (mut model, case) = (load(&name, &device), &family_cases(&name)[0]);
        assert!(model.network().is_fused());
        let [prompt, answer]: [Vec<TokenId>; 2] =
            ["prompt_ids", "token_ids"].map(|key| from_value(case[key].clone()).unwrap());
        let tokens = [&prompt[..], &answer].concat();
        let nodes: Vec<_> = Node::chain(&tokens, None).into_iter().map(|node| node.with_row(true)).collect();
        let mut logprobs = Vec::new();
        for call in [&nodes[..prompt.len()]].into_iter().chain(nodes[prompt.len()..tokens.len() - 1].chunks(1)) {
            let rows = model.extend(call).unwrap();
            for index in 0..call.len() {
                let row = rows.row(index).unwrap();
                logprobs.push(RowQuery::new(0, 1).answer(row).softmax().of(row[tokens[logprobs.len() + 1] as usize]));
            }
            model.retain(&[call[call.len() - 1].id()]).unwrap();
        }
        let expected = ["prompt_logprobs", "token_logprobs"].into_iter().flat_map(|key| case[key].as_array().unwrap());
        let expected: Vec<_> = expected.filter_map(Value::as_f64).collect();
        assert_eq!(logprobs.len(), expected.len());
        for (actual, expected) in logprobs.into_iter().zip(expected) {
            assert!((f64::from(actual) - expected).abs() < 1e-3, "{name}: {actual}, not {expected}");
        }
    }
}

/// The prompt is long enough for attention to be split, and then joined with its gates and sinks.
#[test]
fn trees_on_long_paths_give_the_cpu_runners_logits() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for (seed, name) in
        ["gemma4", "gpt_oss", "granitemoehybrid", "lfm3", "ministral3", "qwen3_5"].into_iter().enumerate()
    {
        assert_same_logits(&mut load(name, &device), &mut on_cpu(name), seed as u64, 300, 2e-3);
    }
}

#[test]
fn windows_convolutions_and_states_conform() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for name in ["granitemoehybrid", "lfm3", "qwen3_5"] {
        check_model(&mut load(name, &device).anchors(2), 1e-3).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn a_16_bit_cache_leaves_states_as_they_are() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut model = load("qwen3_5", &device).cache_dtype(DType::F16).unwrap();
    assert_same_logits(&mut model, &mut on_cpu("qwen3_5"), 1, 20, 5e-2);
}

/// Each turn is a chain with an anchor in its middle. It gives the anchors, and the cache's bytes after each turn.
fn chat(model: &mut BurnModel, turns: usize, turn_len: usize) -> (Vec<NodeId>, Vec<usize>) {
    let mut tip = None;
    let turn = |_| {
        let mut nodes = Node::chain(&vec![7; turn_len], tip);
        nodes[turn_len / 2] = nodes[turn_len / 2].with_anchor(true);
        tip = Some(nodes[turn_len - 1].id());
        model.extend(&nodes).unwrap();
        model.retain(tip.as_slice()).unwrap();
        (nodes[turn_len / 2].id(), model.cache_bytes())
    };
    (0..turns).map(turn).unzip()
}

#[test]
fn states_stay_at_a_bounded_number_of_anchors() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut model = load("qwen3_5", &device).anchors(3);
    let (anchors, bytes) = chat(&mut model, 24, 8);
    let kept: Vec<_> = anchors.iter().filter(|&&anchor| model.resume_point(anchor) == Some(anchor)).collect();
    assert!(kept.len() == 3 && kept.contains(&&anchors[23]), "{kept:?}");
    assert_eq!(bytes[23], bytes[7]);

    let mut unbounded = load("qwen3_5", &device);
    let (anchors, more_bytes) = chat(&mut unbounded, 24, 8);
    assert!(more_bytes[23] > bytes[23]);
    unbounded.retain(&anchors[..1]).unwrap();
    assert!(unbounded.cache_bytes() < more_bytes[23]);
}

#[test]
fn a_window_frees_the_keys_that_it_has_passed() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    // Each layer of this one has a window.
    let architecture = family("phi3").architecture().for_context(512);
    let mut model = BurnModel::new(Transformer::load(&architecture, &device).unwrap(), &device).anchors(1);
    let (_, bytes) = chat(&mut model, 8, 60);
    assert!(bytes[0] > 0 && bytes[7] == bytes[0], "{bytes:?}");
}

#[test]
fn what_the_kernels_lack_is_refused_by_name() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let refusal = |change: fn(&mut Block)| {
        let mut architecture: Architecture = family("qwen3_5").architecture().clone();
        architecture.blocks.iter_mut().for_each(|residual| change(&mut residual.block));
        match Transformer::load(&architecture, &device) {
            Err(Error::Unsupported { what }) => what,
            other => panic!("{other:?}"),
        }
    };
    let centred_heads = refusal(|block| {
        if let Block::Attention(attention) = block {
            attention.query_norm.as_mut().unwrap().kind = NormKind::Layer;
        }
    });
    assert!(centred_heads.contains("a norm with a mean or a bias on its attention heads"), "{centred_heads}");
    let long_keys = refusal(|block| {
        if let Block::DeltaNet(delta_net) = block {
            delta_net.key_dim = 512;
        }
    });
    assert!(long_keys.contains("a recurrence whose keys"), "{long_keys}");
}
