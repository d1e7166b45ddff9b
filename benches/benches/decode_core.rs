//! Passes over a row, and the decoder's own cost per token.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use decode_core::row::{LogSoftmax, Peaks, argmax};
use decode_core::testing::{HashLogits, scripted_model};
use decode_core::{Decoder, Greedy, Plain, Stopper};

fn passes(c: &mut Criterion) {
    let row = HashLogits::new(1, 49_152).scale(3.0).row(&[0]);
    let (mut peaks, mut best) = (Peaks::default(), Vec::new());
    c.bench_function("row/argmax", |b| b.iter(|| argmax(black_box(&row))));
    c.bench_function("row/log_softmax", |b| b.iter(|| LogSoftmax::new(black_box(&row))));
    c.bench_function("row/top_40", |b| b.iter(|| peaks.scan(black_box(&row)).top_k(40, &mut best)));
}

fn decoder(c: &mut Criterion) {
    let mut decoder = Decoder::new(scripted_model(2, |_| vec![1.0, 0.0]));
    c.bench_function("decoder/100_tokens", |b| {
        b.iter(|| decoder.generate(&[1], Plain::new(Greedy, Stopper::new(100))))
    });
}

criterion_group!(benches, passes, decoder);
criterion_main!(benches);
