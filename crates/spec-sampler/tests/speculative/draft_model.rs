use std::time::Duration;

use decode_core::testing::{HashLogits, Recorder, finish_all};
use decode_core::{
    Decoder, Draft, DraftLimits, Drafter, FnModel, History, Limits, Model, Node, NodeId, Prompt, Result, Rows,
    Scheduler, Scope, TokenId, TokenTable,
};
use spec_sampler::{Both, DraftModel, Error, Speculative};

use crate::support::{Chain, VOCAB, fixed, greedy, knowing, logits, run, vocabulary};

#[test]
fn models_may_differ_in_padding_but_not_in_what_an_id_means() {
    // The two agree on the ids that both have, and the wider one now and then picks a padding id.
    for (target, draft) in [(1000, 1024), (1024, 1000)] {
        let model = |width| HashLogits::new(1, width).model();
        let drafts = DraftModel::new(model(draft), &vocabulary(1000), &vocabulary(1000)).unwrap();
        let output = run(model(target), fixed(greedy(150), drafts.drafter(), 4));
        assert_eq!(output.sequences, run(model(target), greedy(150)).sequences);
        assert_eq!(output.sequences[0].tokens.iter().any(|&token| token >= 1000), target == 1024);
        assert!(output.stats.drafts.unwrap().accepted() > 0);
    }
    let other: TokenTable = (0..VOCAB).map(|id| format!("<{}>", id % 7)).collect();
    let error = DraftModel::new(logits().model(), &other, &vocabulary(VOCAB)).unwrap_err();
    assert_eq!(error, Error::VocabularyMismatch { token: 7, draft: "<0>".into(), target: "<7>".into() });
}

#[test]
fn the_draft_model_evaluates_each_token_once_when_it_is_right() {
    let mut model = Recorder::new(logits().model());
    let drafts = DraftModel::new(&mut model, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    assert_eq!(run(logits().model(), fixed(greedy(41), drafts.drafter(), 4)).stats.model_calls, 9);
    drop(drafts);
    assert_eq!(model.calls().iter().sum::<usize>(), 40);
}

#[test]
fn a_cached_prefix_is_shared_only_within_a_scope() {
    let mut model = Recorder::new(logits().model());
    let drafts = DraftModel::new(&mut model, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    for scope in [1, 1, 2, 0] {
        let mut drafter = drafts.scope(Scope::new(scope)).drafter();
        drafter.draft(History::new(&[3; 10], 10), DraftLimits::new(1), &mut Draft::new(3)).unwrap();
    }
    drop(drafts);
    assert_eq!(model.calls(), [10, 1, 10, 10]);
}

#[test]
fn requests_share_a_draft_model_within_any_limits() {
    let all = Limits::new(VOCAB);
    for limits in [all, all.context(9), all.capacity(14), all.tips(1), all.nodes_per_call(1), all.rows_per_call(2)] {
        let near = FnModel::with_limits(limits, |tokens| Ok(logits().bias(3, 1.0).row(tokens)));
        let drafts = DraftModel::new(near, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
        let mut scheduler = Scheduler::new(Decoder::new(logits().model()));
        scheduler.submit(Prompt::new([1]), fixed(greedy(30), drafts.drafter(), 3)).unwrap();
        scheduler.submit(Prompt::new([1]), Speculative::new(greedy(30), drafts.drafter())).unwrap();
        for output in finish_all(&mut scheduler) {
            assert_eq!(output.unwrap().sequences, run(logits().model(), greedy(30)).sequences, "{limits:?}");
        }
    }
}

#[test]
fn the_tree_grows_only_while_a_token_is_worth_the_time() {
    let drafts = DraftModel::new(logits().model(), &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    let mut drafter = drafts.drafter();
    let mut draft_for = |worth| {
        let (mut draft, limits) = (Draft::new(1), DraftLimits::new(20).min_score(0.01).token_worth(worth));
        drafter.draft(History::new(&[1], 1), limits, &mut draft).unwrap();
        draft
    };
    let tree = draft_for(Duration::from_secs(3600));
    assert!(tree.guesses() == 20 && tree.tree().leaf_paths().len() > 3, "{}", tree.tree());
    assert_eq!(draft_for(Duration::ZERO).guesses(), 0);
}

#[test]
fn two_drafters_cover_for_each_other() {
    let first_token_only = |wrong: fn(usize) -> bool| {
        struct One<D>(D);
        impl<D: Drafter> Drafter for One<D> {
            fn draft(&mut self, history: History<'_>, _: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
                self.0.draft(history, DraftLimits::new(1), draft)
            }
        }
        One(knowing(wrong))
    };
    let both = Both::new(first_token_only(|at| at % 4 == 0), first_token_only(|at| at % 4 != 0));
    assert_eq!(run(logits().model(), fixed(greedy(41), both, 2)).stats.model_calls, 21);

    let never_asked = Chain(|_: &[TokenId]| unreachable!("the first drafter is confident"));
    assert_eq!(
        run(logits().model(), fixed(greedy(41), Both::new(knowing(|_| false), never_asked), 4)).stats.model_calls,
        9
    );
}

#[test]
fn a_slow_draft_model_catches_up_with_a_long_prompt_over_several_steps() {
    /// Any call takes it longer than a draft may.
    struct Slow<M>(M);
    impl<M: Model> Model for Slow<M> {
        fn limits(&self) -> Limits {
            self.0.limits()
        }
        fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
            std::thread::sleep(Duration::from_millis(60));
            self.0.extend(nodes)
        }
        fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
            self.0.retain(tips)
        }
    }
    let mut model = Recorder::new(Slow(logits().model()));
    let mut drafter = DraftModel::new(&mut model, &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap().drafter();
    let limits = DraftLimits::new(1).token_worth(Duration::from_secs(3600));
    let guesses = [(); 3].map(|()| {
        let mut draft = Draft::new(1);
        drafter.draft(History::new(&[1; 40], 40), limits, &mut draft).unwrap();
        draft.guesses()
    });
    drop(drafter);
    assert_eq!((guesses, model.calls()), ([0, 0, 1], &[16, 16, 8][..]));
}
