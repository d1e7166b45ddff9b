//! What the recycling drafter learns, keeps and saves.

use allocation_counter::measure;
use decode_core::{Draft, DraftLimits, Drafter, History, Rng, SimdLevel, TokenId, TokenTree, Verified, row};
use ngram_cache::{CacheOptions, DraftCache, Error, RecyclingDrafter};
use tempfile::TempDir;

use crate::common::{chain, text};
use crate::shape;

const VOCAB: usize = 200;
const FINGERPRINT: u64 = 0x0123_4567_89ab_cdef;
/// Every release must open this file. Never regenerate it.
const SAMPLE: &[u8] = include_bytes!("../data/version-2.ngram");

/// A model with three likely followers for each token, whose order depends on the token before.
fn logits(before: TokenId, last: TokenId) -> Vec<f32> {
    let (mut followers, mut order) = (Rng::new(last.into()), Rng::new(u64::from(before) << 32 | u64::from(last)));
    let mut row = vec![0.0; VOCAB];
    for _ in 0..3 {
        row[followers.next_u64() as usize % VOCAB] = 6.0 + 2.0 * order.uniform() as f32;
    }
    row
}

/// Decodes greedily from that model, and calls `see` with each draft. Returns the steps that it took.
fn decode(drafter: &mut dyn Drafter, prompt: &[TokenId], count: usize, mut see: impl FnMut(&Draft)) -> usize {
    let (mut tokens, mut draft, mut steps) = (prompt.to_vec(), Draft::default(), 0);
    drafter.start(prompt).unwrap();
    while tokens.len() < prompt.len() + count {
        drafter.draft(History::new(&tokens, prompt.len()), DraftLimits::new(12), &mut draft).unwrap();
        see(&draft);
        let tree = draft.tree();
        let before = |node| tree.parent(node).map_or(tokens[tokens.len() - 2], |parent| tree.tokens()[parent]);
        let mut rows = Vec::from_iter((0..tree.len()).map(|node| logits(before(node), tree.tokens()[node])));
        let (mut accepted, mut node) = (Vec::new(), Some(0));
        while let Some(parent) = node {
            let token = row::argmax(&rows[parent]).unwrap();
            tokens.push(token);
            node = tree.child(parent, token);
            accepted.extend(node);
        }
        drafter.observe(Verified::new(tree, &accepted, &mut rows)).unwrap();
        steps += 1;
    }
    drafter.finish(History::new(&tokens, prompt.len())).unwrap();
    steps
}

/// The drafts of 20 short requests.
fn drafts_of_a_run(cache: &DraftCache, seed: u64) -> Vec<Draft> {
    let (mut rng, mut drafts) = (Rng::new(seed), Vec::new());
    for _ in 0..20 {
        decode(&mut cache.recycler(), &text(&mut rng, 4), 10, |draft| drafts.push(draft.clone()));
    }
    drafts
}

fn ask(drafter: &mut RecyclingDrafter, context: &[TokenId]) -> Draft {
    let mut draft = Draft::default();
    drafter.draft(History::new(context, context.len()), DraftLimits::new(4).depth(1), &mut draft).unwrap();
    draft
}

fn guesses(cache: &DraftCache, context: &[TokenId]) -> Vec<TokenId> {
    ask(&mut cache.recycler(), context).tree().tokens()[1..].to_vec()
}

/// Shows the cache that after `token` the model listed `best`.
fn teach(cache: &DraftCache, token: TokenId, best: &[(TokenId, f32)]) {
    let tree = TokenTree::from_parents([(token, None)]).unwrap();
    cache.recycler().learn(&tree, &[], &[best], VOCAB).unwrap();
}

fn bytes_of(cache: &DraftCache) -> Vec<u8> {
    let mut bytes = Vec::new();
    cache.to_writer(&mut bytes, FINGERPRINT).unwrap();
    bytes
}

fn small(prediction_bytes: usize) -> CacheOptions {
    CacheOptions::default().max_bytes(64 << 10).prediction_bytes(prediction_bytes)
}

