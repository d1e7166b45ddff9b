//! What the results say: their text, their flags and their log-probabilities.

use std::sync::Arc;

use decode_beam::{BeamOptions, BeamSearch, ClosedSet, TopLogits};
use decode_core::row::LogSoftmax;
use decode_core::testing::HashLogits;
use decode_core::{
    Constraint, ConstraintStatus, Error, FinishReason, Limits, Logprobs, Node, Result, Sequence, Start, Step, Stopper,
    Strategy, TokenId, TokenMask, TokenTable, Vocabulary,
};

use crate::{Ban, PROMPT, model, run, search, tokens};

/// Token 0 is the end token, and an ordinary one.
const PIECES: [&str; 8] = ["U", "a", "b", "c", "ab", "bc", "abc", "."];

fn vocabulary() -> Arc<TokenTable> {
    Arc::new(PIECES.into_iter().collect())
}

fn stopper(max_new_tokens: usize) -> Stopper {
    Stopper::new(max_new_tokens).end_tokens([0]).text(vocabulary())
}

fn texts(found: &[Sequence]) -> Vec<&str> {
    found.iter().map(|found| &*found.text).collect()
}

/// A grammar of a few words, which allows every way to split them.
#[derive(Clone)]
struct Words {
    words: &'static [&'static str],
    text: String,
}

fn words(words: &'static [&'static str]) -> Words {
    Words { words, text: String::new() }
}

