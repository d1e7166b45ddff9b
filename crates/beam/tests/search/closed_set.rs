use decode_beam::{BeamOptions, ClosedSet, Error, TopLogits};
use decode_core::testing::HashLogits;
use decode_core::{Constraint, ConstraintStatus, Decoder, Greedy, Plain, Stopper, TokenId, TokenMask};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{Ban, run, search, tokens};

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

#[test]
fn items_may_end_in_the_end_token() {
    let bare = [&[1, 2][..], &[1, 2, 3], &[4], &[]];
    let found = |items: &[Vec<TokenId>]| {
        let (set, stopper) = (ClosedSet::new(items).unwrap(), || Stopper::new(9).end_tokens([0]));
        let mut decoder = Decoder::new(HashLogits::new(1, 5).model());
        let plain = decoder.generate(&[1], Plain::new(Greedy, stopper()).constraint(set.clone())).unwrap();
        assert!(!plain.sequences[0].constraint_unmet);
        let mut found =
            run(HashLogits::new(1, 5).model(), search(BeamOptions::new(5).results(5), stopper()).constraint(set));
        found.sort_by(|a, b| a.tokens.cmp(&b.tokens));
        found.into_iter().map(|sequence| sequence.tokens).collect::<Vec<_>>()
    };
    let mut ended: Vec<_> = bare.iter().map(|item| [item, &[0][..]].concat()).collect();
    ended.sort();
    assert_eq!(found(&ended), ended);
    assert_eq!(found(&[vec![1, 2], vec![1, 2, 0], vec![4, 0]]), [&[1, 2, 0][..], &[4, 0]]);
}

#[test]
fn an_item_that_could_never_be_returned_is_refused_at_the_start() {
    for (items, end_tokens, cause) in [
        ([&[4][..], &[1, 0, 2]], &[0][..], "item 1 of the closed set has the end token 0 before its end"),
        ([&[1, 2, 3], &[1, 2]], &[], "item 1 of the closed set begins a longer one"),
    ] {
        let (set, stopper) =
            (ClosedSet::new(items).unwrap(), || Stopper::new(9).end_tokens(end_tokens.iter().copied()));
        let by_search = search(BeamOptions::new(2), stopper()).constraint(set.clone()).begin(&[], 5).unwrap_err();
        let by_plain = Plain::new(Greedy, stopper()).constraint(set).begin(&[], 5).unwrap_err();
        assert!([by_search.to_string(), by_plain.to_string()].iter().all(|said| said.contains(cause)), "{by_search}");
    }
}

#[test]
fn as_many_top_logits_as_it_asks_for_settle_a_step_with_bans() {
    let row = [0.0, 5.0, 4.0, 3.0, 2.0, 1.0];
    let best_first = [1, 2, 3, 4, 5, 0].map(|token| (token, row[token as usize]));
    let new = || search(BeamOptions::new(2).results(2), Stopper::new(1));
    let set = ClosedSet::new([[1], [4], [5]]).unwrap();
    for (mut search, expected) in [(new().constraint(set), [[1], [4]]), (new().processor(Ban(2)), [[1], [3]])] {
        search.begin(&[], row.len()).unwrap();
        search.step_top(&[TopLogits::new(&best_first[..search.top_count()], 6.0)]).unwrap();
        assert_eq!(tokens(&search.results()), expected);
    }
}
