//! Draws follow the listed distribution.

use decode_core::SimdLevel;
use token_data::Stage;

use crate::common::{applied, assert_draws_follow, benchmark_chains, chain, listed, real_row, survivors};
use crate::traps::one_of_each;

#[test]
fn each_benchmark_chain_draws_what_the_plain_path_lists() {
    for stages in benchmark_chains() {
        for row in [4, 2].map(|index| &real_row(index)[..8200]) {
            let mut chain = chain(stages.clone());
            survivors([Stage::top_k(5)], row).into_iter().for_each(|token| chain.commit(token));
            let expected = applied(&mut chain, row);
            assert_draws_follow(&mut chain, row, &expected, 4000);
        }
    }
}

#[test]
fn draws_are_exact_at_the_edge_of_a_cut() {
    let on_the_edge = [0.4f32, 0.3, 0.2, 0.1].map(f32::ln);
    let tied = [0.0, 1.0, 0.0, 0.0, 1.0, 0.0, -1.0, 0.0];
    for row in [&on_the_edge[..], &tied, &[0.0; 10]] {
        for cut in [Stage::top_p(0.7), Stage::top_p(0.5), Stage::typical(0.5), Stage::min_p(0.5), Stage::xtc(0.3, 0.2)]
        {
            let mut chain = chain([cut, Stage::temp(3.0)]);
            let expected = listed(&mut chain, row);
            assert_draws_follow(&mut chain, row, &expected, 2000);
        }
    }
}

#[test]
fn cuts_through_a_long_tie_keep_the_lowest_ids() {
    let mut row = vec![0.0; 9000];
    row[8500] = 0.1;
    assert_eq!(survivors([Stage::top_k(40)], &row), (0..39).chain([8500]).collect::<Vec<_>>());
    for cut in [Stage::top_p(0.3), Stage::typical(0.6)] {
        let mut chain = chain([cut]);
        let expected = applied(&mut chain, &row[8000..]);
        assert_draws_follow(&mut chain, &row[8000..], &expected, 2000);
    }
}

#[test]
fn a_seed_gives_the_same_tokens_at_every_simd_level() {
    for stages in benchmark_chains().into_iter().chain(one_of_each().into_iter().map(|stage| vec![stage])) {
        let run = || {
            let mut chain = chain(stages.clone());
            let tokens = (0..12).map(|index| {
                let token = chain.sample(&real_row(index)[..5003]).unwrap();
                chain.commit(token);
                token
            });
            tokens.collect::<Vec<_>>()
        };
        let runs: Vec<_> = SimdLevel::available().into_iter().map(|level| level.scope(run)).collect();
        assert!(runs.len() > 1 && runs.iter().all(|tokens| *tokens == runs[0]), "{stages:?}: {runs:?}");
    }
}
