use token_data::{Chain, Dry, Row, Stage, TokenMask};

use crate::common::{Ripple, benchmark_chains, chain, real_row};
use crate::traps::one_of_each;

/// One peaked row warms the chain for rows of every shape.
fn allocations(stages: Vec<Stage>, mask: Option<&TokenMask>, tokens: usize) -> u64 {
    let mut chain = chain(stages);
    let mut step = |index: usize| {
        let token = chain.sample(Row::f32(&real_row(index % 24)[..2048]).masked(mask)).unwrap();
        chain.commit(token);
    };
    step(0);
    allocation_counter::measure(|| (1..tokens).for_each(&mut step)).count_total
}

#[test]
fn the_benchmark_chains_never_allocate_once_warm() {
    for stages in benchmark_chains() {
        assert_eq!(allocations(stages.clone(), None, 1500), 0, "{stages:?}");
    }
}

#[test]
fn no_stage_allocates_once_warm() {
    let mut mask = TokenMask::new(2000);
    mask.allow_all();
    for stage in one_of_each().into_iter().chain([Stage::processor(Ripple(1.0))]) {
        assert_eq!(allocations(vec![stage.clone()], None, 100), 0, "{stage:?}");
        assert_eq!(allocations(vec![Stage::top_k(99), stage.clone()], Some(&mask), 100), 0, "{stage:?}");
    }
}

#[test]
fn a_clone_takes_no_room_for_lists_or_rows() {
    let (row, many) = (real_row(0), 0..20_000);
    let lists = [
        Stage::bad_words(many.clone().map(|token| [token, 7]), []),
        Stage::sequence_bias(many.clone().map(|token| ([token, 8], -1.0))),
        Stage::logit_bias(many.clone().map(|token| (token, -0.5))),
        Stage::suppress_tokens(many.clone().skip(10_000)),
        Stage::dry(Dry::new(0.8).breakers(many.map(|token| [token, 9]))),
        Stage::top_p(0.99),
        Stage::mirostat_v2(5.0, 0.1),
    ];
    let step = |chain: &mut Chain| {
        let token = chain.sample(row).unwrap();
        chain.commit(token);
    };
    let (mut original, mut clones) = (chain(lists.to_vec()), Vec::new());
    step(&mut original);
    let used = allocation_counter::measure(|| {
        clones = vec![original.clone(); 10];
        clones.iter_mut().for_each(step);
    });
    assert!(used.bytes_max < 10 * 16 * 1024, "{used:?}");
}
