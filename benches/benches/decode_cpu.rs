//! One call of SmolLM2-135M by the nodes in it, after 200 tokens.

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node};
use decode_cpu::CpuModel;

fn calls(c: &mut Criterion) {
    let mut model = CpuModel::load(&Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap()).unwrap();
    let prompt = Node::chain(&(100..300).collect::<Vec<_>>(), None);
    let tip = prompt[prompt.len() - 1].id();
    model.extend(&prompt).unwrap();
    let mut group = c.benchmark_group("cpu/call");
    for size in [1, 5, 12, 48] {
        group.sample_size(20).bench_function(BenchmarkId::from_parameter(size), |b| {
            b.iter(|| {
                model.extend(&(0..size).map(|token| Node::new(token, Some(tip))).collect::<Vec<_>>()).unwrap();
                model.retain(&[tip]).unwrap();
            });
        });
    }
}

criterion_group!(benches, calls);
criterion_main!(benches);
