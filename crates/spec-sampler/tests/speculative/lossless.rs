use std::cell::Cell;
use std::sync::Arc;

use decode_core::testing::{Recorder, finish_all, scripted_model};
use decode_core::{
    Constraint, ConstraintStatus, Decoder, Error, FinishReason, FnModel, Greedy, Limits, Linear, LinearModel, Logprobs,
    Plain, Prompt, Result, Rng, Rollback, Scheduler, Span, Stopper, TokenId, TokenMask, TokenTree,
};
use spec_sampler::{Both, DraftModel, DraftSizer, Target, Verifier};

use crate::support::{Chain, TopK, VOCAB, fixed, greedy, knowing, logits, run, vocabulary};

/// After the prompt `[1]`, prefers these tokens in turn.
fn reciting(tokens: &'static [TokenId]) -> FnModel<impl FnMut(&[TokenId]) -> Result<Vec<f32>>> {
    scripted_model(VOCAB, |path| {
        (0..VOCAB as TokenId).map(|id| f32::from(tokens.get(path.len() - 1) == Some(&id))).collect()
    })
}

fn guessing(tokens: &'static [TokenId]) -> Chain<impl FnMut(&[TokenId]) -> Option<TokenId>> {
    Chain(|path: &[TokenId]| tokens.get(path.len() - 1).copied())
}

#[test]
fn greedy_tokens_are_the_same_with_any_drafter() {
    let plain = run(logits().model(), greedy(40)).sequences;
    for size in 1..=8 {
        let perfect = run(logits().model(), fixed(greedy(40), knowing(|_| false), size));
        assert_eq!((&perfect.sequences, perfect.stats.model_calls), (&plain, 1 + 39usize.div_ceil(size + 1)));
        let wrong = run(logits().model(), fixed(greedy(40), knowing(|_| true), size));
        assert_eq!((&wrong.sequences, wrong.stats.model_calls), (&plain, 40));
        assert_eq!(run(logits().model(), fixed(greedy(40), knowing(|at| at % 2 == 0), size)).sequences, plain);
        assert_eq!(run(logits().model(), fixed(greedy(40), guessing(&[]), size)).sequences, plain);
    }
}

#[test]
fn a_drafted_end_token_ends_the_answer_only_if_the_model_picks_it() {
    let plain = || Plain::new(Greedy, Stopper::new(6).end_tokens([2]));
    let ended = run(reciting(&[4, 5, 2, 6, 7, 8]), fixed(plain(), guessing(&[4, 5, 2, 6, 7]), 8));
    assert_eq!((&ended.sequences[0].tokens[..], ended.stats.model_calls), (&[4, 5, 2][..], 2));
    let went_on = run(reciting(&[4, 5, 3, 6, 7, 8]), fixed(plain(), guessing(&[4, 5, 2, 6, 7]), 8));
    assert_eq!(went_on.sequences[0].tokens, [4, 5, 3, 6, 7, 8]);

    let mut plain = plain();
    plain.begin(&[1], 3).unwrap();
    let mut rows = [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [1.0, 0.0, 0.0]];
    assert_eq!(Verifier::new().chain(&[1, 2, 0], &mut rows, Target::plain(&mut plain)).unwrap().tokens(), [1, 2]);
}

#[test]
fn a_stop_string_inside_a_draft_drops_the_guesses_after_it() {
    const SCRIPT: &[TokenId] = &[3, 4, 5, 6, 7, 8, 9, 10, 11, 3, 4, 6, 7, 8];
    let plain =
        || Plain::new(Greedy, Stopper::new(14).text(Arc::new(vocabulary(VOCAB))).stop_strings(["4><5"]).unwrap());
    let (mut slow, mut fast) = (Decoder::new(reciting(SCRIPT)), Decoder::new(reciting(SCRIPT)));
    let output = fast.generate(&[1], fixed(plain(), guessing(SCRIPT), 12)).unwrap();
    assert_eq!(output.sequences, slow.generate(&[1], plain()).unwrap().sequences);
    assert_eq!((output.sequences[0].text.as_str(), output.stats.drafts.unwrap().drafted()), ("<3><", 12));
    assert_eq!(fast.model().table().len(), slow.model().table().len());
}

#[test]
fn drafts_keep_within_the_token_budget_and_the_models_limits() {
    assert_eq!(run(logits().model(), fixed(greedy(3), knowing(|_| false), 8)).sequences[0].tokens.len(), 3);
    let all = Limits::new(VOCAB);
    for limits in
        [all.context(3), all.context(6), all.capacity(6), all.nodes_per_call(2), all.rows_per_call(3), all.tips(1)]
    {
        let model = || FnModel::with_limits(limits, |tokens| Ok(logits().row(tokens)));
        assert_eq!(
            run(model(), fixed(greedy(20), knowing(|_| false), 8)).sequences,
            run(model(), greedy(20)).sequences
        );
    }
}

