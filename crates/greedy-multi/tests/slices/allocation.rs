//! A warm step allocates nothing.

use decode_core::{Draft, DraftLimits};
use greedy_multi::{Candidates, Heads, Selector, SelectorOptions};

#[test]
fn warm_steps_and_drafts_allocate_nothing() {
    let logits: Vec<_> = (0..2 * 3 * 700).map(|index| (index * 37 % 101) as f32).collect();
    let heads = Heads::new(&logits, [2, 3, 700]).unwrap();
    let mut selector = Selector::new(SelectorOptions::new(700, 0), 2).unwrap();
    let (mut candidates, mut draft) = (Candidates::default(), Draft::new(0));
    let mut step = || {
        assert_eq!(selector.step(heads).unwrap().width(), 3);
        heads.top_k(4, &mut candidates);
        candidates.draft(1, DraftLimits::new(10), &mut draft).unwrap();
    };
    step();
    assert_eq!(allocation_counter::measure(|| (0..20).for_each(|_| step())).count_total, 0);
}
