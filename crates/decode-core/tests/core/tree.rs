//! Token trees and masks.

use decode_core::{Error, TokenId, TokenMask, TokenTree};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn malformed_trees_are_refused() {
    let mask = |rows: &str| rows.bytes().filter(|&digit| digit != b' ').map(|digit| digit == b'1').collect::<Vec<_>>();
    assert!(matches!(TokenTree::from_parents([(1, Some(0))]), Err(Error::ParentOutOfOrder { node: 0, parent: 0 })));
    assert!(matches!(TokenTree::from_mask(&[1, 2], &mask("10 1")), Err(Error::MaskSize { nodes: 2, actual: 3 })));
    for (rows, bad) in [("110 110 001", 0), ("100 100 001", 1), ("100 110 011", 2), ("100 010 111", 2)] {
        assert!(
            matches!(TokenTree::from_mask(&[1, 2, 3], &mask(rows)), Err(Error::MalformedMask { node }) if node == bad)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_forest_is_rebuilt_from_its_mask(nodes in vec((0..9u32, 0..99usize), 0..12)) {
        let parents = nodes.iter().enumerate().map(|(node, &(token, up))| (token, (up % (node + 1)).checked_sub(1)));
        let tree = TokenTree::from_parents(parents).unwrap();
        prop_assert_eq!(&TokenTree::from_mask(tree.tokens(), &tree.mask()).unwrap(), &tree);
        prop_assert_eq!(tree.to_string().lines().count(), tree.len());
    }

    #[test]
    fn a_token_mask_is_a_set(allowed in vec(any::<bool>(), 0..100)) {
        let mut mask = TokenMask::new(allowed.len());
        mask.allow_all();
        (0..).zip(&allowed).for_each(|(token, &allowed)| mask.set(token, allowed));
        mask.set(allowed.len() as TokenId, true);
        let expected: Vec<TokenId> = (0..).zip(&allowed).filter(|(_, allowed)| **allowed).map(|(token, _)| token).collect();
        prop_assert_eq!(&mask.iter().collect::<Vec<_>>(), &expected);
        let mut row = [0.0; 140];
        mask.apply(&mut row);
        prop_assert_eq!((0..140).filter(|&token| row[token as usize] == 0.0).collect::<Vec<_>>(), expected);
    }
}
