//! The SGLang-compatible cache, against what SGLang 0.5.9 returned.

use decode_core::TokenId;
use ngram_cache::sglang::{MatchType, NgramCache, Settings, leaf_paths_from_mask};
use serde::Deserialize;

#[derive(Deserialize)]
struct Vectors {
    cases: Vec<Case>,
    rejected_settings: Vec<Arguments>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    settings: Arguments,
    steps: Vec<Step>,
}

#[derive(Debug, Deserialize)]
struct Arguments {
    branch_length: usize,
    min_match_window_size: usize,
    max_match_window_size: usize,
    min_bfs_breadth: usize,
    max_bfs_breadth: usize,
    draft_token_num: usize,
    match_type: String,
    capacity: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Put(Vec<Vec<TokenId>>),
    Reset(serde::de::IgnoredAny),
    Get(Vec<Query>),
}

#[derive(Deserialize)]
struct Query {
    context: Vec<TokenId>,
    paths: Vec<Vec<TokenId>>,
    padding: usize,
    tokens: Vec<TokenId>,
    mask: Vec<String>,
    leaf_paths: Vec<Vec<TokenId>>,
}

impl Arguments {
    fn settings(&self) -> Settings {
        Settings::default()
            .branch_length(self.branch_length)
            .min_match_window_size(self.min_match_window_size)
            .max_match_window_size(self.max_match_window_size)
            .min_bfs_breadth(self.min_bfs_breadth)
            .max_bfs_breadth(self.max_bfs_breadth)
            .draft_token_num(self.draft_token_num)
            .match_type(if self.match_type == "BFS" { MatchType::Bfs } else { MatchType::Prob })
            .capacity(self.capacity)
    }
}

fn vectors() -> Vectors {
    let text = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/ngram.json")).unwrap();
    serde_json::from_str(&text).unwrap()
}

fn sorted(mut paths: Vec<Vec<TokenId>>) -> Vec<Vec<TokenId>> {
    paths.sort();
    paths
}

fn check_queries(cache: &NgramCache, queries: &[Query], n: usize, case: &str) {
    let batch = cache.batch_get(queries.iter().map(|query| &query.context));
    assert_eq!((batch.tokens().len(), batch.masks().len()), (queries.len() * n, queries.len() * n * n));
    for (index, query) in queries.iter().enumerate() {
        let (tree, at) = (&batch.trees()[index], format!("{case}: {:?}", query.context));
        assert_eq!(sorted(tree.leaf_paths()), query.paths, "{at}");
        assert_eq!(n - tree.len(), query.padding, "{at}");
        assert!((0..tree.len()).map(|node| tree.depth(node)).is_sorted(), "{at}");

        let (tokens, mask) = (&batch.tokens()[index * n..][..n], &batch.masks()[index * n * n..][..n * n]);
        assert_eq!(sorted(leaf_paths_from_mask(tokens, mask).unwrap()), sorted(query.leaf_paths.clone()), "{at}");
        let their_mask: Vec<bool> = query.mask.concat().chars().map(|digit| digit == '1').collect();
        assert_eq!(leaf_paths_from_mask(&query.tokens, &their_mask).unwrap(), query.leaf_paths, "{at}");
    }
}

#[test]
fn drafts_equal_those_of_sglang() {
    let cases = vectors().cases;
    assert!(!cases.is_empty());
    for case in cases {
        let cache = NgramCache::new(case.settings.settings()).unwrap();
        for step in case.steps {
            match step {
                Step::Put(sequences) => {
                    cache.batch_put(sequences);
                    cache.synchronize();
                }
                Step::Reset(_) => cache.reset(),
                Step::Get(queries) => check_queries(&cache, &queries, case.settings.draft_token_num, &case.name),
            }
        }
    }
}

#[test]
fn settings_that_sglang_refuses_are_refused() {
    for arguments in vectors().rejected_settings {
        assert!(NgramCache::new(arguments.settings()).is_err(), "{arguments:?}");
    }
    let error = NgramCache::new(Settings::default().branch_length(10)).unwrap_err();
    assert_eq!(error.to_string(), "max_match_window_size (below branch_length) is 10; it must be from 1 to 9");
}

#[test]
fn a_capacity_below_one_branch_is_refused_and_the_least_one_works() {
    for match_type in [MatchType::Bfs, MatchType::Prob] {
        let settings = Settings::default().branch_length(4).max_match_window_size(3).match_type(match_type);
        for capacity in [0, 1, 4] {
            assert!(NgramCache::new(settings.clone().capacity(capacity)).is_err());
        }
        let cache = NgramCache::new(settings.capacity(5)).unwrap();
        cache.batch_put([Vec::from_iter(0..100)]);
        cache.synchronize();
        let batch = cache.batch_get([[98], [50]]);
        assert_eq!((batch.trees()[0].tokens(), batch.trees()[1].tokens()), (&[98, 99][..], &[50][..]));
    }
}

#[test]
fn token_0_is_told_from_padding() {
    let cache = NgramCache::new(Settings::default().draft_token_num(5)).unwrap();
    cache.batch_put([[5, 0, 0, 6]]);
    cache.synchronize();
    let batch = cache.batch_get([&[5][..], &[9], &[]]);
    assert_eq!(batch.tokens(), [5, 0, 0, 6, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    let trees: Vec<_> = batch.trees().iter().map(|tree| tree.tokens()).collect();
    assert_eq!(trees, [&[5, 0, 0, 6][..], &[9], &[]]);
}

#[test]
fn synchronize_and_reset_wait_for_the_last_sequence() {
    let cache = NgramCache::new(Settings::default()).unwrap();
    let guesses = || cache.batch_get([[2998]]).trees()[0].len() - 1;
    cache.batch_put([Vec::from_iter(0..3000)]);
    cache.synchronize();
    assert_eq!(guesses(), 1);
    cache.batch_put([Vec::from_iter(0..3000)]);
    cache.reset();
    cache.synchronize();
    assert_eq!(guesses(), 0);
}
