//! Prefix reuse on a model that can go on only from a few nodes.

use decode_core::testing::{Nonconformance, Recorder, RecurrentModel, check_model, finish_all};
use decode_core::{Decoder, Limits, Model, Node, NodeId, Plain, Prompt, Result, Rows, Scheduler, TokenId};

use crate::support::{Hashed, VOCAB, answer, greedy_tokens, model, plain};

type Recurrent = Scheduler<RecurrentModel<Recorder<Hashed>>, Plain>;

fn scheduler(limits: Limits) -> Recurrent {
    Scheduler::new(Decoder::new(RecurrentModel::new(Recorder::new(model(limits)), 8)))
}

fn evaluated(scheduler: &Recurrent) -> usize {
    scheduler.model().model().calls().iter().sum()
}

/// The cached tokens of an answer of 3 tokens, once it is checked that they are exactly those that were not evaluated.
fn cached(scheduler: &mut Recurrent, tokens: &[TokenId], anchors: &[usize]) -> usize {
    let before = evaluated(scheduler);
    let output = answer(scheduler, Prompt::new(tokens).anchors(anchors.iter().copied()), 3);
    assert_eq!(output.sequences[0].tokens, greedy_tokens(tokens, 3));
    assert_eq!(evaluated(scheduler) - before, tokens.len() - output.stats.cached_tokens + 2);
    output.stats.cached_tokens
}

fn after_system(own: &[TokenId]) -> Vec<TokenId> {
    [&[1; 20], own].concat()
}

#[test]
fn a_repeated_prompt_and_a_next_turn_evaluate_only_what_is_new() {
    let (mut scheduler, first) = (scheduler(Limits::new(VOCAB)), after_system(&[2, 3]));
    let next = [&first[..], &greedy_tokens(&first, 3), &[4, 4]].concat();
    assert_eq!([&first, &first, &next].map(|tokens| cached(&mut scheduler, tokens, &[])), [0, 21, 24]);
}

#[test]
fn a_prompts_anchors_serve_other_chats_and_a_rewritten_answer() {
    let mut scheduler = scheduler(Limits::new(VOCAB));
    assert_eq!(cached(&mut scheduler, &after_system(&[2, 2, 2, 6, 6]), &[23, 20, 0, 99]), 0);
    assert_eq!(cached(&mut scheduler, &after_system(&[3, 3, 3, 6, 6]), &[20, 23]), 20);
    assert_eq!(cached(&mut scheduler, &after_system(&[2, 2, 2, 6, 5, 5, 6, 6]), &[20, 26]), 23);
}

#[test]
fn the_place_where_two_prompts_part_serves_a_third() {
    let mut scheduler = scheduler(Limits::new(VOCAB).nodes_per_call(6));
    assert_eq!([2, 3, 4].map(|own| cached(&mut scheduler, &after_system(&[own; 4]), &[])), [0, 0, 20]);
}

#[test]
fn prompts_that_arrive_together_share_their_beginning_wherever_the_chunks_end() {
    for nodes_per_call in [1, 3, 7, 20, 21, 99] {
        let mut scheduler = scheduler(Limits::new(VOCAB).nodes_per_call(nodes_per_call));
        for own in [2, 3, 4] {
            scheduler.submit(Prompt::new(after_system(&[own; 9])), plain(3)).unwrap();
        }
        let found: Vec<_> =
            finish_all(&mut scheduler).into_iter().map(|output| output.unwrap().stats.cached_tokens).collect();
        assert_eq!((found, evaluated(&scheduler)), (vec![0, 20, 20], 20 + 3 * (9 + 2)), "{nodes_per_call}");
    }
}

#[test]
fn a_long_answer_holds_one_state_beside_its_anchor() {
    let mut scheduler = scheduler(Limits::new(VOCAB).nodes_per_call(4));
    scheduler.submit(Prompt::new(after_system(&[])), plain(50)).unwrap();
    while !scheduler.is_empty() {
        scheduler.step();
        assert!(scheduler.model().states() <= 2);
    }
}

#[test]
fn a_cancelled_prompt_is_taken_up_where_it_stopped() {
    let (mut scheduler, tokens) = (scheduler(Limits::new(VOCAB).nodes_per_call(6)), after_system(&[]));
    let id = scheduler.submit(Prompt::new(&tokens[..]), plain(3)).unwrap();
    scheduler.step();
    scheduler.step();
    scheduler.cancel(id).unwrap();
    assert_eq!(cached(&mut scheduler, &tokens, &[]), 12);
}

/// A recurrent model with one fault.
struct Faulty(RecurrentModel<Hashed>, Fault);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    IgnoresAnchors,
    LosesTips,
    ClaimsEveryNode,
    HidesItsPoints,
}

impl Model for Faulty {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        let honoured = |node: &Node| node.with_anchor(node.is_anchor() && self.1 != Fault::IgnoresAnchors);
        self.0.extend(&nodes.iter().map(honoured).collect::<Vec<_>>())
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.0.retain(tips)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        match self.1 {
            Fault::IgnoresAnchors => self.0.resume_point(node),
            Fault::LosesTips => self.0.resume_point(node).filter(|_| self.0.states() > 2),
            Fault::ClaimsEveryNode => Some(node),
            Fault::HidesItsPoints => self.0.resume_point(node).filter(|&point| point == node),
        }
    }
}

#[test]
fn the_check_passes_a_model_that_keeps_only_the_promise_and_no_lesser_one() {
    let tight = Limits::new(VOCAB).context(6).capacity(12).tips(3).nodes_per_call(4).rows_per_call(2);
    for (limits, anchors) in [(Limits::new(VOCAB), 0), (Limits::new(VOCAB), 9), (tight, 1)] {
        check_model(&mut RecurrentModel::new(model(limits), anchors), 0.0).unwrap();
    }
    for fault in [Fault::IgnoresAnchors, Fault::LosesTips, Fault::ClaimsEveryNode, Fault::HidesItsPoints] {
        let outcome = check_model(&mut Faulty(RecurrentModel::new(model(Limits::new(VOCAB)), 9), fault), 0.0);
        let is_caught = matches!(outcome, Err(Nonconformance::ResumePoint { .. } | Nonconformance::Failed(_)));
        assert!(is_caught, "{fault:?}: {outcome:?}");
    }
}
