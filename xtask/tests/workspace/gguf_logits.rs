//! A GGUF file gives the logits of the checkpoint that it was converted from.

use std::path::Path;

use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node, TokenId};
use decode_cpu::CpuModel;
use serde_json::{Value, from_value, json};

use crate::writer::{F32, Gguf};

const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tiny");

fn converted(name: &str) -> Gguf {
    Gguf::convert(&Checkpoint::open(Path::new(TINY).join(name)).unwrap(), F32)
}

fn logits(gguf: &Gguf, prompt: &str) -> (Vec<TokenId>, Vec<f32>) {
    let checkpoint = Checkpoint::open(gguf.write()).unwrap();
    let tokens = checkpoint.tokenizer().encode(prompt).unwrap();
    let mut model = CpuModel::load(&checkpoint).unwrap();
    let row = model.extend(&Node::chain(&tokens, None)).unwrap().row(0).unwrap().to_vec();
    (tokens, row)
}

#[test]
fn every_family_gives_the_logits_of_transformers() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(Path::new(TINY).join("expected.json")).unwrap()).unwrap();
    for name in ["llama", "llama3", "qwen2", "qwen3", "gpt2"] {
        let case = expected["logits"].as_array().unwrap().iter().rfind(|case| case["model"] == name).unwrap();
        let (tokens, actual) = logits(&converted(name), case["prompt"].as_str().unwrap());
        assert_eq!(json!(tokens), case["prompt_ids"], "{name}");
        let expected: Vec<f32> = from_value(case["logits"].clone()).unwrap();
        assert_eq!(actual.len(), expected.len());
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{name}");
    }
}

#[test]
fn a_suppressed_token_has_no_chance_and_the_others_are_untouched() {
    let (_, mut expected) = logits(&converted("llama"), "The river");
    (expected[5], expected[383]) = (f32::NEG_INFINITY, f32::NEG_INFINITY);
    let suppressing = converted("llama").set("tokenizer.ggml.suppress_tokens", json!([5, 383]));
    assert_eq!(logits(&suppressing, "The river").1, expected);
}
