use decode_beam::{BeamOptions, ClosedSet, Error};
use decode_core::testing::HashLogits;
use decode_core::{Constraint, ConstraintStatus, Stopper, TokenId, TokenMask};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{Ban, run, search};

const VOCAB_SIZE: usize = 3;

/// Compares `set`, which stands after `prefix`, and all below it with a scan of the `kept` items.
fn check_below(set: &mut dyn Constraint, start: &ClosedSet, kept: &[(usize, &[TokenId])], prefix: &[TokenId]) {
    let next_after = |prefix: &[TokenId]| -> Vec<TokenId> {
        let goes_on = |token| kept.iter().any(|(_, item)| item.starts_with(&[prefix, &[token]].concat()));
        (0..VOCAB_SIZE as TokenId).filter(|&token| goes_on(token)).collect()
    };
    let index_of = |tokens: &[TokenId]| kept.iter().find(|(_, item)| *item == tokens).map(|&(index, _)| index);

    assert_eq!(start.index_of(prefix), index_of(prefix));
    let mut mask = TokenMask::new(VOCAB_SIZE);
    set.allowed(&mut mask).unwrap();
    assert_eq!(mask.iter().collect::<Vec<_>>(), next_after(prefix));

    let (mut forced, mut expected) = (prefix.to_vec(), prefix.to_vec());
    set.forced(&mut forced).unwrap();
    while let (None, &[only]) = (index_of(&expected), &next_after(&expected)[..]) {
        expected.push(only);
    }
    assert_eq!(forced, expected);

    let status = match index_of(prefix) {
        Some(_) => ConstraintStatus::Met,
        None if mask.allows_none() => ConstraintStatus::DeadEnd,
        None => ConstraintStatus::Unmet,
    };
    assert_eq!(set.status().unwrap(), status);
    for token in (0..VOCAB_SIZE as TokenId).filter(|_| status != ConstraintStatus::DeadEnd) {
        let mut child = set.fork().unwrap();
        child.advance(token).unwrap();
        check_below(&mut *child, start, kept, &[prefix, &[token]].concat());
    }
}

proptest! {
    #[test] // With three tokens, items often repeat and begin one another.
    fn a_set_with_exclusions_agrees_with_a_scan(
        list in vec((vec(0..VOCAB_SIZE as TokenId, 1..4), any::<bool>()), 1..20),
    ) {
        let whole = ClosedSet::new(list.iter().map(|(item, _)| item)).unwrap();
        let (kept, excluded): (Vec<usize>, Vec<usize>) = (0..list.len()).partition(|&index| list[index].1);
        let kept: Vec<_> = kept.into_iter().map(|index| (index, &list[index].0[..])).collect();
        let (first, second) = excluded.split_at(excluded.len() / 2);
        match whole.without(first.to_vec()).and_then(|set| set.without([second, second].concat())) {
            Ok(set) => check_below(&mut set.clone(), &set, &kept, &[]),
            Err(error) => prop_assert!(kept.is_empty() && matches!(error, Error::AllExcluded { .. }), "{error}"),
        }
        for (index, (item, _)) in list.iter().enumerate() {
            prop_assert_eq!(&whole.item(index).unwrap(), item);
        }
    }
}

#[test]
fn an_index_past_the_list_is_refused() {
    let set = ClosedSet::new([[1], [2]]).unwrap();
    assert_eq!(set.item(2), None);
    assert!(matches!(set.without([2]), Err(Error::UnknownItem { index: 2, items: 2 })));
}

#[test]
fn listing_the_few_allowed_tokens_gives_what_editing_the_row_gives() {
    let items = (0..300).map(|item: TokenId| [1 + item % 20, 30 + item % 23, 60 + item % 7]);
    let set = ClosedSet::new(items.enumerate().map(|(index, item)| item[..2 + index % 2].to_vec())).unwrap();
    for (seed, groups) in (0..10).zip([1, 2].into_iter().cycle()) {
        let options = BeamOptions::new(4).results(4).groups(groups).diversity_penalty((groups - 1) as f32);
        let new = || search(options.clone(), Stopper::new(4).end_tokens([0])).constraint(set.clone());
        // Any processor makes the search edit whole rows.
        let [listed, edited] = [new(), new().processor(Ban(399))].map(|search| {
            let sequences = run(HashLogits::new(seed, 400).model(), search).into_iter();
            sequences.map(|sequence| (sequence.tokens, sequence.logprobs, sequence.score)).collect::<Vec<_>>()
        });
        assert_eq!(listed, edited);
    }
}
