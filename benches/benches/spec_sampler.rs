//! What speculation itself costs in a step: sizing a draft, and verifying it.

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use decode_core::testing::HashLogits;
use decode_core::{Draft, Greedy, row};
use spec_sampler::{AcceptRates, DraftSizer, Simulator, Target, Verifier};

fn step(c: &mut Criterion) {
    let rows: Vec<_> = (0..6).map(|node| HashLogits::new(1, 49_152).row(&[node])).collect();
    let guesses: Vec<_> = rows[..5].iter().filter_map(|row| row::argmax(row)).collect();
    let mut verifier = Verifier::new();
    c.bench_function("verify/5_accepted", |b| {
        b.iter(|| verifier.chain(&guesses, &mut &rows[..], Target::sampler(&mut Greedy)).map(|verdict| verdict.tip()));
    });

    let (sizer, mut offer, mut draft) = (DraftSizer::adaptive(), Draft::new(0), Draft::default());
    for node in 0..31 {
        offer.push(node as u32, node / 2, 0.9 / (node + 1) as f32).unwrap();
    }
    c.bench_function("size/31_nodes", |b| {
        b.iter(|| {
            sizer.trim(&offer, sizer.limits(1), 1, &mut draft).unwrap();
            sizer.observe_call(draft.guesses() + 1, Duration::from_millis(30 + draft.guesses() as u64));
            sizer.observe_draft(&offer, Duration::from_micros(5), &[0, 2]);
        });
    });

    let mut simulator = Simulator::new(AcceptRates::parse(None, 5).unwrap(), 1);
    c.bench_function("simulate/step", |b| b.iter(|| simulator.step(99)));
}

criterion_group!(benches, step);
criterion_main!(benches);
