//! A schema's `pattern` means what it does in JavaScript.

use serde_json::json;

use crate::{check_texts, compiler};

#[track_caller]
fn check(pattern: &str, valid: &[&str], invalid: &[&str]) {
    let [valid, invalid] = [valid, invalid].map(|texts| texts.iter().map(|text| json!(text)).collect::<Vec<_>>());
    // A listed value is matched when the schema is compiled, and any other by the lexer.
    for schema in [json!({"pattern": pattern}), json!({"pattern": pattern, "enum": ([&valid[..], &invalid].concat())})]
    {
        let grammar = compiler().json_schema(&schema.to_string()).unwrap();
        valid.iter().for_each(|text| check_texts(&grammar, pattern, &[&text.to_string()], &[]));
        invalid.iter().for_each(|text| check_texts(&grammar, pattern, &[], &[&text.to_string()]));
    }
}

#[test]
fn brackets_have_no_operators_and_do_not_nest() {
    check("^[^a&&b]$", &["c"], &["a", "&", "b"]);
    check("^[a~~b+--]$", &["~", ",", "b"], &["c"]);
    check(r"^[^[\]]$", &["a"], &["[", "]"]);
    check(r"^[\w-.\b]$", &["-", ".", "\u{8}"], &[",", "é"]);
    check("^[^]$|a[]", &["\n"], &["ab"]);
}

#[test]
fn escapes_and_the_dot_are_javascripts() {
    check(r"^\s$", &[" ", "\u{feff}", "\u{b}"], &["\u{85}"]);
    check(r"^[^\S]\d$", &["\u{a0}1"], &["\u{85}1", " ٣"]);
    check("^.$", &["🦀", "\"", "\u{85}"], &["\n", "\r", "\u{2028}"]);
    check(r"^\cJ\0\x41\u0042\u{43}\uD83E\uDD80\<\/$", &["\n\0ABC🦀</"], &[]);
    check(r"^\p{Lu}\P{Script=Greek}$", &["Éa"], &["éa", "Éα"]);
    check("^a{b}]{2}?$", &["a{b}]]"], &["a{b}"]);
}

#[test]
fn modifiers_hold_in_their_group_or_from_the_start() {
    check("^(?i:[^a]b)(?<last>c)$", &["xBc"], &["ABc", "xBC"]);
    check("(?is)^a.$", &["A\n"], &["b\n"]);
}

#[test]
fn lookaheads_hold_wherever_they_stand() {
    check("^(?!0)[0-9]{2}$", &["10"], &["01"]);
    check(r"^(?=.*[A-Z])(?=.*\d)(?!.*\s).{4,8}$", &["a1B\""], &["abcD", "a1B\t", "a1B"]);
    check(r"^[A-Z]{2}(?!00|99)\d{2}$", &["DE01"], &["DE00"]);
    check("a(?!b)", &["aba", "ac"], &["ab", "cab"]);
    check("^(?:(?!ab).){1,3}$", &["ba", "aca"], &["ab", "cab"]);
    check("(^|,)a($|,)", &["a", "b,a,c"], &["ba", "ab"]);
}

#[test]
fn the_patterns_of_pydantic_and_zod_hold() {
    check(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", &["-1.5", ".5", "007"], &["", "-", "+.", "1e3"]);
    let five_digits = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,5}|(?=[\d.]{1,6}0*$)\d*\.\d*0*$)";
    check(five_digits, &["123.45"], &["."]);
    let duration = r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$";
    check(duration, &["P1W", "P1YT2.5S"], &["P", "P1YT"]);
}

#[test]
fn what_is_not_ecma_262_or_cannot_be_enforced_is_refused() {
    let doubling = "(a|(?=b))".repeat(40);
    for (pattern, cause) in [
        (r"\Aa\z", r"`\A`"),
        ("(?x) a", "flag"),
        ("[[:alpha:]]", "list the characters"),
        ("a{,3}", "write `{0,3}`"),
        ("a++", "nothing to repeat"),
        ("[z-a]", "out of order"),
        ("(a", "unclosed"),
        ("a)", "closes no group"),
        (r"\p{Nope}", "Nope"),
        (r"\ba", "word boundary"),
        (r"(a)\1", "backreference"),
        ("(?<=a)b", "lookbehind"),
        ("^((?!ab).)*$", "repeats"),
        (&doubling, "too complex"),
    ] {
        let message = compiler().json_schema(&json!({"pattern": pattern}).to_string()).expect_err(cause).to_string();
        assert!(message.contains(cause) && message.contains("#/pattern"), "{cause}: {message}");
    }
}
