//! What drafts hold.

use decode_core::{Draft, DraftLimits, Drafter, History, Rng, SimdLevel, TokenId};
use ngram_cache::{DraftCache, NgramDrafter};

use crate::common::{bounded, chain, draft, text};
use crate::shape;

fn ask(drafter: &mut NgramDrafter, tokens: &[TokenId], prompt_len: usize, limits: DraftLimits) -> Draft {
    let mut draft = Draft::new(tokens.last().copied().unwrap_or(0));
    drafter.draft(History::new(tokens, prompt_len), limits, &mut draft).unwrap();
    draft
}

fn filled(rng: &mut Rng) -> DraftCache {
    let cache = bounded(1 << 20);
    cache.insert(&text(rng, 3000));
    cache
}

#[test]
fn drafts_keep_to_their_limits_and_come_best_first() {
    let mut rng = Rng::new(1);
    let mut drafter = filled(&mut rng).drafter();
    let tokens = text(&mut rng, 500);
    let mut full = 0;
    for end in 100..tokens.len() {
        let mut pick = |choices: [usize; 5]| choices[rng.next_u64() as usize % 5];
        let limits = DraftLimits::new(pick([0, 1, 5, 16, 64]))
            .depth(pick([0, 1, 3, 100, usize::MAX]))
            .branching(pick([0, 1, 2, 100, usize::MAX]))
            .min_score(pick([0, 0, 2, 10, 50]) as f32 / 100.0);
        let draft = ask(&mut drafter, &tokens[..end], 100, limits);
        shape::check(&draft, limits);
        full += usize::from(limits.nodes > 1 && draft.guesses() == limits.nodes);
    }
    assert!(full > 10, "only {full} drafts used their whole budget");
}

#[test]
fn an_endless_loop_fills_no_more_than_the_largest_draft() {
    let draft = ask(&mut DraftCache::default().drafter(), &[7; 5000], 10, DraftLimits::new(usize::MAX));
    assert!((64..=DraftCache::MAX_NODES).contains(&draft.guesses()), "{}", draft.guesses());
}

#[test]
fn a_long_copy_from_the_prompt_is_drafted_with_confidence() {
    let tokens: Vec<TokenId> = (0..300).chain(0..100).collect();
    let draft = ask(&mut DraftCache::default().drafter(), &tokens, 300, DraftLimits::new(16).min_score(0.5));
    assert_eq!(draft.tree().leaf_paths(), [Vec::from_iter(99..116)]);
}

#[test]
fn a_copy_is_taken_up_again_after_an_edit() {
    // Token 1000 has three followers. Only the place of the copy says which is next, since 999 replaced 59.
    let prompt: Vec<TokenId> = (0..60).chain([1000]).chain(60..120).chain([1000, 7, 500, 1000, 7]).collect();
    let tokens: Vec<TokenId> = prompt.iter().copied().chain(0..59).chain([999, 1000]).collect();
    let draft = ask(&mut DraftCache::default().drafter(), &tokens, prompt.len(), DraftLimits::new(3).branching(1));
    assert_eq!(draft.tree().tokens(), [1000, 60, 61, 62]);
}

#[test]
fn drafts_do_not_depend_on_how_the_history_arrived() {
    let mut rng = Rng::new(2);
    let cache = filled(&mut rng);
    let tokens = text(&mut rng, 200).repeat(3);
    cache.insert(&tokens[100..300]);
    let (mut running, mut end) = (cache.drafter(), 50);
    while end < tokens.len() {
        let limits = DraftLimits::new(16);
        assert_eq!(
            ask(&mut running, &tokens[..end], 50, limits),
            ask(&mut cache.drafter(), &tokens[..end], 50, limits)
        );
        end += 1 + (rng.uniform().powi(6) * 50.0) as usize;
        if rng.uniform() < 0.2 {
            cache.insert(&tokens[end - 10..end - 5]);
        }
    }
}

#[test]
fn drafts_are_the_same_at_every_simd_width() {
    let mut rng = Rng::new(6);
    let (cache, tokens) = (filled(&mut rng), text(&mut rng, 100));
    let drafts =
        || Vec::from_iter((1..100).map(|end| ask(&mut cache.drafter(), &tokens[..end], 9, DraftLimits::new(16))));
    for level in SimdLevel::available() {
        assert_eq!(level.scope(drafts), drafts(), "{level:?}");
    }
}