impl Constraint for Words {
    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
        for (token, piece) in (0..).zip(PIECES) {
            mask.set(token, self.words.iter().any(|word| word.starts_with(&format!("{}{piece}", self.text))));
        }
        Ok(())
    }

    fn advance(&mut self, token: TokenId) -> Result<()> {
        self.text.push_str(PIECES[token as usize]);
        Ok(())
    }

    fn status(&mut self) -> Result<ConstraintStatus> {
        Ok(if self.words.contains(&&*self.text) { ConstraintStatus::Met } else { ConstraintStatus::Unmet })
    }

    fn judges_text(&self) -> bool {
        true
    }

    fn fork(&mut self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

#[test]
fn under_a_grammar_each_text_comes_once_with_its_best_split() {
    for seed in 0..20 {
        for groups in [1, 2] {
            let found = |options: BeamOptions| {
                let search = search(options, stopper(9)).constraint(words(&["abc", "abcabc", "cab", "bc"]));
                run(HashLogits::new(seed, PIECES.len()).model(), search)
            };
            let options = BeamOptions::new(64).results(64).groups(groups);
            let mut best_splits = found(options.clone().distinct_texts(false));
            assert!(best_splits.len() >= 24, "every split is found");
            let mut seen = std::collections::HashSet::new();
            best_splits.retain(|found| seen.insert(found.text.clone()));
            assert_eq!(found(options), best_splits);
        }
    }
}

#[test]
fn a_second_split_of_a_text_does_not_take_the_place_of_another_text() {
    // "a" "bc" and "ab" "c" are the two likeliest pairs, and "a" "b" the third.
    let logits = |generated: &[TokenId]| match generated {
        [] => vec![0.0, 5.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0],
        [_] => vec![-9.0, 0.0, 3.0, 5.0, 0.0, 5.0, 0.0, 0.0],
        _ => vec![9.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    };
    let search = search(BeamOptions::new(2).results(2), stopper(9)).constraint(words(&["abc", "ab"]));
    assert_eq!(texts(&run(model(8, logits), search)), ["abc", "ab"]);
}

#[test]
fn other_searches_keep_both_splits_of_a_text() {
    let two_splits = || ClosedSet::new([vec![1, 2], vec![4]]).unwrap();
    let options = BeamOptions::new(2).results(2);
    let found = |options| run(model(8, |_| vec![0.0; 8]), search(options, stopper(9)).constraint(two_splits()));
    assert_eq!(texts(&found(options.clone())), ["ab", "ab"]);
    assert_eq!(texts(&found(options.clone().distinct_texts(true))), ["ab"]);

    let without_text = search(options, Stopper::new(9)).constraint(words(&["a", "b"]));
    assert_eq!(run(model(8, |_| vec![0.0; 8]), without_text).len(), 2);
}

#[test]
fn a_text_that_a_stop_string_cuts_is_judged_as_it_is_left() {
    for (grammar, is_unmet) in [(&["a."][..], true), (&["a.", "a"], false), (&["a.b", "a"], false)] {
        let search = search(BeamOptions::new(1), stopper(9).stop_strings(["."]).unwrap()).constraint(words(grammar));
        let found = &run(model(8, |_| vec![0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 5.0]), search)[0];
        assert_eq!((&*found.text, found.stop_string.as_deref(), found.constraint_unmet), ("a", Some("."), is_unmet));
    }
}

#[test]
fn an_ordinary_end_token_adds_no_text_under_a_constraint() {
    let found = run(model(8, |_| vec![0.0; 8]), search(BeamOptions::new(2), stopper(9)).constraint(words(&["c"])));
    assert_eq!((tokens(&found), texts(&found)), (vec![&[3, 0][..]], vec!["c"]));
}

#[test]
fn a_finished_grammar_ends_though_its_end_token_is_banned() {
    let found = |grammar| {
        let search = search(BeamOptions::new(2).results(2), stopper(9)).constraint(words(grammar)).processor(Ban(0));
        run(model(8, |_| vec![0.0; 8]), search)
    };
    let ended = &found(&["c"])[0];
    assert_eq!((&ended.tokens[..], ended.finish_reason), (&[3, 0][..], Some(FinishReason::EndToken)));
    assert!((ended.score - 0.125f32.ln()).abs() < 1e-6);
    assert_eq!(texts(&found(&["c", "cc"])), ["cc"], "one that can go on does");
}

#[test]
fn a_ban_on_all_that_a_constraint_allows_is_not_called_a_dead_end() {
    let search = search(BeamOptions::new(2), stopper(9)).constraint(words(&["c"])).processor(Ban(3));
    let outcome = decode_core::Decoder::new(model(8, |_| vec![0.0; 8])).generate(&PROMPT, search);
    assert!(matches!(outcome, Err(Error::NothingToPick)), "{outcome:?}");
}

#[test]
fn the_space_that_starts_a_sequence_is_dropped_where_the_tokenizer_drops_it() {
    struct SentencePiece;
    impl Vocabulary for SentencePiece {
        fn vocab_size(&self) -> usize {
            2
        }
        fn bytes(&self, token: TokenId) -> &[u8] {
            if token == 0 { b"<s>" } else { b" a" }
        }
        fn is_special(&self, token: TokenId) -> bool {
            token == 0
        }
        fn strips_leading_space(&self) -> bool {
            true
        }
    }
    let search = search(BeamOptions::new(1), Stopper::new(2).text(Arc::new(SentencePiece)));
    assert_eq!(texts(&run(model(2, |_| vec![0.0, 1.0]), search)), ["a a"]);
}

#[test]
fn cancelling_gives_the_beams_so_far_with_the_text_that_was_held_back() {
    fn assert_send(_: &impl Send) {}
    for (steps, expected) in [(0, &[""][..]), (1, &["ab", "a"])] {
        let mut search = search(BeamOptions::new(2).results(2), stopper(9).stop_strings(["ab."]).unwrap());
        assert_send(&search);
        search.start(Start::new(&PROMPT, Node::new(0, None), Limits::new(8))).unwrap();
        for _ in 0..steps {
            search.advance(Step::new(&mut [[0.0, 1.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0]])).unwrap();
        }
        search.cancel();
        assert!(search.nodes().is_empty());
        let found = search.finish().unwrap().sequences;
        assert_eq!(texts(&found), expected);
        assert!(found.iter().all(|found| found.finish_reason == Some(FinishReason::Cancelled)));
    }
}

#[test]
fn each_token_has_the_top_log_probabilities_of_its_own_row() {
    let (logits, options) = (HashLogits::new(3, 12), BeamOptions::new(4).results(4));
    for (options, top) in [(options.clone(), 3), (options.clone().groups(2), 99), (options.sample(5), 3)] {
        for processed in [false, true] {
            let logprobs = Logprobs::default().top(top).processed(processed);
            let search = || search(options.clone(), Stopper::new(30).end_tokens([0])).processor(Ban(7));
            let found = run(logits.clone().model(), search().logprobs(logprobs));
            for (found, unrecorded) in found.iter().zip(run(logits.clone().model(), search())) {
                assert_eq!((&found.tokens, found.score), (&unrecorded.tokens, unrecorded.score));
                assert!(found.top_logprobs.len() == found.tokens.len() && unrecorded.top_logprobs.is_empty());
                for (place, &token) in found.tokens.iter().enumerate() {
                    let mut row = logits.row(&[&PROMPT[..], &found.tokens[..place]].concat());
                    if processed {
                        row[7] = f32::NEG_INFINITY;
                    }
                    let expected: Vec<_> =
                        decode_core::RowQuery::new(0, logprobs.top).answer(&row).logprobs().collect();
                    let listed = &found.top_logprobs[place];
                    assert_eq!(listed.len(), expected.len());
                    assert!(listed.iter().zip(expected).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 1e-5));
                    assert!((found.logprobs[place] - LogSoftmax::new(&row).of(row[token as usize])).abs() < 1e-5);
                }
            }
        }
    }
}

#[test]
fn top_logits_give_top_log_probabilities_too() {
    let mut search =
        BeamSearch::new(BeamOptions::new(1), Stopper::new(1)).unwrap().logprobs(Logprobs::default().top(2));
    search.begin(&PROMPT, 9).unwrap();
    assert_eq!(search.top_count(), 2);
    search.step_top(&[TopLogits::new(&[(4, 0.0), (7, 1.0), (2, -1.0)], 2.0)]).unwrap();
    assert_eq!(search.results()[0].top_logprobs, [[(7, -1.0), (4, -2.0)]]);
}

#[test]
fn a_required_phrase_that_a_stop_string_cuts_is_flagged() {
    for (seed, stop) in (0..40).zip(["bc", "c", "ca", "abc", "."].into_iter().cycle()) {
        let options = BeamOptions::new(4).results(4).require_any([&[1, 5][..], &[6]]);
        let stopper = stopper(5).stop_strings([stop]).unwrap();
        for found in run(HashLogits::new(seed, PIECES.len()).model(), search(options, stopper)) {
            assert!(found.constraint_unmet || found.text.contains("abc"), "{stop}: {found:?}");
            assert_eq!(found.constraint_unmet, "abc".contains(stop), "{stop}: {found:?}");
        }
    }
}
