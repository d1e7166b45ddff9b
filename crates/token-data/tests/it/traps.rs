//! Known ways in which sampling goes wrong.

use decode_core::{Logits, Sampler};
use token_data::{
    Chain, Dry, Error, History, Penalties, Preset, Processor, Processors, Row, Stage, TokenDataArray, TokenId,
    TokenMask,
};

use crate::common::{BAN, applied, chain, listed, real_row, survivors};

pub(crate) fn one_of_each() -> Vec<Stage> {
    vec![
        Stage::logit_bias([(0, 1.0), (1, 2.0)]),
        Stage::penalties(Penalties::new().repeat(1.2).frequency(0.1).presence(0.1)),
        Stage::repetition_penalty(1.2),
        Stage::dry(Dry::new(0.8).allowed_length(1)),
        Stage::no_repeat_ngram(9),
        Stage::bad_words([[0, 5]], []),
        Stage::min_new_tokens(9, [5]),
        Stage::sequence_bias([([0, 1], 2.0)]),
        Stage::frequency_penalty(0.1),
        Stage::presence_penalty(0.1),
        Stage::min_length(9, [5]),
        Stage::suppress_tokens([5]),
        Stage::begin_suppress_tokens([5]),
        Stage::top_h(0.8),
        Stage::adaptive_p(0.3, 0.9),
        Stage::top_k(2),
        Stage::top_k_ties(2),
        Stage::top_p(0.9),
        Stage::min_p(0.1),
        Stage::typical(0.9),
        Stage::top_n_sigma(1.0),
        Stage::epsilon_cutoff(0.1),
        Stage::eta_cutoff(0.1),
        Stage::xtc(0.5, 0.1),
        Stage::temp(0.7),
        Stage::temp(0.0),
        Stage::temp_ext(1.0, 0.5, 1.0),
        Stage::mirostat(5.0, 0.1, 100),
        Stage::mirostat_v2(5.0, 0.1),
    ]
}

fn falling() -> [f32; 4] {
    [0.4f32, 0.3, 0.2, 0.1].map(f32::ln)
}

fn processed<const N: usize>(stage: Stage, history: History<'_>, mut row: [f32; N]) -> [f32; N] {
    Processors::new([stage]).unwrap().process(history, &mut row).unwrap();
    row
}

#[test]
fn a_row_with_nothing_to_pick_is_an_error() {
    let mut only_two = TokenMask::new(3);
    only_two.set(2, true);
    for stage in one_of_each() {
        let mut chain = chain([Stage::logit_bias([(2, BAN)]), stage]);
        for row in [Row::f32(&[]), Row::f32(&[BAN; 3]), Row::f32(&[1.0; 3]).masked(&only_two)] {
            assert!(matches!(chain.sample(row), Err(Error::NothingToPick)), "{chain:?}");
            assert!(matches!(chain.distribution(row, &mut Vec::new()), Err(Error::NothingToPick)), "{chain:?}");
        }
        assert!(matches!(chain.apply(&mut TokenDataArray::default()), Err(Error::NothingToPick)));
        assert!(matches!(Sampler::sample(&mut chain, Logits::new(&[])), Err(decode_core::Error::NothingToPick)));
    }
}

#[test]
fn no_stage_picks_nan_or_fails_on_infinity() {
    let half_nan: Vec<f32> = (0..1000).map(|id| if id % 2 == 1 { f32::NAN } else { (id % 7) as f32 }).collect();
    for stage in one_of_each() {
        let mut chain = chain([stage]);
        chain.start(&[1, 1, 1]);
        for row in [&[1.0, f32::NAN, 3.0][..], &half_nan] {
            assert!((0..20).all(|_| chain.sample(row).unwrap() % 2 == 0), "{chain:?}");
            assert!(listed(&mut chain, row).keys().chain(applied(&mut chain, row).keys()).all(|id| id % 2 == 0));
        }
        assert_eq!(listed(&mut chain, &[1.0, f32::INFINITY, 3.0]), [(1, 1.0)].into(), "{chain:?}");
        assert_eq!(chain.sample(&[1.0, f32::INFINITY, 3.0]).unwrap(), 1);
    }
    assert_eq!(listed(&mut chain([]), &[f32::INFINITY, 1.0, f32::INFINITY]), [(0, 0.5), (2, 0.5)].into());
}

#[test]
fn a_tiny_temperature_picks_the_best_token() {
    let row = [1.0, 3.0, 2.0, BAN];
    for t in [0.0, 1e-12, 1e-45, -1.0] {
        assert!((0..50).all(|seed| chain([Stage::temp(t)]).seed(seed).sample(&row).unwrap() == 1), "{t}");
        assert_eq!(applied(&mut chain([Stage::temp(t)]), &row), [(1, 1.0)].into());
        assert_eq!(survivors([Stage::temp(t)], &[-3.0, -1.0, -2.0]), [1]);
    }
    let shares = listed(&mut chain([Stage::temp(0.005)]), &[0.0, 0.005]);
    assert!((shares[&1] / shares[&0] - std::f32::consts::E).abs() < 1e-4);
}

#[test]
fn cuts_at_the_edges_of_their_ranges_keep_one_token_or_all() {
    assert_eq!(survivors([Stage::top_p(0.0)], &falling()), [0]);
    for stage in [Stage::top_k(0), Stage::top_k(99), Stage::top_p(1.0)] {
        assert_eq!(survivors([stage], &falling()), [0, 1, 2, 3]);
    }
    assert_eq!(survivors([Stage::top_k(2), Stage::top_p(0.5)], &falling()), [0]);
}

