//! Drafting, inserting and loading, with 100,000 tokens stored.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use decode_benches::traffic::language;
use decode_core::{Draft, DraftLimits, Drafter, History, TokenId};
use ngram_cache::sglang::{NgramCache, Settings};
use ngram_cache::{CacheOptions, DraftCache};

const STORED: usize = 100_000;
const REQUEST: usize = 1000;

fn filled(text: &[TokenId]) -> DraftCache {
    let cache = DraftCache::default();
    text.chunks(REQUEST).for_each(|request| cache.insert(request));
    cache
}

fn drafts(c: &mut Criterion) {
    let (text, request) = (language(0, STORED), language(1, REQUEST));
    let (cache, mut draft) = (filled(&text), Draft::default());
    let mut ends = (REQUEST / 4..REQUEST).cycle().map(|end| &request[..end]);
    let mut context = || ends.next().unwrap();
    for nodes in [4, 8, 16, 64] {
        let mut drafter = cache.drafter();
        c.bench_function(&format!("ngram/index_and_draft/{nodes}"), |b| {
            b.iter(|| drafter.draft(History::new(context(), REQUEST / 4), DraftLimits::new(nodes), &mut draft))
        });
    }
    c.bench_function("ngram/bare_draft/16", |b| b.iter(|| cache.draft(context(), DraftLimits::new(16), &mut draft)));

    let sglang = NgramCache::new(Settings::default().draft_token_num(17).capacity(3_000_000)).unwrap();
    sglang.batch_put(text.chunks(REQUEST));
    sglang.synchronize();
    c.bench_function("ngram/sglang_batch_get/16", |b| b.iter(|| sglang.batch_get([context()])));
}

fn storage(c: &mut Criterion) {
    let (text, mut file) = (language(0, STORED), Vec::new());
    filled(&text).to_writer(&mut file, 0).unwrap();
    let mut group = c.benchmark_group("ngram");
    group.throughput(Throughput::Elements(STORED as u64)).sample_size(20);
    group.bench_function("insert", |b| b.iter(|| filled(black_box(&text))));
    group.bench_function("load", |b| b.iter(|| DraftCache::from_reader(&file[..], 0, CacheOptions::default())));
}

criterion_group!(benches, drafts, storage);
criterion_main!(benches);
