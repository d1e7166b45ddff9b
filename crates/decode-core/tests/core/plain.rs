//! Plain decoding: what it records, and how its text and its constraint agree.

use std::sync::Arc;

use decode_core::{
    Constraint, ConstraintStatus, FinishReason, Greedy, Logits, Logprobs, Plain, Result, Sampler, Sequence, Stopper,
    TokenId, TokenMask, Vocabulary,
};

const PIECES: [&str; 7] = ["a", "b", "ab", "U", " a", "<s>", "<|end|>"];
const BOS: TokenId = 5;
const END: TokenId = 6;

/// The pieces above, decoded as SentencePiece decodes.
struct Pieces;

impl Vocabulary for Pieces {
    fn vocab_size(&self) -> usize {
        PIECES.len()
    }

    fn bytes(&self, token: TokenId) -> &[u8] {
        PIECES[token as usize].as_bytes()
    }

    fn is_special(&self, token: TokenId) -> bool {
        token >= BOS
    }

    fn tokenize(&self, text: &str) -> Option<Vec<TokenId>> {
        Some(vec![PIECES.iter().position(|piece| *piece == text)? as TokenId])
    }

    fn strips_leading_space(&self) -> bool {
        true
    }
}

/// Admits exactly these texts.
#[derive(Clone)]
struct OneOf(&'static [&'static str], String);

impl Constraint for OneOf {
    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
        for (token, piece) in (0..).zip(PIECES) {
            mask.set(token, self.0.iter().any(|text| text.starts_with(&(self.1.clone() + piece))));
        }
        Ok(())
    }

    fn advance(&mut self, token: TokenId) -> Result<()> {
        self.1 += PIECES[token as usize];
        Ok(())
    }

    fn status(&mut self) -> Result<ConstraintStatus> {
        Ok(if self.0.contains(&self.1.as_str()) { ConstraintStatus::Met } else { ConstraintStatus::Unmet })
    }

    fn fork(&mut self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

fn stopper() -> Stopper {
    Stopper::new(9).text(Arc::new(Pieces))
}

/// Runs on rows that favour each of `tokens` in turn.
fn run(mut plain: Plain, prompt: &[TokenId], tokens: &[TokenId]) -> Sequence {
    plain.begin(prompt, PIECES.len()).unwrap();
    for &token in tokens {
        let row: Vec<_> = (0..PIECES.len() as TokenId).map(|id| f32::from(id == token)).collect();
        if !plain.is_finished() {
            plain.step(&row).unwrap();
        }
    }
    plain.sequence().clone()
}

#[test]
fn text_that_a_stop_string_cuts_is_flagged_exactly_if_it_breaks_its_constraint() {
    let cases: [(&[&str], &[TokenId], bool); 4] = [
        (&["aab"], &[0, 0, 1], true),
        (&["aab"], &[0, 2], true),
        (&["aa", "aabb"], &[0, 0, 1], false),
        (&["aa", "aabb"], &[0, 2], false),
    ];
    for (texts, tokens, is_flagged) in cases {
        let plain = Plain::new(Greedy, stopper().stop_strings(["b"]).unwrap()).constraint(OneOf(texts, String::new()));
        let sequence = run(plain, &[0], tokens);
        assert_eq!((&*sequence.text, sequence.stop_string.as_deref()), ("aa", Some("b")));
        assert_eq!(sequence.constraint_unmet, is_flagged, "{texts:?} {tokens:?}");
    }
}

#[test]
fn an_ordinary_end_token_adds_no_text_to_a_constrained_answer() {
    let plain = || Plain::new(Greedy, stopper().end_tokens([3]));
    assert_eq!(run(plain().constraint(OneOf(&["a"], String::new())), &[0], &[0, 3]).text, "a");
    assert_eq!(run(plain(), &[0], &[0, 3]).text, "aU");
}

/// Picks greedily and never an end token, as under a minimum length.
struct NeverEnds;

impl Sampler for NeverEnds {
    fn sample(&mut self, logits: Logits<'_>) -> Result<TokenId> {
        Greedy.sample(Logits::new(&logits.row()[..END as usize]).masked(logits.mask()))
    }

    fn distribution(&mut self, logits: Logits<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        *out = vec![(self.sample(logits)?, 1.0)];
        Ok(())
    }
}

#[test]
fn a_finished_constraint_ends_although_the_sampler_bans_the_end_token() {
    for logprobs in [Logprobs::default(), Logprobs::default().processed(true)] {
        let plain = Plain::new(NeverEnds, stopper().end_tokens([END])).constraint(OneOf(&["a"], String::new()));
        let sequence = run(plain.logprobs(logprobs), &[0], &[0, 0]);
        assert_eq!((sequence.tokens, sequence.finish_reason), (vec![0, END], Some(FinishReason::EndToken)));
    }
}

#[test]
fn a_stop_string_can_name_a_special_token_which_stays_out_of_the_text() {
    for (stop, text, stops) in
        [("<|end|>", "a", true), ("a<|end|>b", "", true), ("<|end|>a", "ab", false), ("e", "ab", false)]
    {
        let sequence = run(Plain::new(Greedy, stopper().stop_strings([stop]).unwrap()), &[0], &[0, END, 1]);
        assert_eq!((&*sequence.text, sequence.stop_string.is_some()), (text, stops), "{stop}");
    }
}

#[test]
fn special_tokens_can_be_shown_but_for_the_one_that_ends_the_text() {
    let plain = Plain::new(Greedy, stopper().end_tokens([END]).skip_special_tokens(false));
    assert_eq!(run(plain, &[0], &[BOS, 0, END]).text, "<s>a");
}

#[test]
fn only_the_space_that_begins_a_sequence_is_stripped() {
    assert_eq!(run(Plain::new(Greedy, stopper()), &[BOS], &[4, 4]).text, "a a");
    assert_eq!(run(Plain::new(Greedy, stopper()), &[BOS, 0], &[4, 4]).text, " a a");
    assert_eq!(run(Plain::new(Greedy, stopper()).constraint(OneOf(&[" a"], String::new())), &[BOS], &[4]).text, " a");
}

#[test]
fn top_logprobs_are_the_models_own_or_those_that_were_drawn_from() {
    let row = [0.1f32, 0.2, 0.2, 0.5].map(f32::ln);
    let recorded = |logprobs| {
        let mut plain = Plain::new(Greedy, Stopper::new(1)).logprobs(logprobs);
        plain.begin(&[0], row.len()).unwrap();
        plain.step(&row).unwrap();
        plain.sequence().clone()
    };
    let raw = recorded(Logprobs::default().top(2));
    assert_eq!(raw.top_logprobs[0].iter().map(|&(token, _)| token).collect::<Vec<_>>(), [3, 1]);
    assert!(raw.top_logprobs[0].iter().all(|&(token, logprob)| (logprob - row[token as usize]).abs() < 1e-5));
    assert_eq!(raw.logprobs, [raw.top_logprobs[0][0].1]);

    let processed = recorded(Logprobs::default().top(2).processed(true));
    assert_eq!((processed.logprobs, processed.top_logprobs), (vec![0.0], vec![vec![(3, 0.0)]]));
    assert!(recorded(Logprobs::default()).top_logprobs.is_empty());
}
