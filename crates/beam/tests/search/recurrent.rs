//! Searches and choices on a model that can go on only from a few nodes.

use decode_beam::{BeamOptions, Choices};
use decode_core::testing::{HashLogits, Recorder, RecurrentModel, finish_all};
use decode_core::{Decoder, FnModel, Limits, Model, Prompt, Rng, Scheduler, Stopper, Strategy, TokenId};

use crate::search;

const VOCAB: usize = 6;

fn model(limits: Limits) -> impl Model {
    FnModel::with_limits(limits, |tokens| Ok(HashLogits::new(1, VOCAB).row(tokens)))
}

fn choices(count: u32) -> Choices {
    let choices = (0..count).map(|index| [1 + index % 4, 1 + index / 4 % 4, 1 + index / 16]);
    Choices::new(choices, Stopper::new(9).end_tokens([0])).unwrap()
}

#[test]
fn requests_in_a_crowded_cache_get_what_they_get_alone() {
    for seed in 0..150 {
        let mut rng = Rng::new(seed);
        let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
        let limits = Limits::new(VOCAB).capacity(34 + below(20)).nodes_per_call(1 + below(20)).tips(4 + below(9));
        let mut scheduler = Scheduler::new(Decoder::new(RecurrentModel::new(model(limits), below(3).pow(3))));
        let mut expected = Vec::new();
        for _ in 0..5 {
            let (width, count) = (below(5), 1 + below(64) as u32);
            let strategy = || -> Box<dyn Strategy> {
                match width {
                    0 | 1 => Box::new(choices(count)),
                    _ => Box::new(search(BeamOptions::new(width).results(width), Stopper::new(7).end_tokens([0]))),
                }
            };
            let prompt: Vec<_> = (0..=below(10)).map(|_| TokenId::from(below(5) == 0)).collect();
            expected.push(Decoder::new(model(Limits::new(VOCAB))).generate(&prompt, strategy()).unwrap().sequences);
            scheduler.submit(Prompt::new(prompt), strategy()).unwrap();
        }
        let found: Vec<_> = finish_all(&mut scheduler).into_iter().map(|output| output.unwrap().sequences).collect();
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn beams_replay_nothing_and_choices_in_pieces_only_their_root() {
    let evaluated = |model: &mut dyn Model, strategy: Box<dyn Strategy>| {
        let mut decoder = Decoder::new(Recorder::new(model));
        decoder.generate(&[1; 30], strategy).unwrap();
        decoder.model().calls().iter().sum::<usize>()
    };
    let limits = Limits::new(VOCAB).rows_per_call(7);
    let beams = || Box::new(search(BeamOptions::new(4), Stopper::new(20)));
    assert_eq!(evaluated(&mut RecurrentModel::new(model(limits), 0), beams()), 30 + 19 * 4);
    // Each later child of the root may come back to it.
    assert!(evaluated(&mut RecurrentModel::new(model(limits), 8), Box::new(choices(64))) <= 30 + 4 + 16 + 64 + 3);
}
