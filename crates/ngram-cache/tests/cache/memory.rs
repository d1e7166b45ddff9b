//! The memory bound, eviction and threads.

use std::sync::atomic::{AtomicBool, Ordering};

use allocation_counter::measure;
use decode_core::{Draft, DraftLimits, Drafter, History, Rng, TokenId};
use ngram_cache::{CacheOptions, DraftCache};

use crate::common::{bounded, chain, draft, text};

const SMALLEST: usize = 16 * 1024;

#[test]
fn a_bound_out_of_range_is_refused_and_the_least_one_works() {
    for max_bytes in [0, 1, 4, 5, SMALLEST - 1, usize::MAX] {
        let error = DraftCache::new(CacheOptions::default().max_bytes(max_bytes)).unwrap_err();
        assert!(error.to_string().starts_with(&format!("max_bytes is {max_bytes}; it must be from 16384")));
    }
    let cache = bounded(SMALLEST);
    cache.insert(&Vec::from_iter(0..1000));
    assert_eq!((chain(&cache, &[990], 2), chain(&cache, &[0], 2)), (vec![991, 992], vec![]));
}

#[test]
fn memory_stays_within_the_bound_over_long_texts_and_many_scopes() {
    const BOUND: usize = 1 << 20;
    let long = text(&mut Rng::new(1), 1_000_000);
    let mut kept = None;
    let heap = measure(|| {
        let cache = bounded(BOUND);
        cache.insert(&long);
        for (number, request) in (0..).zip(long.chunks(4).take(100_000)) {
            let mut drafter = cache.scope(number % 5000).drafter();
            drafter.start(&request[..2]).unwrap();
            drafter.finish(History::new(request, 2)).unwrap();
            assert!(cache.bytes() <= BOUND);
        }
        kept = Some(cache);
    });
    assert_eq!(heap.bytes_current as usize, kept.unwrap().bytes(), "only the cache is left, and it knows its size");
}

#[test]
fn the_bound_holds_for_any_shape_of_text() {
    let mut rng = Rng::new(2);
    let followers: Vec<TokenId> = (1..20_000).flat_map(|token| [5, 0, token]).chain([6, 0, 1]).collect();
    let bits: Vec<TokenId> = (0..30_000).map(|_| rng.next_u64() as TokenId & 1).collect();
    for tokens in [followers, bits, vec![3; 100_000]] {
        for bound in [SMALLEST, 300_000] {
            let cache = bounded(bound);
            for chunk in tokens.chunks(50) {
                cache.insert(chunk);
                assert!(cache.bytes() <= bound);
            }
            assert!(cache.stats().tokens > bound / 1000, "{:?} in {bound}", cache.stats());
        }
    }
}

#[test]
fn bytes_are_the_allocators_count_and_under_100_per_token() {
    let tokens = text(&mut Rng::new(3), 50_000);
    let mut kept = None;
    let heap = measure(|| {
        let cache = DraftCache::default();
        tokens.chunks(500).for_each(|sequence| cache.insert(sequence));
        kept = Some(cache);
    });
    assert_eq!(heap.bytes_current as usize, kept.unwrap().bytes());
    assert!(heap.bytes_current as usize <= 100 * tokens.len());
}

#[test]
fn the_oldest_text_of_any_scope_goes_first() {
    let cache = bounded(100_000);
    let scope = |number: u32| cache.scope((number % 3).into());
    for number in 0..500 {
        scope(number).insert(&Vec::from_iter(number * 20..number * 20 + 20));
    }
    let held: Vec<bool> = (0..500).map(|number| !chain(&scope(number), &[number * 20], 1).is_empty()).collect();
    assert!(held.is_sorted() && !held[400] && held[490]);
}

#[test]
fn a_chat_takes_room_linear_in_its_length() {
    let chat = text(&mut Rng::new(5), 8000);
    // The prompt is the whole chat so far, or a first line that changes and then its last ten turns.
    for slides in [false, true] {
        let cache = DraftCache::default();
        for end in (200..=chat.len()).step_by(200) {
            let turn = match slides {
                false => chat[..end].to_vec(),
                true => [&[1000 + end as TokenId], &chat[end.saturating_sub(2000)..end]].concat(),
            };
            cache.insert_history(History::new(&turn, turn.len() - 150));
        }
        assert!((8000..11_000).contains(&cache.stats().tokens), "{:?}", cache.stats());
        for context in chat.windows(33) {
            let guesses = draft(&cache, &context[..32], DraftLimits::new(16).depth(1));
            assert!(guesses.tree().child(0, context[32]).is_some(), "a part of the chat was lost");
        }
    }
}

#[test]
fn drafting_does_not_allocate() {
    let mut rng = Rng::new(4);
    let cache = DraftCache::default();
    cache.insert(&text(&mut rng, 5000));
    let (tokens, limits) = (text(&mut rng, 1500), DraftLimits::new(16));
    let mut drafter = cache.drafter();
    let mut tree = draft(&cache, &[0], limits);
    assert_eq!(tree.guesses(), 16);
    let mut step = |end: usize, tree: &mut Draft| {
        drafter.draft(History::new(&tokens[..end], 100), limits, tree).unwrap();
        cache.draft(&tokens[..end], limits, tree);
    };
    step(100, &mut tree);
    assert_eq!(measure(|| (101..tokens.len()).for_each(|end| step(end, &mut tree))).count_total, 0);
}

/// Every sequence counts upwards, so a best guess that does not is a torn read or a stale match.
#[test]
fn threads_draft_during_insertion_and_eviction() {
    let cache = bounded(SMALLEST * 4);
    let done = AtomicBool::new(false);
    let read = || {
        let (mut drafter, mut tree, mut hits) = (cache.drafter(), Draft::default(), 0);
        let tokens = Vec::from_iter(0..2000);
        while !done.load(Ordering::Relaxed) || hits == 0 {
            for end in (1..tokens.len()).step_by(7) {
                drafter.draft(History::new(&tokens[..end], 1), DraftLimits::new(4), &mut tree).unwrap();
                if tree.scores().get(1).is_some_and(|&score| score > 0.8) {
                    assert_eq!(tree.tree().tokens()[1], tokens[end]);
                    hits += 1;
                }
            }
        }
    };
    let write = || (0..30).for_each(|round| cache.insert(&Vec::from_iter(round * 40..round * 40 + 700)));
    std::thread::scope(|threads| {
        (0..3).for_each(|_| drop(threads.spawn(read)));
        let written = [threads.spawn(write), threads.spawn(write)].map(|writer| writer.join());
        done.store(true, Ordering::Relaxed);
        assert!(written.iter().all(Result::is_ok));
    });
    assert!(cache.bytes() <= SMALLEST * 4 && cache.stats().tokens < 60 * 700);
}