#[test]
fn it_takes_fewer_steps_than_ngrams_alone() {
    let cache = DraftCache::default();
    let drafters: [&mut dyn Drafter; 2] = [&mut cache.scope(1).drafter(), &mut cache.scope(2).recycler()];
    let [ngram, recycle] = drafters.map(|drafter| {
        let mut rng = Rng::new(1);
        (0..40).map(|_| decode(drafter, &text(&mut rng, 4), 12, |_| {})).sum::<usize>()
    });
    assert!(10 * recycle < 9 * ngram, "{recycle} steps against {ngram}");
}

#[test]
fn a_rejected_guess_teaches_what_follows_it() {
    let cache = DraftCache::default();
    let mut drafter = cache.recycler();
    ask(&mut drafter, &[1, 2]);
    let tree = TokenTree::from_parents([(2, None), (50, Some(0))]).unwrap();
    drafter.learn(&tree, &[], &[[(3, 5.0), (50, 4.0)], [(52, 1.0), (51, 2.0)]], VOCAB).unwrap();
    assert_eq!(guesses(&cache, &[9, 50]), [51, 52]);
    assert_eq!(cache.stats().tokens, 0, "no text was stored");
}

#[test]
fn lists_of_best_tokens_teach_what_whole_rows_do() {
    let (by_rows, by_lists) = (DraftCache::default(), DraftCache::default());
    let mut rng = Rng::new(2);
    let tree = TokenTree::from_parents([(1, None), (2, Some(0)), (3, Some(0)), (4, Some(2))]).unwrap();
    let mut rows = [0; 4].map(|_| Vec::from_iter((0..VOCAB).map(|_| (rng.next_u64() % 300) as f32 / 8.0)));
    by_rows.recycler().observe(Verified::new(&tree, &[2], &mut rows)).unwrap();
    let lists = rows.map(|row| Vec::from_iter((0..VOCAB as TokenId).zip(row).rev()));
    by_lists.recycler().learn(&tree, &[2], &lists, VOCAB).unwrap();
    assert_eq!(bytes_of(&by_rows), bytes_of(&by_lists));
    assert!(!guesses(&by_rows, &[4]).is_empty());
}

#[test]
fn drafts_keep_to_their_limits_and_come_best_first() {
    let cache = DraftCache::default();
    drafts_of_a_run(&cache, 3);
    let (mut rng, mut drafter, mut draft) = (Rng::new(3), cache.recycler(), Draft::default());
    let tokens = text(&mut rng, 200);
    for end in 0..tokens.len() {
        let mut pick = |choices: [usize; 4]| choices[rng.next_u64() as usize % 4];
        let limits = DraftLimits::new(pick([0, 1, 5, 40]))
            .depth(pick([0, 1, 3, usize::MAX]))
            .branching(pick([0, 1, 2, usize::MAX]))
            .min_score(pick([0, 0, 2, 30]) as f32 / 100.0);
        drafter.draft(History::new(&tokens[..end], 20), limits, &mut draft).unwrap();
        shape::check(&draft, limits);
    }
}

#[test]
fn both_drafters_go_on_below_a_trunk() {
    let cache = DraftCache::default();
    let tokens = Vec::from_iter((0..100).chain(0..20));
    let drafters: [&mut dyn Drafter; 2] = [&mut cache.drafter(), &mut cache.recycler()];
    for drafter in drafters {
        let mut draft = Draft::new(19);
        (0..2).for_each(|parent| drop(draft.push(20 + parent as TokenId, parent, 1.0)));
        let limits = DraftLimits::new(8).depth(3).branching(1);
        drafter.draft_below(History::new(&tokens, 100), limits, &mut draft).unwrap();
        assert_eq!(draft.tree().leaf_paths(), [[19, 20, 21, 22, 23, 24]]);
    }
}

