//! Rate lists and the simulator.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spec_sampler::{AcceptRates, Costs, Error, Simulator};

fn rates(text: &str, nextn: usize) -> AcceptRates {
    AcceptRates::parse(Some(text), nextn).unwrap()
}

#[test]
fn lists_are_trimmed_padded_and_cut() {
    assert_eq!(AcceptRates::parse(None, 5).unwrap().to_string(), "0.85,0.3,0,0,0");
    assert_eq!(rates("  ", 1).to_string(), "0.85");
    assert_eq!(rates(" 1 , 0.25,-0", 4).to_string(), "1,0.25,0,0");
    assert_eq!(AcceptRates::undiscounted(3).unwrap().to_string(), "0,0,0");
}

#[test]
fn a_bad_rate_is_named_with_its_position_even_if_it_would_be_cut_off() {
    for bad in ["1.5", "-0.1", "nan", "inf", "", "half"] {
        assert_eq!(
            AcceptRates::parse(Some(&format!("0.5,0.5,{bad}")), 1),
            Err(Error::Rate { position: 3, text: bad.into() })
        );
    }
    for nextn in [0, 65, usize::MAX] {
        assert_eq!(AcceptRates::parse(None, nextn), Err(Error::Nextn { nextn }));
    }
    assert!(Costs::new(-1.0, 0.0).is_err() && Costs::new(0.0, f64::NAN).is_err());
}

#[test]
fn a_step_stops_at_the_first_rejection_and_at_what_remains() {
    let mut simulator = Simulator::new(rates("1,1,0,1", 4), 0);
    assert_eq!([99, 3, 2, 1, 0].map(|remaining| simulator.step(remaining)), [3, 3, 2, 1, 0]);
}

#[test]
fn seeds_fix_the_stream() {
    let stream = |seed| {
        let mut simulator = Simulator::new(rates("0.5,0.5", 2), seed);
        [9; 64].map(|remaining| simulator.step(remaining))
    };
    assert_eq!(stream(7), stream(7));
    assert_ne!(stream(7), stream(8));
}

#[test]
fn the_best_length_weighs_tokens_against_cost() {
    let (rates, costs) = (rates("0.5,0.5,0.5", 3), Costs::new(0.0625, 0.0625).unwrap());
    assert_eq!(rates.speedups(costs), [1.5 / 1.125, 1.75 / 1.25, 1.875 / 1.375]);
    assert_eq!((rates.best_nextn(costs), rates.best_nextn(Costs::new(1.0, 0.0).unwrap())), (2, 0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_refused_or_survives_a_round_trip(text in "( ?[01]?\\.?[0-9]{0,3}(e-?[0-9]{1,3}|\\PC)?,?){0,4}", nextn in 1..9usize) {
        if let Ok(parsed) = AcceptRates::parse(Some(&text), nextn) {
            prop_assert!((1.0..=1.0 + nextn as f64).contains(&parsed.expected_tokens_per_step()));
            prop_assert_eq!(rates(&parsed.to_string(), nextn), parsed);
        }
    }
}
