use std::collections::{BTreeMap, BTreeSet};

use decode_core::Rng;

use super::*;

/// Text over few tokens, with long copies of earlier passages, so that matches run past the cut-off.
fn sequences(rng: &mut Rng, vocab_size: u64) -> Vec<Vec<TokenId>> {
    let mut all = vec![0];
    while all.len() < 400 {
        let start = rng.next_u64() as usize % all.len();
        all.extend_from_within(start..all.len().min(start + rng.next_u64() as usize % 60));
        all.extend((0..rng.next_u64() % vocab_size).map(|_| (rng.next_u64() % vocab_size) as TokenId));
    }
    all.chunks(90 + rng.next_u64() as usize % 100).map(<[_]>::to_vec).collect()
}

fn scan(texts: &[Vec<TokenId>], context: &[TokenId]) -> BTreeSet<TokenId> {
    let windows = texts.iter().flat_map(|text| text.windows(context.len() + 1));
    windows.filter(|window| window.starts_with(context)).map(|window| window[context.len()]).collect()
}

#[test]
fn matches_and_followers_agree_with_a_scan() {
    let mut rng = Rng::new(1);
    for vocab_size in [1, 2, 2, 3, 3, 5, 40, 40] {
        let mut texts = sequences(&mut rng, vocab_size);
        let query = [texts.pop().unwrap(), texts[1].clone()].concat();
        let mut index = Index::default();
        let root = index.add_root();
        for text in &texts {
            text.iter().fold(root, |tip, &token| index.append(tip, Sighting { token, ..Sighting::default() }));
        }
        assert!(index.states.len() <= 2 * texts.concat().len());
        let mut at = Match::empty(root);
        for end in 1..=query.len() {
            at = index.advance(at, query[end - 1]);
            let mut level = Some(index.longest_followed(at));
            let longest = (0..=end.min(MAX_MATCH)).rfind(|len| !scan(&texts, &query[end - len..end]).is_empty());
            assert_eq!(level.map(|level| MAX_MATCH.min(level.len as usize)), longest);
            while let Some(here) = level {
                let expected = scan(&texts, &query[end - MAX_MATCH.min(here.len as usize)..end]);
                assert_eq!(index.followers(here).distinct as usize, expected.len());
                assert!(expected.iter().all(|&token| index.target(here.state, token).is_some()));
                level = index.shorter(here);
            }
        }
    }
}

#[test]
fn the_ranked_followers_are_the_commonest() {
    let mut rng = Rng::new(2);
    let mut index = Index::default();
    let root = index.add_root();
    let mut counts = BTreeMap::new();
    for _ in 0..2000 {
        let token = (rng.uniform().powi(2) * 100.0) as TokenId;
        index.append(root, Sighting { token, ..Sighting::default() });
        *counts.entry(token).or_insert(0) += 1;
        let mut expected: Vec<u32> = counts.values().copied().collect();
        expected.sort_by(|a, b| b.cmp(a));
        let followers = index.followers(Match::empty(root));
        assert_eq!((followers.distinct as usize, followers.total), (counts.len(), expected.iter().sum()));
        assert_eq!((followers.favourite_count, counts[&followers.favourite]), (expected[0], expected[0]));
        for (edge, &count) in followers.others.iter().zip(&expected[1..]) {
            assert_eq!((edge.count, counts[&edge.token]), (count, count));
        }
    }
}