#[test]
fn the_same_calls_give_the_same_drafts_at_every_simd_width() {
    let drafts = || drafts_of_a_run(&DraftCache::new(small(16 << 10)).unwrap(), 4);
    for level in SimdLevel::available() {
        assert_eq!(level.scope(drafts), drafts(), "{level:?}");
    }
}

#[test]
fn scopes_learn_apart_in_memory_and_in_the_file() {
    let cache = DraftCache::default();
    drafts_of_a_run(&cache.named_scope("a"), 5);
    let reloaded = DraftCache::from_reader(&bytes_of(&cache)[..], FINGERPRINT, CacheOptions::default()).unwrap();
    let cold = drafts_of_a_run(&DraftCache::default(), 5);
    for cache in [cache, reloaded] {
        assert_eq!(drafts_of_a_run(&cache.named_scope("b"), 5), cold);
        assert_eq!(drafts_of_a_run(&cache, 5), cold);
        assert_ne!(drafts_of_a_run(&cache.named_scope("a"), 5), cold);
    }
}

#[test]
fn broken_rows_and_unknown_ids_are_skipped() {
    let cache = DraftCache::default();
    teach(&cache, 1, &[(5, f32::NAN), (6, f32::NEG_INFINITY), (VOCAB as TokenId, 9.0), (7, -f32::MAX), (7, 0.0)]);
    teach(&cache, 2, &[(5, f32::INFINITY), (6, 1.0)]);
    teach(&cache, 3, &[]);
    teach(&cache, 4, &[(5, f32::MAX), (6, -f32::MAX)]);
    let tree = TokenTree::from_parents([(8, None), (9, Some(0))]).unwrap();
    let mut rows = [[f32::NAN; 3], [f32::NAN, 1.0, f32::NEG_INFINITY]];
    cache.recycler().observe(Verified::new(&tree, &[77], &mut rows)).unwrap();
    let expected: [&[TokenId]; 6] = [&[7], &[], &[], &[5], &[], &[1]];
    assert_eq!([1, 2, 3, 4, 8, 9].map(|token| guesses(&cache, &[token])), expected);

    let short = cache.recycler().learn(&tree, &[], &[[(1, 0.0)]], VOCAB);
    assert!(matches!(short, Err(decode_core::Error::RowCount { expected: 2, actual: 1 })));
    cache.recycler().learn(&TokenTree::default(), &[], &[[(1, 0.0)]; 0], VOCAB).unwrap();
}

#[test]
fn memory_stays_within_its_bounds_over_any_text_and_scopes() {
    let mut kept = None;
    let heap = measure(|| {
        let cache = DraftCache::new(small(32 << 10)).unwrap();
        let mut rng = Rng::new(6);
        for scope in 0..400 {
            decode(&mut cache.scope(scope).recycler(), &text(&mut rng, 10), 4, |_| {});
            assert!((32 << 10..=96 << 10).contains(&cache.bytes()));
        }
        teach(&cache, 1, &[(2, 0.0)]);
        assert_eq!(guesses(&cache, &[1]), [2], "a full table still learns");
        kept = Some(cache);
    });
    assert_eq!(heap.bytes_current as usize, kept.unwrap().bytes());
    assert!(DraftCache::new(small(0)).unwrap_err().to_string().starts_with("prediction_bytes is 0"));
}

#[test]
fn drafting_and_learning_do_not_allocate() {
    let (mut drafter, mut draft) = (DraftCache::default().recycler(), Draft::default());
    let tokens = text(&mut Rng::new(7), 300);
    let tree = TokenTree::from_parents([(1, None), (2, Some(0))]).unwrap();
    let mut rows = [logits(0, 1), logits(1, 2)];
    let mut step = |end: usize| {
        drafter.draft(History::new(&tokens[..end], 100), DraftLimits::new(4), &mut draft).unwrap();
        drafter.observe(Verified::new(&tree, &[1], &mut rows)).unwrap();
    };
    (100..120).for_each(&mut step);
    assert_eq!(measure(|| (120..tokens.len()).for_each(step)).count_total, 0);
}