#[test]
fn a_tie_goes_to_the_lowest_id() {
    let row = [2.0, 5.0, 5.0, 1.0];
    assert_eq!(Chain::greedy([]).unwrap().sample(&row).unwrap(), 1);
    assert_eq!(survivors([Stage::top_k(1)], &row), [1]);
    assert!((0..50).all(|seed| chain([Stage::top_k(1)]).seed(seed).sample(&row).unwrap() == 1));
}

#[test]
fn a_temperature_after_a_cut_brings_no_token_back() {
    let mut stages = [Stage::temp(2.0), Stage::top_p(0.6)];
    Preset::LlamaCpp.sort(&mut stages);
    assert_eq!(survivors(stages.clone(), &[2.0, 1.0, 0.0]), [0]);
    Preset::Transformers.sort(&mut stages);
    assert_eq!(survivors(stages, &[2.0, 1.0, 0.0]), [0, 1]);
}

#[test]
fn a_cut_after_typical_does_not_trust_its_order() {
    let mut candidates = TokenDataArray::from_logits(&falling());
    candidates.sort();
    chain([Stage::typical(0.6)]).apply(&mut candidates).unwrap();
    assert_eq!(candidates.iter().map(|candidate| candidate.id()).collect::<Vec<_>>(), [1, 2, 0]);
    assert!(!candidates.is_sorted());
    assert_eq!(survivors([Stage::typical(0.6), Stage::top_k(1)], &falling()), [0]);
    assert_eq!(survivors([Stage::top_k(3), Stage::logit_bias([(2, 9.0)]), Stage::top_k(1)], &falling()), [2]);
}

#[test]
fn repeat_counts_a_token_once_and_frequency_each_time() {
    let (row, history) = ([2.0, -2.0, 1.0], History::new(&[0, 0, 0, 1], 0));
    let with = |penalties| processed(Stage::penalties(penalties), history, row);
    assert_eq!(with(Penalties::new().repeat(2.0)), [1.0, -4.0, 1.0]);
    assert_eq!(with(Penalties::new().frequency(0.5)), [0.5, -2.5, 1.0]);
    assert_eq!(with(Penalties::default()), row);

    for penalties in [Penalties::new().repeat(2.5), Penalties::new().frequency(0.5)] {
        let mut greedy = Chain::greedy([Stage::penalties(penalties)]).unwrap();
        assert_eq!(greedy.sample(&row).unwrap(), 0);
        history.tokens().iter().for_each(|&token| greedy.commit(token));
        assert_eq!(greedy.sample(&row).unwrap(), 2);
    }
}

#[test]
fn the_history_holds_committed_tokens_and_the_prompt_only_if_asked() {
    let mut counting = chain([Stage::penalties(Penalties::new().frequency(1.0))]);
    let token = counting.sample(&[BAN, BAN, BAN, BAN, 0.0]).unwrap();
    counting.commit(token);
    assert_eq!(listed(&mut counting, &[BAN, BAN, BAN, 0.0, 1.0]), [(3, 0.5), (4, 0.5)].into());

    for (count_prompt, pick) in [(true, 1), (false, 0)] {
        let penalties = Penalties::new().presence(1.0).count_prompt(count_prompt);
        let mut greedy = Chain::greedy([Stage::penalties(penalties)]).unwrap();
        greedy.start(&[0, 0]);
        assert_eq!(greedy.sample(&[1.0, 0.5]).unwrap(), pick);
    }
}

#[test]
fn dry_stays_finite_on_a_long_loop() {
    // Quadratic work would never get through the longer one. The benchmark has the times.
    for (length, multiplier) in [(10_000, 0.8), (10_000, 50.0), (500_000, 0.8)] {
        let tokens = vec![1; length];
        let row = processed(Stage::dry(Dry::new(multiplier)), History::new(&tokens, 0), [0.0; 3]);
        assert!(row[1].is_finite() && row[1] < -1e30 && row[0] == 0.0 && row[2] == 0.0, "{row:?}");
    }
}

#[test]
fn a_seed_gives_the_same_tokens_after_a_reset_or_a_clone() {
    fn step(chain: &mut Chain) -> TokenId {
        let token = chain.sample(real_row(2)).unwrap();
        chain.commit(token);
        token
    }
    let run = |chain: &mut Chain, count| (0..count).map(|_| step(chain)).collect::<Vec<_>>();
    for last in [Stage::temp(0.9), Stage::mirostat_v2(5.0, 0.1)] {
        let stages = [Stage::repetition_penalty(1.1), last];
        let mut seeded = chain(stages.clone());
        let alone = run(&mut seeded, 50);
        assert_ne!(run(&mut chain(stages.clone()).seed(43), 50), alone);

        seeded.reset();
        let mut unseeded = Chain::new(stages).unwrap();
        let beside: Vec<_> = (0..50).map(|_| (step(&mut unseeded), step(&mut seeded)).1).collect();
        assert_eq!(beside, alone);

        seeded.reset();
        assert_eq!(run(&mut seeded, 20), alone[..20]);
        assert_eq!(run(&mut seeded.clone(), 30), alone[20..]);
        assert_eq!(run(&mut seeded, 30), alone[20..]);
    }
}
