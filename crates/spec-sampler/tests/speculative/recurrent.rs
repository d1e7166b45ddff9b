//! Speculation where the target, the draft model or both can go on only from a few nodes.

use decode_core::testing::{Recorder, RecurrentModel, finish_all};
use decode_core::{
    Decoder, Draft, DraftLimits, Drafter, FnModel, History, Limits, Model, Prompt, Rng, Scheduler, SideBySide,
    Strategy, TokenId,
};
use spec_sampler::{DraftModel, Speculative};

use crate::support::{VOCAB, fixed, greedy, knowing, logits, vocabulary};

fn recurrent(limits: Limits, bias: f32, anchors: usize) -> RecurrentModel<impl Model> {
    RecurrentModel::new(FnModel::with_limits(limits, move |tokens| Ok(logits().bias(3, bias).row(tokens))), anchors)
}

#[test]
fn drafts_change_no_token_in_a_crowded_cache() {
    let mut accepted = 0;
    for seed in 0..150 {
        let mut rng = Rng::new(seed);
        let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
        let mut limits = || Limits::new(VOCAB).capacity(40 + below(30)).nodes_per_call(2 + below(20));
        let (target, draft) = (limits(), limits());
        let drafts = DraftModel::new(recurrent(draft, 1.0, below(3)), &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
        let mut scheduler = Scheduler::new(Decoder::new(recurrent(target, 0.0, below(3)))).batch_size(1 + below(4));
        let mut expected = Vec::new();
        for _ in 0..5 {
            let (count, size) = (below(12), 1 + below(5));
            let prompt: Vec<_> = (0..=below(12)).map(|_| TokenId::from(below(5) == 0)).collect();
            let strategy: Box<dyn Strategy> = match below(4) {
                0 => Box::new(fixed(greedy(count), knowing(|at| at % 3 == 0), size)),
                1 => Box::new(fixed(greedy(count), drafts.drafter(), size)),
                2 => Box::new(Speculative::new(greedy(count), drafts.drafter())),
                _ => Box::new(SideBySide::new([(); 2].map(|()| fixed(greedy(count), drafts.drafter(), size)))),
            };
            expected.push(Decoder::new(logits().model()).generate(&prompt, greedy(count)).unwrap().sequences.remove(0));
            scheduler.submit(Prompt::new(prompt), strategy).unwrap();
        }
        for (outcome, expected) in finish_all(&mut scheduler).into_iter().zip(expected) {
            let output = outcome.unwrap();
            assert!(output.sequences.iter().all(|sequence| *sequence == expected), "seed {seed}");
            accepted += output.stats.drafts.unwrap().accepted();
        }
    }
    assert!(accepted > 1000, "{accepted}");
}

#[test]
fn a_rejected_guess_costs_a_recurrent_model_no_replay() {
    let mut target = Recorder::new(recurrent(Limits::new(VOCAB), 0.0, 0));
    let mut draft = Recorder::new(recurrent(Limits::new(VOCAB), 6.0, 0));
    let drafts = DraftModel::new(&mut draft, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    let output = Decoder::new(&mut target).generate(&[1; 20], fixed(greedy(40), drafts.drafter(), 3)).unwrap();
    drop(drafts);
    assert!(output.stats.model_calls > 12, "no guess was rejected");
    assert!(target.calls()[1..].iter().all(|&nodes| nodes <= 4), "{:?}", target.calls());
    assert!(draft.calls()[1..].iter().all(|&nodes| nodes <= 2), "{:?}", draft.calls());
}

#[test]
fn samples_share_their_prompt_in_a_recurrent_draft_model() {
    let mut model = Recorder::new(recurrent(Limits::new(VOCAB), 0.0, 4));
    let drafts = DraftModel::new(&mut model, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    for first in [4, 5, 6] {
        let tokens = [&[3; 10][..], &[first]].concat();
        drafts.drafter().draft(History::new(&tokens, 10), DraftLimits::new(1), &mut Draft::new(first)).unwrap();
    }
    drop(drafts);
    assert_eq!(model.calls(), [11, 1, 1]);
}
