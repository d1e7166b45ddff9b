use std::io::{Seek, SeekFrom, Write};

use decode_checkpoint::{Checkpoint, Result};
use decode_core::Rng;
use serde_json::{Value, json};

use super::writer::container::write;
use super::writer::{Tensor, projections};
use super::{converted, open};
use crate::common::assert_says;

const POINTER: &str = "the backend llama-cpp";

fn open_bytes(bytes: &[u8]) -> Result<Checkpoint> {
    Checkpoint::open(write(bytes))
}

/// Where the bytes after a key's or a tensor's name start.
fn after(bytes: &[u8], name: &str) -> usize {
    let stored = [&(name.len() as u64).to_le_bytes(), name.as_bytes()].concat();
    bytes.windows(stored.len()).position(|window| window == stored).unwrap() + stored.len()
}

#[test]
fn what_only_llama_cpp_runs_is_named_and_points_there() {
    for (key, value, words) in [
        ("general.architecture", json!("mamba"), "architecture `mamba`"),
        ("tokenizer.ggml.model", json!("rwkv"), "tokenizer `rwkv`"),
        ("tokenizer.ggml.pre", json!("kimi-k2"), "pre-tokenizer `kimi-k2`"),
        ("tokenizer.ggml.pre", Value::Null, "a pre-tokenizer that it does not name"),
        ("tokenizer.ggml.metaspace.prepend_scheme", json!("first"), "prepend_scheme"),
        ("llama.expert_count", json!(8), "mixture of experts"),
        ("llama.rope.scaling.type", json!("longrope"), "`longrope`"),
        ("llama.final_logit_softcapping", json!(30.0), "`llama.final_logit_softcapping`"),
        ("llama.rope.scaling.attn_factor", json!(1.2), "attn_factor"),
        ("llama.rope.dimension_count", json!(8), "partial rotary"),
        ("llama.attention.sliding_window", json!(16), "sliding window"),
        ("llama.attention.value_length", json!(8), "different widths"),
        ("llama.feed_forward_length", json!([160, 128]), "layers of different sizes"),
        ("llama.block_count", json!(1), "extra tensor `blk.1."),
        ("prism.hadamard.version", json!(1), "Hadamard"),
    ] {
        let gguf = converted("llama").set(key, value);
        assert_says(open(&gguf), words);
        assert_says(open(&gguf), POINTER);
    }
    for (type_id, words) in [(34, "block type TQ1_0 (in `blk.0.ffn_up.weight`)"), (999, "block type 999")] {
        let mut gguf = converted("llama");
        gguf.tensors.get_mut("blk.0.ffn_up.weight").unwrap().type_id = type_id;
        assert_says(open(&gguf), words);
        assert_says(open(&gguf), POINTER);
    }
}

#[test]
fn keys_that_make_no_model_are_named() {
    for (key, value, words) in [
        ("general.architecture", Value::Null, "`general.architecture` is missing"),
        ("general.type", json!("adapter"), "type `adapter`"),
        ("general.alignment", json!(24), "not a power of two"),
        ("llama.attention.causal", json!(false), "later tokens"),
        ("llama.embedding_length", json!("wide"), "`llama.embedding_length`"),
        ("llama.attention.head_count", json!(0), "`llama.attention.head_count` is 0"),
        ("llama.attention.head_count_kv", json!(4), "not a multiple"),
        ("llama.block_count", json!(u32::MAX), "the limit is 4096"),
        ("llama.block_count", json!(3), "no tensor `blk.2."),
        ("llama.feed_forward_length", json!(161), "has shape [160, 96] and the keys need [161, 96]"),
        ("llama.rope.freq_base", json!(1e39), "`llama.rope.freq_base`"),
        ("tokenizer.ggml.model", json!("no_vocab"), "holds no tokenizer"),
        ("tokenizer.ggml.merges", Value::Null, "`tokenizer.ggml.merges` is missing"),
        ("tokenizer.ggml.token_type", json!([1]), "has 1 items for 384 tokens"),
        ("tokenizer.ggml.tokens", json!(["a", "a"]), "listed twice"),
        ("split.no", json!(1), "`split.no` (1) is not below"),
    ] {
        assert_says(open(&converted("llama").set(key, value)), words);
    }
}

