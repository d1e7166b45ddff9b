use std::sync::Arc;

use decode_beam::{BeamOptions, ClosedSet, EarlyStopping};
use decode_core::testing::{HashLogits, Recorder, finish_all, scripted_model};
use decode_core::{
    Constraint, ConstraintStatus, Decoder, FinishReason, Prompt, Result, Scheduler, Stopper, TokenId, TokenMask,
    TokenTable,
};

use crate::{model, run, search, tokens};

const NEVER: f32 = f32::NEG_INFINITY;

#[test]
fn the_length_penalty_decides_between_a_short_and_a_long_answer() {
    // Token 1 leads to a total of -2 over 2 tokens, token 2 to -3 over 6, and token 3 to nothing.
    fn script(generated: &[TokenId]) -> Vec<f32> {
        match generated {
            [] => vec![NEVER, -2.0, -3.0, (1.0 - (-2.0f32).exp() - (-3.0f32).exp()).ln()],
            [1] | [2, 2, 2, 2, 2] => vec![0.0, NEVER, NEVER, NEVER],
            [2, ..] => vec![NEVER, NEVER, 0.0, NEVER],
            _ => vec![NEVER; 4],
        }
    }
    for (exponent, expected) in [(0.0, [(2, -2.0), (6, -3.0)]), (1.0, [(6, -0.5), (2, -1.0)])] {
        let after_prompt = |all: &[TokenId]| script(&all[all.iter().take_while(|&&token| token == 0).count()..]);
        let mut scheduler = Scheduler::new(Decoder::new(scripted_model(4, after_prompt)));
        for prompt in [&[0][..], &[0; 9]] {
            let options = BeamOptions::new(3).results(3).length_penalty(exponent);
            scheduler.submit(Prompt::new(prompt), search(options, Stopper::new(10).end_tokens([0]))).unwrap();
        }
        let outputs: Vec<_> = finish_all(&mut scheduler).into_iter().map(|output| output.unwrap().sequences).collect();
        assert_eq!((outputs[0].len(), &outputs[0]), (2, &outputs[1]));
        for (found, (length, score)) in outputs[0].iter().zip(expected) {
            assert!(found.tokens.len() == length && (found.score - score).abs() < 1e-5, "{found:?}");
        }
    }
}

#[test]
fn end_tokens_leave_the_beams_full() {
    let options = BeamOptions::new(3).results(3).early_stopping(EarlyStopping::Exact);
    let mut search = search(options, Stopper::new(99).end_tokens(0..4));
    search.begin(&[], 8).unwrap();
    for rows in [1, 3] {
        let beams = search.step(&mut vec![[9.0, 9.0, 9.0, 9.0, 3.0, 2.0, 1.0, 0.0]; rows]).unwrap();
        assert!(beams.len() == 3 && beams.iter().all(|beam| beam.token >= 4));
    }
    assert_eq!(tokens(&search.results()), [[0], [1], [2]]);
}

#[test]
fn a_stop_string_ends_only_its_own_beam() {
    let pieces: Arc<TokenTable> = Arc::new(["a E", "ND b", "x", "y"].into_iter().collect());
    let stopper = Stopper::new(4).text(pieces).stop_strings(["END"]).unwrap();
    let script = |generated: &[TokenId]| {
        if generated.ends_with(&[0]) { vec![0.0, 9.0, 0.0, 0.0] } else { vec![1.0, 0.0, 2.0, 0.0] }
    };
    let found = run(model(4, script), search(BeamOptions::new(3).results(3), stopper));
    let summary: Vec<_> = found.iter().map(|found| (&*found.text, found.finish_reason.unwrap())).collect();
    let (stop, length) = (FinishReason::StopString, FinishReason::Length);
    assert_eq!(summary, [("xxxx", length), ("xxa ", stop), ("xa ", stop)]);
    assert_eq!(tokens(&found[1..]), [&[2, 2, 0, 1][..], &[2, 0, 1]]);
}

#[test]
fn any_number_of_stop_strings_leaves_the_beams_full() {
    let pieces: TokenTable = (0..50).map(|id| if id < 47 { "." } else { "a" }).collect();
    let options = BeamOptions::new(2).early_stopping(EarlyStopping::Exact);
    let mut search = search(options, Stopper::new(99).text(Arc::new(pieces)).stop_strings(["."]).unwrap());
    search.begin(&[], 50).unwrap();
    let beams = search.step(&mut [Vec::from_iter((0..50).map(|id| -id as f32))]).unwrap();
    assert_eq!(beams.iter().map(|beam| beam.token).collect::<Vec<_>>(), [47, 48]);
}

