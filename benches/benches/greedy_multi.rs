//! Selection and drafts on slices. Selection on tensors is in `decode_burn.rs`.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use decode_benches::heads::{SHAPE, logits, prior};
use decode_core::{Draft, DraftLimits};
use greedy_multi::{Candidates, Heads, Selector, SelectorOptions};

fn slices(c: &mut Criterion) {
    let logits = logits(SHAPE);
    let heads = Heads::new(&logits, SHAPE).unwrap();
    for count in [0, 1000] {
        let mut selector = Selector::new(SelectorOptions::new(SHAPE[2], 0), SHAPE[0]).unwrap();
        selector.start(&prior(count)).unwrap();
        selector.step(heads).unwrap();
        c.bench_function(&format!("greedy_multi/step/prior_{count}"), |b| {
            let step = |selector: &mut Selector| selector.step(black_box(heads)).unwrap().width();
            b.iter_batched_ref(|| selector.clone(), step, BatchSize::LargeInput)
        });
    }
    let (mut candidates, mut draft) = (Candidates::default(), Draft::new(0));
    c.bench_function("greedy_multi/top_8", |b| b.iter(|| black_box(heads).top_k(8, &mut candidates)));
    heads.top_k(8, &mut candidates);
    c.bench_function("greedy_multi/draft_32", |b| {
        b.iter(|| candidates.draft(0, DraftLimits::new(32), &mut draft).unwrap())
    });
}

criterion_group!(benches, slices);
criterion_main!(benches);
