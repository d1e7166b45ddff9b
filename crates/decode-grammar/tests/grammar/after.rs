use decode_core::Constraint;
use decode_core::ConstraintStatus::{DeadEnd, Met, Unmet};

use crate::{END, ROW, TOOL, allowed, compiler, id, status_after};

#[test]
fn text_is_free_and_unmet_until_the_marker_ends() {
    let mut grammar = compiler().regex("[0-9]*").unwrap().after("xxy");
    assert_eq!(allowed(&mut grammar).len(), ROW);
    assert_eq!(
        ["", "12", "xx", "xy1", "xxy", "so xxxy12", "xxy1x", "xxyxxy"].map(|text| status_after(&grammar, text)),
        [Unmet, Unmet, Unmet, Unmet, Met, Met, DeadEnd, DeadEnd]
    );
}

#[test]
fn an_empty_marker_has_always_come() {
    assert_eq!(allowed(&mut compiler().regex("x").unwrap().after("")), [id("x")]);
}

#[test]
fn a_token_may_run_past_the_marker_only_into_the_grammar() {
    let mut grammar = compiler().regex("bd|me!").unwrap().after("a");
    let tokens = allowed(&mut grammar);
    assert_eq!(["a", "ab", "abc", "name"].map(|text| tokens.contains(&id(text))), [true, true, false, true]);
    for (token, next) in [("ab", "d"), ("name", "!")] {
        let mut grammar = grammar.clone();
        grammar.advance(id(token)).unwrap();
        assert_eq!(allowed(&mut grammar), [id(next)]);
        grammar.advance(id(next)).unwrap();
        assert_eq!(grammar.status().unwrap(), Met);
    }
    grammar.advance(id("abc")).unwrap();
    assert_eq!(grammar.status().unwrap(), DeadEnd);
}

#[test]
fn what_may_run_past_the_marker_depends_on_how_much_of_it_has_come() {
    let mut grammar = compiler().regex("c1").unwrap().after("xa");
    assert!(allowed(&mut grammar).contains(&id("ab")));
    grammar.advance(id("x")).unwrap();
    assert!(!allowed(&mut grammar).contains(&id("ab")));
}

#[test]
fn a_special_token_counts_only_where_the_marker_names_it() {
    let newline = id("\n");
    for (marker, tokens, has_begun) in [
        ("<|tool|>", vec![TOOL], true),
        ("<|tool|>", "<|tool|>".bytes().map(Into::into).collect(), true),
        ("<|tool|>", vec![END], false),
        ("<|tool|>\n", vec![TOOL], false),
        ("<|tool|>\n", vec![TOOL, newline], true),
        (">", vec![TOOL], false),
    ] {
        let (mut grammar, mut forced) = (compiler().regex("true").unwrap().after(marker), Vec::new());
        for token in tokens {
            grammar.advance(token).unwrap();
        }
        grammar.forced(&mut forced).unwrap();
        assert_eq!(forced == [id("true")], has_begun, "{marker}");
    }
}

#[test]
fn a_marker_that_ends_the_prompt_has_come() {
    let text = |text: &str| text.bytes().map(Into::into).collect::<Vec<_>>();
    for (marker, prompt, has_begun) in [
        ("</think>", text("hi\n<think></think>"), true),
        ("</think>", text("<think>\n\n</think>\n\n"), true),
        ("</think>\n\n", text("</think>\n"), true),
        ("<|tool|>", vec![id("x"), TOOL, id("\n")], true),
        ("</think>", text("</think>7\nagain\n"), false),
        ("</think>", [text("</think>"), vec![END]].concat(), false),
        ("</think>", text("think>"), false),
        ("</think>", vec![], false),
        ("\n", text("assistant\n"), false),
        (">", vec![TOOL], false),
    ] {
        let mut grammar = compiler().regex("7").unwrap().after(marker).prompted(&prompt);
        assert_eq!(allowed(&mut grammar) == [id("7")], has_begun, "{marker:?} after {prompt:?}");
    }
}
