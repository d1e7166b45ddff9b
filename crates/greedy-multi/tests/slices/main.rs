//! Selection on slices.

mod allocation;
mod suite;

use std::path::Path;

use decode_core::{Draft, DraftLimits, SimdLevel};
use greedy_multi::{Candidates, Error, Heads, Prior, Selector, SelectorOptions};
use suite::oracle::{assert_blocks, assert_top_k, for_random_cases};
use suite::{Case, vectors};

#[test]
fn reference_cases() {
    for level in SimdLevel::available() {
        level.scope(|| vectors::check(Path::new(env!("CARGO_MANIFEST_DIR")), Case::on_slices));
    }
}

#[test]
fn steps_agree_with_the_oracle() {
    for_random_cases(500, &[1, 2, 5, 17], |case| assert_blocks(&case, &case.on_slices()));
    for level in SimdLevel::available() {
        level.scope(|| for_random_cases(30, &[511, 512, 513, 1600], |case| assert_blocks(&case, &case.on_slices())));
    }
}

#[test]
fn top_k_agrees_with_a_full_sort() {
    for_random_cases(60, &[1, 4, 17, 600], |case| {
        let mut candidates = Candidates::default();
        for k in [0, 1, 4, 5, usize::MAX] {
            case.steps[0].heads().top_k(k, &mut candidates);
            assert_top_k(&case.steps[0], k, &candidates);
        }
    });
}

#[test]
fn a_long_tail_of_small_terms_counts() {
    let mut row = vec![-17.0; 150_000];
    row[1] = 0.0;
    let case = Case::plain(&[row]);
    assert_blocks(&case, &case.on_slices());
}

#[test]
fn start_forgets_the_last_run_and_infers_the_first_token() {
    let heads = Heads::new(&[0.0, 2.0, 1.0], [1, 1, 3]).unwrap().task_loss(&[0.0]).unwrap();
    let mut selector = Selector::new(SelectorOptions::new(3, 0).loss_threshold(0.5), 1).unwrap();
    let first = selector.step(heads).unwrap().clone();
    assert_eq!(first.row(0).unwrap().valid_tokens().collect::<Vec<_>>(), [1]);
    assert!(first.row(1).is_none());
    assert!(selector.step(heads).unwrap().is_last());

    selector.start(&Prior::default()).unwrap();
    assert_eq!(selector.step(heads).unwrap(), &first);
    selector.start(&Prior::default().tokens([[2]])).unwrap();
    assert_eq!(selector.step(heads).unwrap().row(0).unwrap().valid(), [false]);
}

fn two_heads() -> Candidates {
    let mut candidates = Candidates::default();
    let logits = [0.5f32, 0.3, 0.2, 0.1, 0.2, 0.7].map(f32::ln);
    Heads::new(&logits, [1, 2, 3]).unwrap().top_k(3, &mut candidates);
    candidates
}

#[test]
fn a_draft_holds_the_likeliest_paths() {
    let mut every_score = [0.5, 0.3, 0.2].map(|first: f32| [1.0, 0.7, 0.2, 0.1].map(|second| first * second)).concat();
    every_score.sort_by(|a, b| b.total_cmp(a));
    let (mut candidates, mut draft) = (two_heads(), Draft::new(9));
    for nodes in 0..14 {
        candidates.draft(0, DraftLimits::new(nodes), &mut draft).unwrap();
        assert_eq!(draft.guesses(), nodes.min(12));
        assert!(draft.scores()[1..].iter().zip(&every_score).all(|(a, b)| (a - b).abs() < 1e-5), "{draft:?}");
    }
}

#[test]
fn a_draft_keeps_its_limits() {
    let paths = |limits| {
        let mut draft = Draft::new(9);
        two_heads().draft(0, limits, &mut draft).unwrap();
        draft.tree().leaf_paths()
    };
    assert_eq!(paths(DraftLimits::new(99).branching(1)), [[9, 0, 2]]);
    assert_eq!(paths(DraftLimits::new(99).depth(1)), [[9, 0], [9, 1], [9, 2]]);
    assert_eq!(paths(DraftLimits::new(99).min_score(0.25)), [vec![9, 0, 2], vec![9, 1]]);
    assert_eq!(paths(DraftLimits::new(99).branching(0)), [[9]]);
}

#[test]
fn a_bad_draft_is_refused() {
    let (mut candidates, limits) = (two_heads(), DraftLimits::new(usize::MAX));
    assert!(matches!(candidates.draft(1, limits, &mut Draft::new(0)), Err(Error::UnknownRow { row: 1, .. })));
    assert!(matches!(candidates.draft(0, limits, &mut Draft::default()), Err(Error::RootlessDraft)));
    Heads::new(&[0.0; 400], [1, 20, 20]).unwrap().top_k(20, &mut candidates);
    assert!(matches!(candidates.draft(0, limits, &mut Draft::new(0)), Err(Error::TooLarge { .. })));
}

#[test]
fn bad_settings_are_refused() {
    assert!(matches!(Selector::new(SelectorOptions::new(4, 4), 1), Err(Error::UnknownToken { token: 4, .. })));
    assert!(matches!(Selector::new(SelectorOptions::new(0, 0), 1), Err(Error::UnknownToken { .. })));
    assert!(matches!(Selector::new(SelectorOptions::new(4, 0).loss_threshold(f32::NAN), 1), Err(Error::NanThreshold)));
    assert!(matches!(Selector::new(SelectorOptions::new(4, 0), usize::MAX), Err(Error::TooLarge { .. })));
    assert!(matches!(Selector::new(SelectorOptions::new(usize::MAX, 0), 0), Err(Error::TooLarge { .. })));
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    let logits = [0.0, 1.0, 2.0, 3.0];
    assert!(matches!(Heads::new(&logits, [1, 2, 3]), Err(Error::LogitCount { values: 4, .. })));
    assert!(matches!(Heads::new(&[], [0, usize::MAX, 4]), Err(Error::TooLarge { .. })));
    let heads = Heads::new(&logits, [1, 1, 4]).unwrap();
    assert!(matches!(heads.task_loss(&[0.0; 2]), Err(Error::LossCount { values: 2, .. })));

    let mut selector = Selector::new(SelectorOptions::new(4, 0).loss_threshold(0.5), 1).unwrap();
    selector.start(&Prior::default().tokens([[3]])).unwrap();
    assert!(matches!(selector.start(&Prior::default().tokens([[1], [2]])), Err(Error::PriorCount { count: 2, .. })));
    assert!(matches!(selector.start(&Prior::default().finished([])), Err(Error::PriorCount { count: 0, .. })));
    assert!(matches!(selector.start(&Prior::default().tokens([[2, 4]])), Err(Error::UnknownToken { token: 4, .. })));
    assert!(matches!(selector.step(heads), Err(Error::MissingLoss)));
    for shape in [[1, 2, 2], [2, 1, 2]] {
        assert!(matches!(selector.step(Heads::new(&logits, shape).unwrap()), Err(Error::LogitShape { .. })));
    }
    assert_eq!(selector.step(heads.task_loss(&[1.0]).unwrap()).unwrap().row(0).unwrap().tokens(), [2]);
}

#[test]
fn an_empty_batch_or_no_slots_gives_an_empty_block() {
    for shape in [[0, 3, 4], [2, 0, 4]] {
        let mut selector = Selector::new(SelectorOptions::new(4, 0), shape[0]).unwrap();
        let block = selector.step(Heads::new(&[], shape).unwrap()).unwrap();
        assert_eq!((block.rows().len(), block.width(), block.is_last()), (shape[0], 0, true));
    }
}
