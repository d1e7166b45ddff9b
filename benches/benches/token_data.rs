//! Chains on real rows of each shape, and the history-based stages on long histories.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use token_data::{Chain, Dry, History, Preset, Processor, Processors, Row, Stage, TokenMask};

const WIDTH: usize = 49_152;

/// A peaked, a medium and a flat row.
fn rows() -> [(&'static str, Vec<f32>); 3] {
    let file = include_bytes!("../../crates/token-data/tests/data/logits.npy");
    let values = file[file.len() - 24 * WIDTH * 4..].as_chunks().0;
    let row = |index: usize| values[index * WIDTH..][..WIDTH].iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    [("peaked", row(0)), ("medium", row(1)), ("flat", row(2))]
}

fn chains(c: &mut Criterion) {
    let chains = [
        ("greedy", vec![Stage::temp(0.0)]),
        ("llama_cpp", Preset::LlamaCpp.defaults()),
        ("transformers", vec![Stage::temp(0.7), Stage::top_k_ties(50), Stage::top_p(0.9)]),
        ("top_p", vec![Stage::temp(0.7), Stage::top_p(0.9)]),
        ("typical", vec![Stage::typical(0.9)]),
        ("top_n_sigma", vec![Stage::top_n_sigma(1.0), Stage::temp(1.5)]),
        ("xtc", vec![Stage::min_p(0.02), Stage::xtc(0.5, 0.1)]),
        ("mirostat_v2", vec![Stage::mirostat_v2(5.0, 0.1)]),
    ];
    let mut listed = Vec::new();
    for (shape, row) in rows() {
        for (name, stages) in &chains {
            let mut chain = Chain::new(stages.clone()).unwrap().seed(1);
            c.bench_function(&format!("sample/{name}/{shape}"), |b| b.iter(|| chain.sample(black_box(&row))));
            c.bench_function(&format!("distribution/{name}/{shape}"), |b| {
                b.iter(|| chain.distribution(black_box(&row), &mut listed))
            });
        }
    }
}

fn inputs(c: &mut Criterion) {
    let [_, (_, row), _] = rows();
    let bf16: Vec<u16> = row.iter().map(|logit| (logit.to_bits() >> 16) as u16).collect();
    let mut mask = TokenMask::new(WIDTH);
    (0..WIDTH as u32).step_by(3).for_each(|token| mask.set(token, true));
    let mut chain = Chain::new(Preset::LlamaCpp.defaults()).unwrap().seed(1);
    // Read as f16, the same bits are still a row in the same order.
    for (name, row) in [("bf16", Row::bf16(&bf16)), ("f16", Row::f16(&bf16)), ("masked", Row::f32(&row).masked(&mask))]
    {
        c.bench_function(&format!("input/{name}"), |b| b.iter(|| chain.sample(black_box(row))));
    }
}

fn histories(c: &mut Criterion) {
    let mut row = vec![0.0; WIDTH];
    for length in [10_000, 20_000] {
        let (one_loop, varied) = (vec![7; length], (0..length as u32).map(|at| at * at % 4999).collect());
        for (stage, tokens) in [(Stage::dry(Dry::new(0.8)), one_loop), (Stage::repetition_penalty(1.1), varied)] {
            let name = format!("process/{}/{length}", stage.name());
            let mut processors = Processors::new([stage]).unwrap();
            c.bench_function(&name, |b| b.iter(|| processors.process(History::new(&tokens, 0), black_box(&mut row))));
        }
    }
}

criterion_group!(benches, chains, inputs, histories);
criterion_main!(benches);