#[test]
fn threads_learn_into_one_cache_while_it_is_saved() {
    let cache = DraftCache::new(small(1 << 20)).unwrap();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cache.ngram");
    std::thread::scope(|threads| {
        for first in [0, 50, 100] {
            let (cache, path) = (&cache, &path);
            threads.spawn(move || {
                for token in first..first + 20 {
                    teach(cache, token, &[(token + 1, 0.0)]);
                    assert_eq!(guesses(cache, &[token]), [token + 1]);
                    cache.update(path, FINGERPRINT).unwrap();
                }
            });
        }
    });
    assert_eq!(bytes_of(&DraftCache::load(&path, FINGERPRINT, small(1 << 20)).unwrap()), bytes_of(&cache));
}

#[test]
fn a_reloaded_cache_goes_on_as_the_first_does() {
    let cache = DraftCache::new(small(32 << 10)).unwrap();
    drafts_of_a_run(&cache, 8);
    let bytes = bytes_of(&cache);
    let again = DraftCache::from_reader(&bytes[..], FINGERPRINT, small(32 << 10)).unwrap();
    assert_eq!(drafts_of_a_run(&again, 9), drafts_of_a_run(&cache, 9));
    let foreign = DraftCache::from_reader(&bytes[..], FINGERPRINT + 1, CacheOptions::default());
    assert!(matches!(foreign, Err(Error::OtherVocabulary { .. })));
}

#[test]
fn the_sample_file_opens_with_all_its_content() {
    let cache = DraftCache::from_reader(SAMPLE, FINGERPRINT, small(16 << 10)).unwrap();
    assert_eq!(guesses(&cache, &[1]), [2, 3]);
    assert_eq!(guesses(&cache.named_scope("a"), &[1]), [4]);
    assert_eq!(guesses(&cache, &[7, 8])[0], 9);
    assert_eq!(bytes_of(&cache), SAMPLE, "a new way of writing needs a new format version");
}

#[test]
fn a_damaged_prediction_is_refused() {
    for (offset, field, cause) in [(28, [0xff; 4], "lacks the predictions"), (44, [0; 4], "no rows")] {
        let mut bytes = SAMPLE.to_vec();
        bytes[offset..][..4].copy_from_slice(&field);
        let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
        *checksum = twox_hash::XxHash64::oneshot(0, content).to_le_bytes();
        let error = DraftCache::from_reader(&bytes[..], FINGERPRINT, CacheOptions::default()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn processes_that_update_one_file_keep_each_others_predictions() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cache.ngram");
    std::fs::write(&path, SAMPLE).unwrap();
    let load = || DraftCache::load(&path, FINGERPRINT, CacheOptions::default()).unwrap();
    let (first, second, text_only) = (load(), load(), load());
    (0..50).for_each(|_| teach(&first, 1, &[(11, 0.0)]));
    teach(&second, 20, &[(21, 0.0)]);
    text_only.insert(&[30, 31]);
    for cache in [first, second, text_only] {
        cache.update(&path, FINGERPRINT).unwrap();
    }
    // The later two still held the sample's prediction after 1, but had not learned it themselves.
    assert_eq!([1, 20].map(|token| guesses(&load(), &[token])[0]), [11, 21]);
    assert_eq!(chain(&load(), &[30], 1), [31]);
}

#[test]
fn an_updated_file_keeps_the_newest_predictions_and_stops_growing() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cache.ngram");
    for run in 0..20 {
        let cache = DraftCache::new(small(16 << 10)).unwrap();
        (20 * run..20 * run + 20).for_each(|token| teach(&cache, token, &[(5, 0.0)]));
        cache.update(&path, FINGERPRINT).unwrap();
        assert!(std::fs::metadata(&path).unwrap().len() <= 16 << 10);
    }
    let cache = DraftCache::load(&path, FINGERPRINT, CacheOptions::default()).unwrap();
    assert_eq!([0, 370].map(|token| guesses(&cache, &[token]).len()), [0, 1]);
}
