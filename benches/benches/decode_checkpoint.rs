//! Opening a checkpoint, reading its matrices and tokenizing. `DECODE_MODEL` names one in place of the tiny GPT-2.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use decode_checkpoint::{Block, Checkpoint};
use decode_core::Vocabulary;

fn checkpoint(c: &mut Criterion) {
    let tiny = concat!(env!("CARGO_MANIFEST_DIR"), "/../xtask/tests/data/tiny/gpt2");
    let model = std::env::var_os("DECODE_MODEL").unwrap_or(tiny.into());
    let open = || Checkpoint::open(&model).expect("the model opens");
    let checkpoint = open();
    let mut group = c.benchmark_group("checkpoint");
    group.sample_size(10).bench_function("open", |b| b.iter(open));

    let (architecture, mut bytes) = (checkpoint.architecture(), Vec::new());
    // GPT-2 stores its MLPs transposed.
    let mlp = architecture.blocks.iter().find_map(|residual| match &residual.block {
        Block::Mlp(mlp) => Some(("read_mlp", &mlp.up.weight)),
        _ => None,
    });
    for (name, matrix) in [("read_embedding", &architecture.embedding)].into_iter().chain(mlp) {
        let rows = matrix.rows().min(256);
        group.throughput(Throughput::Bytes((rows * matrix.cols() * matrix.dtype().size()) as u64));
        group.bench_function(name, |b| b.iter(|| matrix.read_rows(0..rows, &mut bytes).expect("the rows are read")));
    }

    let (tokenizer, text) = (checkpoint.tokenizer(), include_str!("../../crates/decode-checkpoint/README.md"));
    group.throughput(Throughput::Bytes(text.len() as u64));
    group.bench_function("encode", |b| b.iter(|| tokenizer.encode(black_box(text))));
    group.bench_function("tokenize", |b| b.iter(|| tokenizer.tokenize(black_box(text))));
}

criterion_group!(benches, checkpoint);
criterion_main!(benches);
