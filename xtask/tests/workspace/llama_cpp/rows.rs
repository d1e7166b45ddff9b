//! What changes a row: the file's suppressed tokens and the cache's width, but not the thread.

use std::path::Path;

use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node, TokenId};
use decode_cpu::CpuModel;
use decode_llama_cpp::{CacheType, LlamaCppModel};

use crate::llama_cpp::{Gguf, ROOT, open, options, tiny};
use crate::writer::F32;

fn last_row(model: &mut dyn Model) -> Vec<f32> {
    let prompt: Vec<TokenId> = (3..40).collect();
    let rows = model.extend(&Node::chain(&prompt, None)).unwrap();
    let last = rows.count() - 1;
    rows.row(last).unwrap().to_vec()
}

#[test]
fn suppressed_tokens_are_at_minus_infinity() {
    for gguf in [Gguf::llama(&tiny()), Gguf::mamba(&tiny())] {
        let mut expected = last_row(&mut open(&gguf).unwrap());
        (expected[7], expected[383]) = (f32::NEG_INFINITY, f32::NEG_INFINITY);
        let suppressing = gguf.set("tokenizer.ggml.suppress_tokens", [383, 7, -1, 384]);
        assert_eq!(last_row(&mut open(&suppressing).unwrap()), expected);
    }
}

#[test]
fn a_wider_cache_is_more_exact() {
    let (file, exact) = (Gguf::convert(&tiny(), F32).write(), last_row(&mut CpuModel::load(&tiny()).unwrap()));
    let [wide, narrow] = [CacheType::F32, CacheType::F16].map(|cache_type| {
        let row = last_row(&mut LlamaCppModel::open_with(&file, &options().cache_type(cache_type)).unwrap());
        row.iter().zip(&exact).map(|(ours, exact)| (ours - exact).abs()).fold(0.0, f32::max)
    });
    assert!(wide < narrow / 10.0, "{wide} against {narrow}");
}

#[test]
fn a_cache_of_q8_0_is_passed_on_and_one_of_i16_is_refused() {
    // Its heads have 32 numbers.
    let file = Gguf::convert(&Checkpoint::open(Path::new(ROOT).join("tests/data/tiny/qwen3")).unwrap(), F32).write();
    let open = |cache_type| LlamaCppModel::open_with(&file, &options().cache_type(cache_type));
    let [wide, narrow] = [CacheType::F16, CacheType::Q8_0].map(|cache_type| last_row(&mut open(cache_type).unwrap()));
    let error = wide.iter().zip(&narrow).map(|(wide, narrow)| (wide - narrow).abs()).fold(0.0, f32::max);
    let peak = wide.iter().map(|logit| logit.abs()).fold(0.0, f32::max);
    assert!(error > 0.0 && error < peak / 5.0, "{error} of {peak}");
    assert!(open(CacheType::I16).unwrap_err().to_string().contains("no cache of i16"));
}

#[test]
fn a_model_runs_on_another_thread() {
    let [mut here, mut moved] = [(); 2].map(|()| open(&Gguf::llama(&tiny())).unwrap());
    assert_eq!(std::thread::spawn(move || last_row(&mut moved)).join().unwrap(), last_row(&mut here));
}
