//! Whole models with quantised weights.

use decode_core::testing::check_model;
use decode_core::{Model, Node};
use decode_cpu::{CacheType, CpuModel, CpuOptions, InstructionSet, Quantization};

use crate::{MODELS, chain, check_long_paths, open, oracle, random_tokens, rows};

#[test]
fn quantising_keeps_every_architecture_near_the_oracle() {
    // The MLPs of llama3 and qwen2 are 112 and 136 wide, which is no whole number of blocks.
    for name in MODELS {
        let (checkpoint, tokens) = (open(name), random_tokens(6, 20));
        let want = oracle::logits(checkpoint.architecture(), &tokens);
        for set in InstructionSet::available() {
            for (quantization, expected) in [(Quantization::Q8_0, 0.01..0.1), (Quantization::Q4_0, 0.1..0.7)] {
                let options = CpuOptions::new().threads(1).instruction_set(set).quantize(quantization);
                let got = rows(&mut CpuModel::load_with(&checkpoint, &options).unwrap(), &chain(&tokens, None));
                let error = oracle::worst_error(&got, &want);
                assert!(expected.contains(&error), "{name} as {quantization:?} on {}: {error}", set.name());
            }
        }
    }
}

#[test]
fn a_quantised_model_conforms_on_every_instruction_set() {
    for set in InstructionSet::available() {
        for (name, quantization) in [("qwen2", Quantization::Q8_0), ("gpt2", Quantization::Q4_0)] {
            let options = CpuOptions::new().threads(1).instruction_set(set).quantize(quantization);
            let mut model = CpuModel::load_with(&open(name), &options).unwrap();
            check_model(&mut model, 0.0).unwrap_or_else(|error| panic!("{name} on {}: {error}", set.name()));
        }
    }
}

#[test]
fn long_quantised_paths_have_the_same_bits_in_any_call_and_on_any_threads() {
    check_long_paths(&open("llama"), CpuOptions::new().quantize(Quantization::Q4_0), 300);
    check_long_paths(&open("qwen3"), CpuOptions::new().quantize(Quantization::Q8_0), 300);
}

#[test]
fn the_cache_has_16_bits_by_default_only_with_quantised_weights() {
    let page = |options: CpuOptions| {
        let mut model = CpuModel::load_with(&open("llama"), &options.threads(1)).unwrap();
        model.extend(&[Node::new(1, None)]).unwrap();
        model.cache_bytes()
    };
    let quantised = CpuOptions::new().quantize(Quantization::Q8_0);
    let narrow = if cfg!(target_arch = "x86_64") { CacheType::I16 } else { CacheType::F16 };
    assert_eq!(page(quantised.clone()), page(CpuOptions::new().cache_type(narrow)));
    assert_eq!(page(quantised.cache_type(CacheType::F32)), page(CpuOptions::new()));
}
