//! Rows that stay on a device, against the same rows read whole.

use decode_beam::{BeamOptions, BeamSearch, Choices, ClosedSet};
use decode_core::testing::{HashLogits, OnDevice, Transfer, scripted_model};
use decode_core::{Decoder, History, Logprobs, Model, Processor, Rng, Stopper, Strategy, TokenId};

use crate::{Ban, PROMPT, search};

const VOCAB_SIZE: usize = 600;

/// Lowers every token but each `n`-th by a penalty.
struct Favour(usize, f32);

impl Processor for Favour {
    fn process(&mut self, _: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        for (_, value) in row.iter_mut().enumerate().filter(|(token, _)| token % self.0 != 0) {
            *value -= self.1;
        }
        Ok(())
    }

    fn only_lowers(&self) -> bool {
        true
    }
}

fn stopper() -> Stopper {
    Stopper::new(5).end_tokens([1, 2])
}

/// By its seed, a model with or without ties, and with no, some or nearly all logits NaN or infinite.
fn awkward_model(seed: u64) -> impl Model {
    let logits = HashLogits::new(seed, VOCAB_SIZE).bias(1, 1.0);
    let (levels, spoiled) = ([1e4, 8.0, 0.25][seed as usize % 3], [0.0, 0.2, 0.95, 0.0][seed as usize % 4]);
    scripted_model(VOCAB_SIZE, move |tokens| {
        let mut row = logits.row(tokens);
        let mut rng = Rng::new(row[0].to_bits().into());
        for (token, logit) in row.iter_mut().enumerate() {
            *logit = match rng.uniform() {
                chance if chance < spoiled => [f32::NAN, f32::NEG_INFINITY][token % 2],
                chance if chance > 0.999 && seed.is_multiple_of(5) => f32::INFINITY,
                _ => (*logit * levels).round() / levels,
            };
        }
        row
    })
}

/// Asserts that a strategy gives on a device what it gives on the host. Returns the transfers, and the number of calls.
fn compare<M: Model, S: Strategy>(model: impl Fn() -> M, strategy: impl Fn() -> S) -> (Vec<Transfer>, usize) {
    let device = OnDevice::new(model());
    let transfers = device.transfers();
    let from_lists = Decoder::new(device).generate(&PROMPT, strategy());
    let calls = from_lists.as_ref().map_or(0, |output| output.stats.model_calls);
    let outcomes = [from_lists, Decoder::new(model()).generate(&PROMPT, strategy())];
    let [from_lists, from_rows] =
        outcomes.map(|outcome| outcome.map(|output| output.sequences).map_err(|e| e.to_string()));
    assert_eq!(from_lists, from_rows);
    (transfers.take(), calls)
}

/// Searches that can work from lists.
fn searches() -> Vec<fn() -> BeamSearch> {
    fn four() -> BeamOptions {
        BeamOptions::new(4).results(4)
    }
    vec![
        || search(four(), stopper()),
        || search(four(), stopper()).logprobs(Logprobs::default().top(5)),
        || search(four().groups(2).diversity_penalty(1.5), stopper()),
        || search(four(), stopper()).processor(Favour(2, 3.0)),
        || search(four().require([7, 8]), stopper()),
        || {
            let set = ClosedSet::new((3..400).map(|token: TokenId| [token % 150 + 3, token, 9])).unwrap();
            search(four(), stopper()).constraint(set).logprobs(Logprobs::default().top(3))
        },
    ]
}

#[test]
fn lists_give_what_whole_rows_give_on_ties_nan_and_infinities() {
    let need_rows: [fn() -> BeamSearch; 5] = [
        || search(BeamOptions::new(3), stopper()).processor(Favour(97, 9.0)),
        || search(BeamOptions::new(3), stopper()).processor(Ban(4)),
        || search(BeamOptions::new(3).temperature(0.5), stopper()),
        || search(BeamOptions::new(3).sample(1), stopper()),
        || search(BeamOptions::new(130), Stopper::new(2)),
    ];
    for seed in 0..24 {
        for search in searches().into_iter().chain(need_rows) {
            compare(|| awkward_model(seed), search);
        }
    }
}

#[test]
fn a_step_of_four_beams_is_one_small_transfer() {
    for search in searches() {
        let (transfers, calls) = compare(|| HashLogits::new(3, VOCAB_SIZE).model(), search);
        assert_eq!(transfers.len(), calls, "{transfers:?}");
        assert!(transfers.iter().all(|transfer| !transfer.is_whole_row && transfer.bytes <= 2048 * transfer.rows));
    }
}

#[test]
fn a_loop_of_the_callers_makes_one_transfer_a_step() {
    let mut device = OnDevice::new(HashLogits::new(3, VOCAB_SIZE).model());
    let transfers = device.transfers();
    let mut search = search(BeamOptions::new(4).groups(2).diversity_penalty(1.0), Stopper::new(5));
    search.begin(&PROMPT, VOCAB_SIZE).unwrap();
    let mut nodes = vec![decode_core::Node::new(PROMPT[0], None)];
    while !search.is_finished() {
        let beams = search.step(device.extend(&nodes).unwrap()).unwrap();
        nodes = beams.iter().map(|beam| decode_core::Node::new(beam.token, Some(nodes[beam.parent].id()))).collect();
        assert_eq!(transfers.take().len(), 1);
    }
}

#[test]
fn choices_are_scored_from_one_transfer_a_call() {
    let choices = || {
        let choices = Choices::new([vec![5, 6, 7], vec![5, 6], vec![599, 3], vec![]], stopper());
        choices.unwrap().logprobs(Logprobs::default().top(2))
    };
    for seed in 0..12 {
        let (transfers, calls) = compare(|| awkward_model(seed), choices);
        assert_eq!(transfers.len(), calls);
        assert!(transfers.iter().all(|transfer| !transfer.is_whole_row));
    }
}
