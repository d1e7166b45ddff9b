//! A GGUF file that mixes every type of block, as files in the wild do.

#[path = "../../../decode-checkpoint/tests/checkpoint/gguf/writer.rs"]
mod writer;

use decode_checkpoint::{BlockType, Checkpoint};
use decode_core::Rng;
use decode_core::testing::check_model;
use decode_cpu::{CpuModel, CpuOptions, Error, InstructionSet, Quantization};
use half::f16;
use serde_json::json;
use tempfile::NamedTempFile;
use writer::{F16, Gguf, Tensor};

use crate::{chain, open, oracle, random_tokens, rows};

/// One block of the K types.
const WIDTH: usize = 256;

/// Random codes, with scales that centre the weights on zero and keep them near 0.05.
fn matrix(kind: BlockType, outputs: usize, rng: &mut Rng) -> Tensor {
    let scales: &[f32] = match kind {
        BlockType::Q4_0 => &[1e-2],
        BlockType::Q4_1 => &[1e-2, -7.5e-2],
        BlockType::Q5_0 => &[5e-3],
        BlockType::Q5_1 => &[5e-3, -7.75e-2],
        BlockType::Q2K => &[4e-3, 6e-3],
        BlockType::Q4K => &[2e-4, 1.5e-3],
        BlockType::Q5K => &[1e-4, 1.55e-3],
        BlockType::Q6K | BlockType::Iq4Xs => &[4e-5],
        _ => &[7e-4],
    };
    let mut scales: Vec<u8> = scales.iter().flat_map(|&scale| f16::from_f32(scale).to_le_bytes()).collect();
    if kind == BlockType::Mxfp4 {
        scales = vec![121];
    }
    let is_last = matches!(kind, BlockType::Q2K | BlockType::Q3K | BlockType::Q6K);
    let start = if is_last { kind.bytes() - scales.len() } else { 0 };
    let mut bytes: Vec<u8> =
        (0..outputs * WIDTH / kind.numbers() * kind.bytes()).map(|_| rng.next_u64() as u8).collect();
    bytes.chunks_mut(kind.bytes()).for_each(|block| block[start..][..scales.len()].copy_from_slice(&scales));
    Tensor { shape: vec![WIDTH, outputs], type_id: kind.id(), bytes }
}

fn mixed_llama() -> NamedTempFile {
    let (like, mut rng) = (open("llama"), Rng::new(1));
    let sizes = json!({
        "embedding_length": WIDTH,
        "block_count": 2,
        "feed_forward_length": WIDTH,
        "attention.head_count": 16,
        "attention.head_count_kv": 1,
    });
    let mut gguf = Gguf::with_sizes_of(&like, "llama").set_all("llama", sizes);
    let mut add = |name: &str, tensor| gguf.tensors.insert(format!("{name}.weight"), tensor);
    add("token_embd", matrix(BlockType::Q6K, like.architecture().vocab_size, &mut rng));
    add("output", matrix(BlockType::Q5_0, like.architecture().vocab_size, &mut rng));
    // IQ2_XXS has no kernel, and is widened.
    for (name, kinds, outputs) in [
        ("attn_q", [BlockType::Q4K, BlockType::Q2K], WIDTH),
        ("attn_k", [BlockType::Q8_0, BlockType::Q3K], 16),
        ("attn_v", [BlockType::Q5K, BlockType::Iq2Xxs], 16),
        ("attn_output", [BlockType::Q4_1, BlockType::Iq3S], WIDTH),
        ("ffn_gate", [BlockType::Iq4Nl, BlockType::Iq4Xs], WIDTH),
        ("ffn_up", [BlockType::Q4_0; 2], WIDTH),
        ("ffn_down", [BlockType::Q5_1, BlockType::Mxfp4], WIDTH),
    ] {
        for (layer, kind) in kinds.into_iter().enumerate() {
            add(&format!("blk.{layer}.{name}"), matrix(kind, outputs, &mut rng));
        }
    }
    // An unquantised matrix beside a quantised gate has panels of another width.
    let plain: Vec<f32> = (0..WIDTH * WIDTH).map(|_| (rng.uniform() as f32 - 0.5) / 8.0).collect();
    add("blk.1.ffn_up", Tensor::new(&[WIDTH, WIDTH], F16, &plain));
    for norm in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm", "blk.1.attn_norm", "blk.1.ffn_norm"] {
        gguf.vector(&format!("{norm}.weight"), &[1.0; WIDTH]);
    }
    gguf.write()
}

#[test]
fn mixed_blocks_match_the_oracle_on_every_instruction_set() {
    let file = mixed_llama();
    let (checkpoint, tokens) = (Checkpoint::open(file.path()).unwrap(), random_tokens(7, 7));
    let want = oracle::logits(checkpoint.architecture(), &tokens);
    for set in InstructionSet::available() {
        let mut model = CpuModel::load_with(&checkpoint, &CpuOptions::new().threads(1).instruction_set(set)).unwrap();
        // What is left is the rounding of activations to 8 bits.
        let error = oracle::worst_error(&rows(&mut model, &chain(&tokens, None)), &want);
        assert!(error < 0.03, "{}: {error}", set.name());
    }
}

#[test]
fn mixed_blocks_have_the_same_bits_in_any_call_and_on_any_threads() {
    let file = mixed_llama();
    let checkpoint = Checkpoint::open(file.path()).unwrap();
    check_model(&mut CpuModel::load_with(&checkpoint, &CpuOptions::new().threads(1)).unwrap(), 0.0).unwrap();
    crate::check_long_paths(&checkpoint, CpuOptions::new(), 60);
}

#[test]
fn quantised_weights_are_not_quantised_again() {
    let file = mixed_llama();
    let options = CpuOptions::new().quantize(Quantization::Q4_0);
    let error = CpuModel::load_with(&Checkpoint::open(file.path()).unwrap(), &options).unwrap_err();
    assert!(matches!(error, Error::AlreadyQuantized { stored: BlockType::Q4K }), "{error}");
}