#[test]
fn each_group_gives_a_result() {
    let script = |generated: &[TokenId]| match generated {
        [] => vec![NEVER, 1.0, 0.0],
        [1, ..] => vec![1.0, 0.0, NEVER],
        [2, _, _, _, ..] => vec![9.0, 0.0, 0.0],
        _ => vec![NEVER, 0.0, 0.0],
    };
    let options = BeamOptions::new(2).results(2).groups(2).diversity_penalty(1e6).early_stopping(EarlyStopping::Exact);
    let found = run(model(3, script), search(options, Stopper::new(20).end_tokens([0])));
    let mut firsts: Vec<_> = found.iter().map(|found| found.tokens[0]).collect();
    firsts.sort_unstable();
    assert_eq!(firsts, [1, 2]);
}

#[test]
fn fewer_answers_than_beams_come_back_with_no_filler() {
    /// Allows a third sequence to start, and then nothing.
    #[derive(Clone)]
    struct WithDeadEnd(ClosedSet, usize);
    impl Constraint for WithDeadEnd {
        fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
            mask.set(7, self.1 == 0);
            self.0.allowed(mask)
        }
        fn advance(&mut self, token: TokenId) -> Result<()> {
            self.1 += 1;
            self.0.advance(token)
        }
        fn status(&mut self) -> Result<ConstraintStatus> {
            self.0.status()
        }
        fn fork(&mut self) -> Result<Box<dyn Constraint>> {
            Ok(Box::new(self.clone()))
        }
    }
    for (end, reason) in [(&[0][..], FinishReason::EndToken), (&[], FinishReason::Complete)] {
        let constraint = WithDeadEnd(ClosedSet::new([&[1, 2, 3][..], &[1, 4], &[1, 4]]).unwrap(), 0);
        let search = search(BeamOptions::new(5).results(5), Stopper::new(9).end_tokens(end.to_vec()));
        let found = run(HashLogits::new(3, 8).bias(7, 9.0).model(), search.constraint(constraint));
        let mut sequences = tokens(&found);
        sequences.sort_unstable();
        assert_eq!(sequences, [[&[1, 2, 3], end].concat(), [&[1, 4], end].concat()]);
        assert!(found.iter().all(|found| found.score.is_finite() && !found.constraint_unmet));
        assert!(found.iter().all(|found| found.finish_reason == Some(reason)));
    }
}

#[test]
fn a_required_phrase_is_found_after_a_false_start_or_flagged() {
    const BEST: [TokenId; 6] = [1, 7, 7, 7, 8, 2];
    let script = |generated: &[TokenId]| {
        let next = BEST.get(generated.len()).filter(|_| BEST.starts_with(generated));
        (0..9).map(|token| if Some(&token) == next { 5.0 } else { 0.0 }).collect()
    };
    for (width, stopping) in
        [(1, EarlyStopping::Heuristic), (4, EarlyStopping::Heuristic), (4, EarlyStopping::WhenFull)]
    {
        let options = BeamOptions::new(width).results(width).early_stopping(stopping).require([7, 7, 8]);
        let found = run(model(9, script), search(options.clone(), Stopper::new(10).end_tokens([2])));
        let mut sequences = tokens(&found);
        assert_eq!(sequences[0], BEST);
        assert!(sequences.iter().all(|tokens| tokens.windows(3).any(|window| window == [7, 7, 8])));
        sequences.sort_unstable();
        sequences.dedup();
        assert_eq!(sequences.len(), width);

        let cut = run(model(9, script), search(options, Stopper::new(2).end_tokens([2])));
        assert!(cut.len() == width && cut.iter().all(|found| found.constraint_unmet));
    }
}

#[test]
fn wide_beams_evaluate_the_prompt_once() {
    let mut decoder = Decoder::new(Recorder::new(model(300, |_| (0..300).map(|id| (id as f32).sin()).collect())));
    let output = decoder.generate(&[5; 4000], search(BeamOptions::new(256).results(256), Stopper::new(3))).unwrap();
    assert_eq!(output.sequences.len(), 256);
    assert_eq!(decoder.model().calls().iter().sum::<usize>(), 4000 + 2 * 256);
}