/// Admits only what is left of one sequence, and may say so in advance.
#[derive(Clone)]
struct Only {
    left: &'static [TokenId],
    tells: bool,
    masks_when_met: usize,
}

impl Constraint for Only {
    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
        self.masks_when_met += usize::from(self.left.is_empty());
        assert!(self.masks_when_met <= 1, "asked for a mask after the end token");
        self.left.iter().take(1).for_each(|&token| mask.set(token, true));
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        out.extend(self.left.iter().filter(|_| self.tells));
        Ok(())
    }

    fn advance(&mut self, token: TokenId) -> Result<()> {
        assert_eq!(self.left.split_off_first(), Some(&token));
        Ok(())
    }

    fn status(&mut self) -> Result<ConstraintStatus> {
        Ok(if self.left.is_empty() { ConstraintStatus::Met } else { ConstraintStatus::Unmet })
    }

    fn fork(&mut self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

#[test]
fn a_constraint_advances_with_each_accepted_guess() {
    for (guesses, tells, calls) in [(&[4, 1, 9, 2][..], false, 3), (&[4, 1, 2, 0, 3], false, 2), (&[], true, 2)] {
        let only = Only { left: &[4, 1, 2], tells, masks_when_met: 0 };
        let plain = Plain::new(Greedy, Stopper::new(9).end_tokens([0])).constraint(only);
        let output = run(logits().model(), fixed(plain, guessing(guesses), 8));
        let sequence = &output.sequences[0];
        assert_eq!((&sequence.tokens[..], sequence.finish_reason), (&[4, 1, 2, 0][..], Some(FinishReason::EndToken)));
        assert_eq!(output.stats.model_calls, calls);
    }
}

/// Forces two tokens after every two free ones.
#[derive(Clone)]
struct Form(usize);

impl Form {
    fn due(&self) -> &'static [TokenId] {
        [&[][..], &[], &[7, 8], &[8]][self.0 % 4]
    }
}

impl Constraint for Form {
    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
        (0..VOCAB as TokenId).for_each(|token| mask.set(token, self.due().first().is_none_or(|&due| due == token)));
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        out.extend(self.due());
        Ok(())
    }

    fn advance(&mut self, _token: TokenId) -> Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn status(&mut self) -> Result<ConstraintStatus> {
        Ok(ConstraintStatus::Met)
    }

    fn fork(&mut self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

#[test]
fn a_draft_goes_on_below_forced_tokens() {
    // It starts on the second free token, so each draft begins at the two forced ones.
    let plain = || greedy(41).constraint(Form(1));
    let expected = run(logits().model(), plain()).sequences;
    let twin = DraftModel::new(logits().model(), &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
    let outputs = [
        run(logits().model(), fixed(plain(), twin.drafter(), 3)),
        run(logits().model(), fixed(plain(), Both::new(guessing(&[]), twin.drafter()), 3)),
    ];
    for output in outputs {
        assert_eq!((&output.sequences, output.stats.model_calls), (&expected, 11));
    }
    let trunk_alone = run(logits().model(), fixed(plain(), guessing(&[]), 3));
    assert_eq!((&trunk_alone.sequences, trunk_alone.stats.model_calls), (&expected, 21));
}

#[test]
fn requests_with_drafts_of_different_sizes_share_a_batch_in_any_order() {
    let requests = [(0, 30), (2, 4), (5, 25)];
    for turn in 0..3 {
        let mut scheduler = Scheduler::new(Decoder::new(logits().model()));
        let order: Vec<_> = requests.iter().cycle().skip(turn).take(3).collect();
        for &&(size, count) in &order {
            scheduler
                .submit(Prompt::new([size as TokenId]), fixed(greedy(count), knowing(|at| at % 4 == 0), size))
                .unwrap();
        }
        for (output, &(size, count)) in finish_all(&mut scheduler).into_iter().zip(order) {
            let alone = Decoder::new(logits().model()).generate(&[size as TokenId], greedy(count)).unwrap();
            assert_eq!(output.unwrap().sequences, alone.sequences);
        }
    }
}

#[test]
fn no_row_is_evaluated_twice_on_a_model_that_cannot_roll_back_or_whose_ties_flip() {
    for limits in [Limits::new(VOCAB).rollback(Rollback::Replay), Limits::new(VOCAB).span(Span::LastRow)] {
        let mut model = Recorder::new(FnModel::with_limits(limits, |tokens| Ok(logits().row(tokens))));
        let output = run(&mut model, fixed(greedy(9), knowing(|at| at == 4), 4));
        assert_eq!(output.sequences, run(logits().model(), greedy(9)).sequences);
        assert_eq!(model.calls(), [1; 9]);
    }
    // The near tie flips with every row, so a row that was evaluated again would give the other token. A draft has
    // four rows: its root's picks the guess, and the next picks 0.
    let mut flip = 1e-6;
    let wobbling = scripted_model(2, |_| {
        flip = -flip;
        vec![0.0, flip]
    });
    let output = run(wobbling, fixed(greedy(29), Chain(|_: &[TokenId]| Some(1)), 3));
    assert_eq!(output.sequences[0].tokens, Vec::from_iter((0..29).map(|place| place % 2)));
    assert_eq!(output.stats.model_calls, 15);
}

/// Has only the required methods, and counts the tokens that it evaluates.
struct Bare<'a> {
    cache: Vec<TokenId>,
    evaluated: &'a Cell<usize>,
}

impl LinearModel for Bare<'_> {
    fn limits(&self) -> Limits {
        Limits::new(VOCAB).span(Span::Chain)
    }

    fn forward(&mut self, tokens: &[TokenId], _position: usize) -> Result<Vec<f32>> {
        self.evaluated.set(self.evaluated.get() + tokens.len());
        let mut rows = Vec::new();
        for &token in tokens {
            self.cache.push(token);
            rows.extend(logits().row(&self.cache));
        }
        Ok(rows)
    }

    fn clear(&mut self) -> Result<()> {
        self.cache.clear();
        Ok(())
    }
}