#[test]
fn a_foreign_file_is_refused() {
    for (bytes, words) in [
        (&b"<!doctype html>"[..], "not in GGUF format"),
        (b"version 1\noid sha256:0\n", "git lfs pull"),
        (b"tjgg\x03\0\0\0", "came before GGUF"),
        (b"GGUF\x01\0\0\0", "GGUF version 1"),
        (b"GGUF\0\0\0\x03", "big-endian"),
    ] {
        assert_says(open_bytes(bytes), words);
    }
}

#[test]
fn a_cut_off_file_is_refused_at_any_length() {
    let whole = converted("llama").bytes();
    let in_tensor_list = after(&whole, "token_embd.weight");
    for length in (0..40).chain([1000, in_tensor_list, in_tensor_list + 32, whole.len() / 2, whole.len() - 1]) {
        assert_says(open_bytes(&whole[..length]), &format!("is cut off: it has {length} bytes"));
    }
}

#[test]
fn sizes_that_overflow_or_overlap_are_refused() {
    let whole = converted("llama").bytes();
    // After a matrix's name come the number of dimensions, both of them, the type and the offset.
    let (tensor, tokens) = (after(&whole, "blk.0.ffn_up.weight"), after(&whole, "tokenizer.ggml.tokens"));
    for (place, number, words) in [
        (8, u64::MAX, "tensors, and the limit is"),
        (16, 1 << 40, "keys, and the limit is"),
        (24, u64::MAX, "runs past the limit"),
        (tokens, 13, "unknown type 13"),
        (tokens + 8, 1 << 32, "items in `tokenizer.ggml.tokens`"),
        (tensor, 5, "has 5 dimensions"),
        (tensor + 4, 1 << 62, "size overflows"),
        (tensor + 12, 161, "overlaps another"),
        (tensor + 24, 0, "overlaps another"),
        (tensor + 24, 4, "does not start at a multiple of 32"),
        (tensor + 24, u64::MAX - 31, "overflows"),
        (tensor + 24, 1 << 50, "is cut off"),
    ] {
        let mut bytes = whole.clone();
        bytes[place..place + 8].copy_from_slice(&number.to_le_bytes());
        assert_says(open_bytes(&bytes), words);
    }
    let mut gguf = converted("llama");
    gguf.tensors.insert("blk.0.ffn_up.weight".into(), Tensor { shape: vec![96, 160], type_id: 12, bytes: Vec::new() });
    assert_says(open(&gguf), "rows of 96 numbers, which are not whole blocks of 256");
}

/// Damage goes where the numbers are: in the 40 bytes after the name of a key or of a tensor.
#[test]
fn a_damaged_header_gives_an_error_or_a_model_that_can_be_read() {
    let (mut rng, mut opened, mut refused) = (Rng::new(1), 0, 0);
    let mut below = |bound: usize| (rng.uniform() * bound as f64) as usize;
    for name in ["llama3", "qwen3", "gpt2"] {
        let gguf = converted(name).set("tokenizer.ggml.model", "llama");
        let whole = gguf.bytes();
        let places: Vec<_> = gguf.keys.keys().chain(gguf.tensors.keys()).map(|name| after(&whole, name)).collect();
        let mut file = write(&whole);
        for _ in 0..300 {
            let place = places[below(places.len())] + below(40);
            let mut put = |byte| {
                file.seek(SeekFrom::Start(place as u64)).unwrap();
                file.write_all(&[byte]).unwrap();
                Checkpoint::open(file.path())
            };
            match put([0, 1, 2, 8, 0x80, 0xff, below(256) as u8][below(7)]) {
                Ok(checkpoint) => {
                    for (_, projection) in
                        checkpoint.architecture().blocks.iter().flat_map(|one| projections(&one.block))
                    {
                        let rows = projection.weight.rows();
                        projection.weight.read_rows(rows - 1..rows, &mut Vec::new()).unwrap();
                    }
                    opened += 1;
                }
                Err(_) => refused += 1,
            }
            put(whole[place]).unwrap();
        }
    }
    assert!(opened > 100 && refused > 100, "{opened} opened, {refused} refused");
}
