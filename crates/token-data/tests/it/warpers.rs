use token_data::{Error, History, Processor, Stage, TokenId, Warpers};

use crate::common::{BAN, chain, listed, real_row};

fn left(warpers: token_data::Result<Warpers>, row: &[f32]) -> Vec<TokenId> {
    let mut row = row.to_vec();
    warpers.unwrap().process(History::default(), &mut row).unwrap();
    (0..).zip(row).filter(|&(_, value)| value > BAN).map(|(token, _)| token).collect()
}

#[test]
fn warpers_leave_the_distribution_of_a_chain_and_do_not_allocate_once_warm() {
    let stages = [Stage::temp(1.5), Stage::top_h(0.9), Stage::top_k_ties(30), Stage::top_p(0.9), Stage::typical(0.95)];
    let mut warpers = Warpers::new(stages.clone()).unwrap();
    for index in 0..6 {
        let mut row = real_row(index).to_vec();
        let used = allocation_counter::measure(|| warpers.process(History::default(), &mut row).unwrap());
        assert!(index == 0 || used.count_total == 0, "{used:?}");
        let (warped, expected) = (listed(&mut chain([]), &row), listed(&mut chain(stages.clone()), real_row(index)));
        assert!(warped.keys().eq(expected.keys()));
        assert!(warped.values().zip(expected.values()).all(|(a, b)| (a - b).abs() < 1e-6));
    }
}

#[test]
fn for_beams_a_cut_leaves_one_more_token_than_there_are_end_tokens() {
    let row = [9.0, 3.0, 2.0, 1.0, 0.0];
    for stage in [Stage::top_k(1), Stage::top_p(0.1), Stage::min_p(0.9), Stage::typical(0.1), Stage::eta_cutoff(0.5)] {
        assert_eq!(left(Warpers::new([stage.clone()]), &row), [0]);
        for (end_tokens, kept) in [(0, 2), (1, 2), (3, 4)] {
            assert_eq!(left(Warpers::for_beams([stage.clone()], end_tokens), &row).len(), kept, "{stage:?}");
        }
    }
    assert_eq!(left(Warpers::for_beams([Stage::top_k(0)], 1), &row).len(), 5, "a stage that is off stays off");
}

#[test]
fn a_temperature_alone_bans_nothing() {
    assert_eq!(left(Warpers::new([Stage::temp(0.01)]), &[0.0, -50.0, BAN]), [0, 1]);
}

#[test]
fn a_row_with_nothing_left_is_no_error_as_other_beams_may_go_on() {
    assert!(
        left(Warpers::for_beams([Stage::temp(0.5), Stage::top_h(0.5), Stage::top_p(0.5)], 1), &[BAN; 3]).is_empty()
    );
}

#[test]
fn stages_with_a_coin_or_a_state_are_refused() {
    for stage in [Stage::xtc(0.5, 0.1), Stage::mirostat_v2(5.0, 0.1), Stage::adaptive_p(0.5, 0.9)] {
        assert!(
            matches!(Warpers::new([stage.clone()]), Err(Error::NotAWarper { stage: name }) if name == stage.name())
        );
    }
}
