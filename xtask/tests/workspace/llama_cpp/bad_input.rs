use std::fs;
use std::process::Command;

use decode_beam::{BeamOptions, BeamSearch};
use decode_core::{Decoder, FinishReason, Greedy, Model, Node, Plain, Stopper};
use decode_llama_cpp::LlamaCppModel;
use serde_json::{Value, json};

use crate::llama_cpp::{Gguf, ROOT, assert_says, load, open, options, params, tiny};

#[test]
fn what_is_not_a_whole_gguf_file_is_refused() {
    assert_says(LlamaCppModel::open("no/such.gguf"), "cannot read no/such.gguf");
    assert_says(LlamaCppModel::open(ROOT), "cannot read");
    assert_says(LlamaCppModel::open(tiny().folder().join("model.safetensors")), "not a GGUF file");
    let file = Gguf::llama(&tiny()).write();
    let whole = fs::read(&file).unwrap();
    for length in (4..100).chain((100..20_000).step_by(97)).chain([whole.len() / 2, whole.len() - 1]) {
        fs::write(&file, &whole[..length]).unwrap();
        assert_says(LlamaCppModel::open(&file), "is cut off");
    }
}

#[test]
fn bad_metadata_is_refused() {
    let gguf = Gguf::llama(&tiny());
    for (key, value, words) in [
        ("general.architecture", json!("unheard"), "unknown model architecture: 'unheard'"),
        ("general.architecture", json!(7), "general.architecture"),
        ("llama.block_count", json!(0), "`block_count` is 0"),
        ("llama.block_count", json!(513), "`block_count` is 513"),
        ("llama.block_count", json!(3), "blk.2."),
        ("llama.expert_used_count", json!(2), "`expert_used_count` is 2"),
        ("llama.expert_count", json!(2), "`expert_used_count`"),
        ("llama.context_length", json!(0), "`context_length` is 0"),
        ("llama.embedding_length", json!(97), "llama.cpp cannot load"),
        ("llama.attention.head_count", json!(0), "llama.cpp cannot load"),
        ("llama.attention.head_count_kv", json!(0), "llama.cpp cannot load"),
        ("llama.rope.scaling.type", json!("unheard"), "unheard"),
        ("llama.attention.layer_norm_rms_epsilon", json!(-1.0), "epsilon` is -1"),
        ("llama.attention.causal", json!(false), "cannot generate"),
        ("tokenizer.ggml.tokens", Value::Null, "vocab"),
    ] {
        assert_says(open(&gguf.clone().set(key, value)), words);
    }
    assert_says(open(&gguf.rename_token(5, "<|pad|>")), "listed twice");
}

#[test]
fn settings_past_the_limits_are_refused() {
    let gguf = Gguf::llama(&tiny());
    let (file, weights) = (gguf.write(), load(&gguf));
    for (options, words) in [
        (options().threads(0), "threads is 0"),
        (options().threads(usize::MAX), "1 to 512"),
        (options().context(0), "context is 0"),
        (options().context(1 << 40), "context is 1099511627776"),
    ] {
        assert_says(LlamaCppModel::open_with(&file, &options), words);
    }
    match LlamaCppModel::open_with(&file, &options().gpu_layers(1)) {
        Ok(_) => assert!(!decode_llama_cpp::llama_cpp_2::list_llama_ggml_backend_devices().is_empty()),
        refused => assert_says(refused, "has none"),
    }
    for (params, words) in [
        (params().with_n_seq_max(257), "n_seq_max is 257, and llama.cpp takes 1 to 256"),
        (params().with_n_batch(8).with_n_seq_max(9), "1 to 8"),
        (params().with_n_batch(0), "n_batch is 0"),
        (params().with_n_threads(-1), "n_threads is -1"),
        (params().with_embeddings(true), "cannot generate"),
    ] {
        assert_says(LlamaCppModel::new(weights.clone(), params), words);
    }
}

#[test]
fn calls_past_the_limits_are_refused() {
    let params = params().with_n_ctx(20.try_into().ok()).with_n_batch(8).with_n_seq_max(4);
    let mut model = LlamaCppModel::new(load(&Gguf::llama(&tiny())), params).unwrap();
    assert_says(model.extend(&Node::chain(&[5; 9], None)).map(drop), "9 nodes");
    assert_eq!(model.extend(&[]).unwrap().count(), 0);

    let (mut decoder, greedy) = (Decoder::new(model), || Plain::new(Greedy, Stopper::new(100)));
    assert_says(decoder.generate(&[5; 21], greedy()), "context of 20");
    assert_says(decoder.generate(&[384], greedy()), "outside the vocabulary");
    assert_says(decoder.generate(&[5], BeamSearch::new(BeamOptions::new(5), Stopper::new(4)).unwrap()), "room for 4");
    assert_eq!(decoder.generate(&[5; 17], greedy()).unwrap().sequences[0].finish_reason, Some(FinishReason::Length));
}

#[test]
fn the_log_stays_off_stderr() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["bad_metadata_is_refused", "settings_past", "--nocapture"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("2 passed"));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