#[test]
fn a_model_that_can_only_replay_is_not_made_to() {
    let evaluated = Cell::new(0);
    let model = Linear::new(Bare { cache: Vec::new(), evaluated: &evaluated });
    let output = run(model, fixed(greedy(60), knowing(|at| at % 3 == 0), 4));
    assert_eq!(output.sequences, run(logits().model(), greedy(60)).sequences);
    assert!(evaluated.get() < 2 * 60, "{} tokens were evaluated", evaluated.get());
}

#[test]
fn recorded_log_probabilities_are_those_of_plain_decoding() {
    for processed in [false, true] {
        let logprobs = Logprobs::default().top(3).processed(processed);
        let plain = || Plain::new(TopK(2, Rng::new(1)), Stopper::new(40)).logprobs(logprobs);
        let output = run(logits().model(), fixed(plain(), knowing(|_| false), 4));
        assert_eq!(output.sequences, run(logits().model(), plain()).sequences);
        assert_eq!(output.sequences[0].top_logprobs[39].len(), if processed { 2 } else { 3 });
        assert!(output.stats.model_calls < 30);
    }
}

#[test]
fn guesses_outside_the_vocabulary_are_never_evaluated() {
    let output = run(logits().model(), fixed(greedy(5), Chain(|_: &[TokenId]| Some(999)), 4));
    assert_eq!((output.sequences[0].tokens.len(), output.stats.drafts.unwrap().drafted()), (5, 0));
}

#[test]
fn a_tree_is_followed_from_rows_or_from_a_devices_picks() {
    let tree = TokenTree::from_parents([(9, None), (0, Some(0)), (1, Some(0)), (0, Some(2)), (1, Some(1))]).unwrap();
    let (picks, mut verifier) = ([1, 1, 0, 1, 0], Verifier::new());
    let mut rows = picks.map(|pick| [f32::from(pick == 0), f32::from(pick == 1)]);
    let verdict = verifier.tree(&tree, &mut rows, Target::sampler(&mut Greedy)).unwrap().clone();
    assert_eq!((verdict.accepted(), verdict.tokens(), verdict.tip()), (&[2, 3][..], &[1, 0, 1][..], 3));
    assert_eq!(verifier.tree_with(&tree, |node| Ok(picks[node])).unwrap(), &verdict);
}

#[test]
fn bad_input_is_refused_before_any_token_is_made() {
    let (mut plain, mut verifier) = (greedy(5), Verifier::new());
    plain.begin(&[0], 1).unwrap();
    let short = verifier.chain(&[0, 0], &mut [[1.0]; 2], Target::plain(&mut plain));
    assert!(matches!(short, Err(Error::RowCount { expected: 3, actual: 2 })));
    for tree in [TokenTree::default(), TokenTree::from_parents([(0, None), (0, None)]).unwrap()] {
        let error = verifier.tree(&tree, &mut [[1.0]; 2], Target::plain(&mut plain)).unwrap_err();
        assert!(error.to_string().contains("exactly one root"), "{error}");
    }
    assert!(plain.sequence().tokens.is_empty());
    assert_eq!(DraftSizer::fixed(257).unwrap_err(), spec_sampler::Error::DraftSize { size: 257 });
}
