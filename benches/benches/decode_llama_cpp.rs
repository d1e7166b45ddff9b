//! One call to llama.cpp through the adapter, by the nodes in it. `DECODE_GGUF` names the model.
//!
//! `benches/peers/engine/to_gguf.py` makes the default file.

use std::path::PathBuf;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use decode_core::{Model, Node, TokenId};
use decode_llama_cpp::LlamaCppModel;

const PROMPT: usize = 128;

fn calls(c: &mut Criterion) {
    let default = || Some(std::env::home_dir()?.join(".cache/decode-peers/SmolLM2-360M-Instruct-q8_0.gguf"));
    let path = std::env::var_os("DECODE_GGUF").map(PathBuf::from).or_else(default).expect("set DECODE_GGUF");
    let mut model = LlamaCppModel::open(path).unwrap_or_else(|error| panic!("{error} in DECODE_GGUF"));
    let prompt = Node::chain(&(0..PROMPT as TokenId).collect::<Vec<_>>(), None);
    let tip = prompt[PROMPT - 1].id();

    let mut group = c.benchmark_group("llama_cpp");
    group.sample_size(10).throughput(Throughput::Elements(PROMPT as u64));
    model.extend(&prompt).expect("the prompt fits");
    group.bench_function("prefill", |b| {
        b.iter(|| model.retain(&[]).and_then(|()| model.extend(&prompt).map(drop)).expect("the prompt fits"))
    });
    for width in [1, 2, 4, 8, 16] {
        let leaves: Vec<_> = (0..width).map(|token| Node::new(token, Some(tip))).collect();
        group.throughput(Throughput::Elements(width.into()));
        group.bench_function(BenchmarkId::new("branches", width), |b| {
            b.iter(|| {
                model.retain(&[tip]).expect("the prompt is held");
                model.extend(&leaves).and_then(|rows| rows.row(0).map(|row| row[0])).expect("the branches fit")
            })
        });
    }
}

criterion_group!(benches, calls);
criterion_main!(benches);
