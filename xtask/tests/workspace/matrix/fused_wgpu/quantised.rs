//! GGUF files that mix types of block, as files in the wild do.

use burn::tensor::Device;
use decode_burn::{Backend, BurnModel};
use decode_checkpoint::BlockType::{self, Iq4Xs, Mxfp4, Q4_0, Q4K, Q5K, Q6K, Q8_0};
use decode_checkpoint::Checkpoint;
use decode_core::Rng;
use serde_json::json;
use tempfile::NamedTempFile;

use super::exact::assert_follows_the_oracle;
use crate::matrix::models::tiny;
use crate::writer::{F16, F32, Gguf, Tensor};

/// One block of the K types.
const HIDDEN: usize = 256;
const HEAD_DIM: usize = 16;
const EXPERTS: usize = 5;

/// Random blocks whose largest weights are about a tenth. Such blocks are rare, so a few of them make the tensor.
fn blocks(block_type: BlockType, shape: &[usize], rng: &mut Rng) -> Tensor {
    let is_moderate = |block: &Vec<u8>| {
        let mut weights = Vec::new();
        block_type.dequantize(block, &mut weights);
        weights.iter().all(|weight| weight.abs() < 0.2) && weights.iter().any(|weight| weight.abs() > 0.02)
    };
    let random = || (0..block_type.bytes()).map(|_| rng.next_u64() as u8).collect::<Vec<_>>();
    let few: Vec<_> = std::iter::repeat_with(random).filter(is_moderate).take(64).collect();
    let count = shape.iter().product::<usize>() / block_type.numbers();
    let bytes = (0..count).flat_map(|_| few[rng.next_u64() as usize % few.len()].clone()).collect();
    Tensor { shape: shape.to_vec(), type_id: block_type.id(), bytes }
}

fn floats(type_id: u32, shape: &[usize], rng: &mut Rng) -> Tensor {
    let weights: Vec<_> = (0..shape.iter().product()).map(|_| (rng.uniform() as f32 - 0.5) / 4.0).collect();
    Tensor::new(shape, type_id, &weights)
}

/// A Qwen3 of one layer. The matrices that share a launch differ in their types.
fn mixed_file(has_experts: bool) -> NamedTempFile {
    let (like, rng) = (Checkpoint::open(tiny("qwen3")).unwrap(), &mut Rng::new(1));
    let (family, inner) = if has_experts { ("qwen3moe", 96) } else { ("qwen3", 288) };
    let mut sizes = json!({
        "embedding_length": HIDDEN, "block_count": 1, "feed_forward_length": inner,
        "attention.head_count": HIDDEN / HEAD_DIM, "attention.head_count_kv": 2,
        "attention.key_length": HEAD_DIM, "attention.value_length": HEAD_DIM,
    });
    let mut tensors = vec![
        ("token_embd", blocks(Q5K, &[HIDDEN, like.architecture().vocab_size], rng)),
        ("blk.0.attn_q", blocks(Q4K, &[HIDDEN, HIDDEN], rng)),
        ("blk.0.attn_k", floats(F16, &[HIDDEN, 2 * HEAD_DIM], rng)),
        ("blk.0.attn_v", blocks(Q6K, &[HIDDEN, 2 * HEAD_DIM], rng)),
        ("blk.0.attn_output", blocks(Q8_0, &[HIDDEN, HIDDEN], rng)),
    ];
    if has_experts {
        sizes["expert_count"] = EXPERTS.into();
        sizes["expert_used_count"] = 2.into();
        sizes["expert_feed_forward_length"] = inner.into();
        tensors.extend([
            ("blk.0.ffn_gate_inp", floats(F32, &[HIDDEN, EXPERTS], rng)),
            ("blk.0.ffn_gate_exps", blocks(Iq4Xs, &[HIDDEN, inner, EXPERTS], rng)),
            ("blk.0.ffn_up_exps", blocks(Q4_0, &[HIDDEN, inner, EXPERTS], rng)),
            ("blk.0.ffn_down_exps", blocks(Mxfp4, &[inner, HIDDEN, EXPERTS], rng)),
        ]);
    } else {
        tensors.extend([
            ("blk.0.ffn_gate", blocks(Iq4Xs, &[HIDDEN, inner], rng)),
            ("blk.0.ffn_up", blocks(Q4_0, &[HIDDEN, inner], rng)),
            ("blk.0.ffn_down", blocks(Mxfp4, &[inner, HIDDEN], rng)),
        ]);
    }
    let mut gguf = Gguf::with_sizes_of(&like, family).set_all(family, sizes);
    gguf.tensors.extend(tensors.into_iter().map(|(name, tensor)| (format!("{name}.weight"), tensor)));
    for norm in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"] {
        gguf.vector(&format!("{norm}.weight"), &[1.0; HIDDEN]);
    }
    for norm in ["blk.0.attn_q_norm", "blk.0.attn_k_norm"] {
        gguf.vector(&format!("{norm}.weight"), &[1.0; HEAD_DIM]);
    }
    gguf.write()
}

/// The device memory that loading takes, padding and spare room included, as a multiple of `file_bytes`.
pub(super) fn memory_ratio(checkpoint: &Checkpoint, file_bytes: u64, device: &Device) -> f64 {
    let reserved = || {
        device.sync().unwrap();
        device.memory_cleanup();
        device.memory_pool_usage().unwrap().bytes_reserved
    };
    let before = reserved();
    let _model = BurnModel::load(checkpoint, device).unwrap();
    (reserved() - before) as f64 / file_bytes as f64
}

fn check_mixed_file(has_experts: bool) {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let file = mixed_file(has_experts);
    let checkpoint = Checkpoint::open(file.path()).unwrap();
    let ratio = memory_ratio(&checkpoint, file.path().metadata().unwrap().len(), &device);
    assert!((0.9..=1.15).contains(&ratio), "{ratio}");
    assert_follows_the_oracle(checkpoint.architecture(), &device, &[9, 1, 3, 5]);
}

#[test]
fn mixed_blocks_stay_small_and_give_the_oracles_logits() {
    check_mixed_file(false);
}

#[test]
fn experts_in_mixed_blocks_stay_small_and_give_the_oracles_logits() {
    check_mixed_file(true);
}