#[test]
fn only_a_finished_request_is_shared() {
    let cache = DraftCache::default();
    let mut drafter = cache.drafter();
    drafter.start(&[1, 2]).unwrap();
    ask(&mut drafter, &[1, 2, 3], 2, DraftLimits::new(4));
    assert_eq!(chain(&cache, &[1, 2], 2), [0; 0]);
    drafter.finish(History::new(&[1, 2, 3, 4], 2)).unwrap();
    assert_eq!(chain(&cache, &[1, 2], 2), [3, 4]);
    assert_eq!(ask(&mut cache.drafter(), &[1, 2], 2, DraftLimits::new(1)).tree().tokens(), [2, 3]);
}

#[test]
fn a_drafter_reused_for_a_shorter_request_forgets_the_last() {
    let mut rng = Rng::new(3);
    let cache = filled(&mut rng);
    let limits = DraftLimits::new(8);
    for started in [true, false] {
        let mut slot = cache.drafter();
        ask(&mut slot, &text(&mut rng, 500), 400, limits);
        for prompt in [Vec::from_iter((900..915).chain(900..905)), vec![]] {
            if started {
                slot.start(&prompt).unwrap();
            }
            let reused = ask(&mut slot, &prompt, prompt.len(), limits);
            assert_eq!(reused, ask(&mut cache.drafter(), &prompt, prompt.len(), limits));
            assert_eq!(reused.tree().tokens().get(1), prompt.get(5));
        }
    }
}

#[test]
fn a_scope_never_drafts_from_the_text_of_another() {
    let cache = DraftCache::default();
    let (a, b) = (cache.scope(1), cache.scope(2));
    b.insert(&[7, 8]);
    let before = b.stats();
    a.insert(&[11, 12, 13, 14]);
    assert_eq!(chain(&a, &[11, 12], 1), [13]);
    for other in [&b, &cache] {
        assert_eq!(chain(other, &[11, 12], 1), [0; 0]);
        assert_eq!(ask(&mut other.drafter(), &[11, 12], 2, DraftLimits::new(8)).guesses(), 0);
    }
    assert_eq!((b.stats(), a.stats().tokens, a.stats().sequences), (before, 4, 1));
}

#[test]
fn a_name_stands_for_one_scope() {
    let cache = DraftCache::default();
    cache.named_scope("a").insert(&[1, 2]);
    // Saved files rely on this number, the XXH64 of the name.
    assert_eq!(chain(&cache.scope(0xd24e_c4f1_a98c_6e5b), &[1], 1), [2]);
    for other in [cache.named_scope("A"), cache.named_scope(""), cache] {
        assert_eq!(chain(&other, &[1], 1), [0; 0]);
    }
}

#[test]
fn another_scope_does_not_change_the_scores() {
    let mut rng = Rng::new(4);
    let cache = filled(&mut rng);
    let before = draft(&cache, &[0, 1], DraftLimits::new(16));
    cache.scope(9).insert(&text(&mut rng, 2000));
    assert_eq!(draft(&cache, &[0, 1], DraftLimits::new(16)), before);
}

#[test]
fn token_0_is_a_real_token() {
    let cache = DraftCache::default();
    cache.insert(&[5, 0, 0, 6]);
    assert_eq!(chain(&cache, &[5], 8), [0, 0, 6]);
    assert_eq!(draft(&cache, &[9], DraftLimits::new(8)), Draft::new(9));
    assert_eq!(ask(&mut cache.drafter(), &[9], 1, DraftLimits::new(8)), Draft::new(9));
}

#[test]
fn the_largest_token_id_is_a_real_token() {
    let cache = DraftCache::default();
    cache.insert(&[1, TokenId::MAX, 1024 + 1023, 1023]);
    assert_eq!(chain(&cache, &[1], 3), [TokenId::MAX, 1024 + 1023, 1023]);
}

#[test]
fn an_empty_context_gives_an_empty_draft() {
    let cache = filled(&mut Rng::new(5));
    assert!(draft(&cache, &[], DraftLimits::new(8)).tree().is_empty());
    assert_eq!(ask(&mut cache.drafter(), &[], 0, DraftLimits::new(8)).guesses(), 0);
}
