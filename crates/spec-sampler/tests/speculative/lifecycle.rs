//! What a strategy tells its drafter and its sizer, and how it ends.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use decode_core::{
    Decoder, Draft, DraftLimits, Drafter, FinishReason, Greedy, History, Limits, Model, Node, Result, Start, Step,
    Strategy, TokenId, Verified,
};
use spec_sampler::{Both, DraftModel, DraftSizer, ModelDrafter, RejectionSampling, Speculative};

use crate::support::{Chain, VOCAB, fixed, greedy, knowing, logits, run, vocabulary};

#[derive(Debug, PartialEq)]
enum Told {
    /// The accepted tokens of a draft.
    Accepted(Vec<TokenId>),
    Finished(Vec<TokenId>),
}

/// Checks that each row it is shown belongs to its node, and passes on what it is told.
struct Witness<D> {
    drafter: D,
    history: Vec<TokenId>,
    told: Sender<Told>,
}

fn witness(told: &Sender<Told>) -> Witness<impl Drafter + use<>> {
    Witness { drafter: knowing(|at| at % 3 == 0), history: Vec::new(), told: told.clone() }
}

impl<D: Drafter> Drafter for Witness<D> {
    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.history = history.tokens().to_vec();
        self.drafter.draft(history, limits, draft)
    }

    fn observe(&mut self, verified: Verified<'_>) -> Result<()> {
        let tokens = verified.tree.tokens();
        assert_eq!(verified.rows.count(), tokens.len());
        for node in 0..tokens.len() {
            // The drafts are chains.
            assert_eq!(verified.rows.row(node)?, logits().row(&[&self.history, &tokens[1..=node]].concat()));
        }
        self.told.send(Told::Accepted(verified.accepted.iter().map(|&node| tokens[node]).collect())).unwrap();
        Ok(())
    }

    fn finish(&mut self, history: History<'_>) -> Result<()> {
        self.told.send(Told::Finished(history.tokens().to_vec())).unwrap();
        Ok(())
    }
}

/// Starts `strategy` after the prompt `[1]`.
fn start(strategy: &mut impl Strategy) {
    strategy.start(Start::new(&[1], Node::new(1, None), Limits::new(VOCAB))).unwrap();
}

/// Advances `strategy` by a step that `describe` fills in, with rows that all favour token 0.
fn advance(strategy: &mut impl Strategy, describe: impl FnOnce(&mut Step<'_>)) {
    let mut rows = vec![[0.0; VOCAB]; strategy.nodes().len()];
    let mut step = Step::new(&mut rows);
    describe(&mut step);
    strategy.advance(step).unwrap();
}

#[test]
fn a_drafter_is_shown_the_rows_and_the_fate_of_each_draft() {
    let (sender, told) = mpsc::channel();
    let text = [&[1], &run(logits().model(), greedy(9)).sequences[0].tokens[..]].concat();
    // The guesses for places 3, 6 and 9 are wrong, and place 1 comes with the prompt.
    let expected = || {
        let [first, second, third] = [&text[2..3], &text[4..6], &text[7..9]].map(|run| Told::Accepted(run.to_vec()));
        [first, second, third, Told::Finished(text.clone())]
    };
    run(logits().model(), fixed(greedy(9), witness(&sender), 4));
    assert_eq!(Vec::from_iter(told.try_iter()), expected());

    let (other_sender, other_told) = mpsc::channel();
    run(logits().model(), fixed(greedy(9), Both::new(witness(&sender), witness(&other_sender)), 2));
    assert_eq!(Vec::from_iter(told.try_iter()), expected());
    assert_eq!(Vec::from_iter(other_told.try_iter()), expected());
}

#[test]
fn a_cancelled_request_gives_its_text_to_the_drafter_once() {
    let (sender, told) = mpsc::channel();
    let mut strategy = fixed(greedy(9), witness(&sender), 4);
    start(&mut strategy);
    advance(&mut strategy, |_| {});
    strategy.cancel();
    assert!(strategy.nodes().is_empty());
    assert_eq!(Vec::from_iter(told.try_iter()), [Told::Finished(vec![1, 0])]);
    let sequence = strategy.finish().unwrap().sequences.remove(0);
    assert_eq!((sequence.tokens, sequence.finish_reason), (vec![0], Some(FinishReason::Cancelled)));
    assert_eq!(told.try_iter().count(), 0);
}

#[test]
fn rejection_sampling_can_be_cancelled_before_its_first_token() {
    let drafts = DraftModel::new(logits().model(), &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    let mut strategy = RejectionSampling::new(greedy(9), drafts.drafter(), Greedy, 0);
    start(&mut strategy);
    strategy.cancel();
    assert!(strategy.nodes().is_empty());
    assert_eq!(strategy.finish().unwrap().sequences[0].finish_reason, Some(FinishReason::Cancelled));
}

#[test]
fn one_slow_call_misleads_no_sizer_however_many_requests_share_it() {
    let sizer = DraftSizer::adaptive();
    let mut requests = [0, 1].map(|_| Speculative::new(greedy(999), Chain(|_: &[TokenId]| None)).sizer(sizer.clone()));
    requests.iter_mut().for_each(start);
    let mut calls = 0;
    let mut token_worth_after = |millis, prompt_nodes| {
        calls += 1;
        for request in &mut requests {
            advance(request, |step| {
                (step.call, step.requests, step.model_time) = (calls, 2, Duration::from_millis(millis));
                (step.model_nodes, step.prompt_nodes) = (2 + prompt_nodes, prompt_nodes);
            });
        }
        sizer.limits(2).token_worth.unwrap().as_secs_f64()
    };
    let usual = (0..200).map(|_| token_worth_after(1000, 0)).last().unwrap();
    assert!(token_worth_after(100_000, 0) < 1.01 * usual, "a shared outlier confirmed itself");
    token_worth_after(1000, 0);
    for _ in 0..20 {
        assert!(token_worth_after(100_000, 1) < 1.01 * usual, "a call with a prompt was counted");
    }
    token_worth_after(100_000, 0);
    assert!(token_worth_after(100_000, 0) > 1.03 * usual, "two slow calls in a row are believed");
}

#[test]
fn strategies_move_to_other_threads_with_their_model() {
    fn run_elsewhere(strategy: impl Strategy + Send) -> usize {
        let generate = || Decoder::new(logits().model()).generate(&[1], strategy).unwrap().sequences[0].tokens.len();
        std::thread::scope(|threads| threads.spawn(generate).join().unwrap())
    }
    let model: Box<dyn Model + Send> = Box::new(logits().model());
    let drafts = DraftModel::new(model, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    let both: Both<ModelDrafter<_>, _> = Both::new(drafts.drafter(), drafts.drafter());
    assert_eq!(run_elsewhere(Speculative::new(greedy(9), both)), 9);
    assert_eq!(run_elsewhere(RejectionSampling::new(greedy(9), drafts.drafter(), Greedy, 0)), 9);
}
