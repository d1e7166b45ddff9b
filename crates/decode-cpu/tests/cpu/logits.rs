//! The logits are transformers', and the same to the bit however they are reached.

use std::path::Path;

use decode_core::testing::check_model;
use decode_core::{Decoder, Greedy, Model, Node, Plain, SimdLevel, Stopper, TokenId};
use decode_cpu::{CacheType, CpuModel, CpuOptions, InstructionSet};
use serde_json::{Value, from_value};

use crate::{MODELS, TINY, chain, check_long_paths, open, oracle, random_tokens, rows};

fn load(name: &str, level: SimdLevel, threads: usize) -> CpuModel {
    level.scope(|| CpuModel::load_with(&open(name), &CpuOptions::new().threads(threads))).unwrap()
}

fn expected(list: &str) -> Vec<Value> {
    let file: Value = serde_json::from_slice(&std::fs::read(Path::new(TINY).join("expected.json")).unwrap()).unwrap();
    file[list].as_array().unwrap().clone()
}

#[test]
fn logits_match_transformers_at_every_simd_level() {
    for (case, level) in
        expected("logits").iter().flat_map(|case| SimdLevel::available().into_iter().map(move |l| (case, l)))
    {
        let name = case["model"].as_str().unwrap();
        let prompt: Vec<TokenId> = from_value(case["prompt_ids"].clone()).unwrap();
        let want: Vec<f32> = from_value(case["logits"].clone()).unwrap();
        let got = rows(&mut load(name, level, 1), &Node::chain(&prompt, None)).remove(0);
        assert_eq!(got.len(), want.len());
        assert!(got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 3e-4), "{name} at {level:?}");
    }
}

#[test]
fn greedy_tokens_match_transformers() {
    let neutral = |case: &&Value| case["name"].as_str().unwrap().ends_with("_greedy_limit");
    let cases = expected("cases");
    assert_eq!(cases.iter().filter(neutral).count(), MODELS.len());
    for case in cases.iter().filter(neutral) {
        let mut decoder = Decoder::new(load(case["model"].as_str().unwrap(), SimdLevel::current(), 2));
        let stopper = Stopper::new(from_value(case["options"]["max_new_tokens"].clone()).unwrap());
        let prompt: Vec<TokenId> = from_value(case["prompt_ids"].clone()).unwrap();
        let output = decoder.generate(&prompt, Plain::new(Greedy, stopper)).unwrap();
        assert_eq!(Value::from(output.sequences[0].tokens.clone()), case["expect"]["sequences"][0]);
    }
}

#[test]
fn every_architecture_conforms_at_every_simd_level() {
    for name in MODELS {
        for level in SimdLevel::available() {
            check_model(&mut load(name, level, 1), 0.0).unwrap_or_else(|error| panic!("{name} at {level:?}: {error}"));
        }
    }
}

#[test]
fn long_paths_have_the_same_bits_in_any_call_and_on_any_threads() {
    for (name, len) in [("llama", 330), ("qwen3", 300), ("gpt2", 256)] {
        check_long_paths(&open(name), CpuOptions::new(), len);
    }
}

#[test]
fn merging_segments_agrees_between_simd_levels() {
    let nodes = || Node::chain(&random_tokens(3, 400), None);
    let best = rows(&mut load("llama", SimdLevel::current(), 1), &nodes()).remove(0);
    for level in SimdLevel::available() {
        let row = rows(&mut load("llama", level, 1), &nodes()).remove(0);
        let fused = format!("{level:?}").contains("Avx");
        assert!(row.iter().zip(&best).all(|(a, b)| if fused { a == b } else { (a - b).abs() < 3e-4 }), "{level:?}");
    }
}

#[test]
fn several_tokens_on_a_warm_cache_give_the_rows_of_one_at_a_time() {
    let mut model = load("qwen2", SimdLevel::current(), 2);
    let prompt = Node::chain(&[5, 6, 7, 8, 9], None);
    model.extend(&prompt).unwrap();
    let three = chain(&[10, 11, 12], Some(prompt[4].id()));
    let together = rows(&mut model, &three);
    let singly: Vec<_> =
        chain(&[10, 11, 12], Some(prompt[4].id())).iter().flat_map(|&node| rows(&mut model, &[node])).collect();
    assert_eq!(together.len(), 3);
    assert_eq!(together, singly);
    model.retain(&[three[0].id()]).unwrap();
    assert_eq!(rows(&mut model, &chain(&[11, 12], Some(three[0].id()))), together[1..]);
}

#[test]
fn attention_past_one_segment_matches_the_oracle_with_every_cache() {
    // Between them: shared heads of keys, scaled frequencies, norms of heads, and a head as wide as a panel.
    for (name, len) in [("llama3", 400), ("qwen3", 270)] {
        let (checkpoint, tokens) = (open(name), random_tokens(5, len));
        let want = oracle::logits(checkpoint.architecture(), &tokens);
        for set in InstructionSet::available() {
            for (cache_type, tolerance) in
                [(CacheType::F32, 2e-5), (CacheType::F16, 5e-3), (CacheType::I16, 5e-3), (CacheType::Q8_0, 0.1)]
            {
                let options = CpuOptions::new().threads(1).instruction_set(set).cache_type(cache_type);
                let got = rows(&mut CpuModel::load_with(&checkpoint, &options).unwrap(), &chain(&tokens, None));
                let error = oracle::worst_error(&got, &want);
                assert!(error < tolerance, "{name} on {} with {cache_type:?}: {error}", set.name());
            }
        }
    }
}
