//! Each limit in the README, at its value and one past it.

use decode_core::ConstraintStatus::Met;
use decode_grammar::{Grammar, MAX_SOURCE_BYTES, Result};
use serde_json::{Value, json};

use crate::{check_texts, compiler, status_after};

/// Returns the grammar at the limit.
#[track_caller]
fn check(limit: usize, cause: &str, compile: impl Fn(usize) -> Result<Grammar>) -> Grammar {
    let message = compile(limit + 1).expect_err(cause).to_string();
    assert!(message.contains(cause), "{cause}: {message}");
    compile(limit).expect(cause)
}

fn schema(schema: Value) -> Result<Grammar> {
    compiler().json_schema(&schema.to_string())
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + inner + &close.repeat(depth)
}

#[test]
fn sources() {
    let padded = |source: &str, bytes: usize| source.to_owned() + &" ".repeat(bytes - source.len());
    check(MAX_SOURCE_BYTES, "262144", |bytes| compiler().json_schema(&padded("{}", bytes)));
    check(MAX_SOURCE_BYTES, "262144", |bytes| compiler().regex(&padded("(?x)a", bytes)));
    check(MAX_SOURCE_BYTES, "262144", |bytes| compiler().lark(&padded("start: \"a\"", bytes)));
}

#[test]
fn json_nesting() {
    let source = |depth: usize| nested(r#"{"items":"#, r#"{"const":"[{\"["}"#, "}", depth - 1);
    check(128, "128 levels", |depth| compiler().json_schema(&source(depth)));
    check(128, "128 levels", |depth| compiler().lark(&format!("start: %json {}", source(depth))));
}

#[test]
fn lark_nesting() {
    for (head, open, inner, close) in [
        ("start: ", "(", "%json {\"const\": 1} | \"2\"", ")"),
        ("start: ", "[", "\"1\"", "]"),
        ("start: ONE\nONE: ", "(", "/[0-9]/ & /[01]/", ")"),
        ("start[lazy]: ", "(", "/1+/", ")"),
        ("start: /[01]/ | ~", "(", "/(?s:.*)/", ")"),
    ] {
        let grammar =
            check(30, "30 deep", |depth| compiler().lark(&(head.to_owned() + &nested(open, inner, close, depth))));
        check_texts(&grammar, head, &["1"], &["3"]);
    }
    check(28, "30 deep", |depth| {
        compiler().lark(&format!("start: %lark {{\nstart: {}\n}}", nested("(", "/1/", ")", depth)))
    });
}

#[test]
fn regex_nesting() {
    check(250, "250", |depth| compiler().regex(&nested("(", "a", ")", depth)));
    check(250, "250", |depth| schema(json!({"pattern": nested("(", "a", ")", depth)})));
    check(64, "64 times", |count| schema(json!({"pattern": format!("^((?!a).){{{count}}}$")})));
}

#[test]
fn properties_and_subschemas() {
    let properties = |count| (0..count).map(|n| (format!("p{n}"), json!(true))).collect::<Value>();
    check(1000, "limit is 1000", |count| schema(json!({"properties": properties(count)})));
    check(60_000, "60000", |count| schema(json!({"enum": vec![0; count - 1]})));
}

#[test]
fn symbols() {
    // Each use of a terminal is one, and so are `start` and the empty text.
    check(65_000, "65000 symbols", |count| compiler().lark(&format!("start: {}\nA: /[ab]/", "A ".repeat(count - 2))));
}

#[test]
fn listed_integers() {
    for sign in [1, -1] {
        let grammar = check(1 << 53, "2^53", |size| schema(json!({"const": sign * size as i64})));
        assert_eq!(status_after(&grammar, &(sign << 53).to_string()), Met);
    }
}

#[test]
fn multiples() {
    // 20,000 itself is 2 without its zeros.
    let wide = |step: usize| schema(json!({"multipleOf": step, "minimum": 1, "maximum": 1e15}));
    check_texts(&wide(19_999).unwrap(), "19999", &["39998"], &["39999"]);
    check(20_000, "multipleOf", wide);
    let endless = check(65_536, "multipleOf", |step| schema(json!({"multipleOf": step, "minimum": 1})));
    check_texts(&endless, "65536", &["131072"], &["131073"]);
    let listed = |count| schema(json!({"multipleOf": 1_234_567, "minimum": 1, "maximum": 1_234_567 * count}));
    check(10_000, "multipleOf", listed);
    check_texts(&schema(json!({"multipleOf": 3e-9})).unwrap(), "3e-9", &["0.00000003"], &["0.000000003"]);
}

#[test]
fn shortest_matches() {
    check(MAX_SOURCE_BYTES, "262144 bytes", |bytes| compiler().regex(&format!("b|a{{{bytes}}}")));
    check(MAX_SOURCE_BYTES, "262144 bytes", |bytes| schema(json!({"pattern": format!("^b$|^a{{{bytes}}}$")})));
}

#[test]
fn unicode_classes() {
    let classes = |count| r"\p{Zs}".repeat(count) + r"\\w";
    check(2000, "Unicode classes", |count| compiler().regex(&classes(count)));
    check(2000, "Unicode classes", |count| compiler().lark(&format!("start: /{}/", classes(count))));
    check(2000, "Unicode classes", |count| schema(json!({"pattern": format!("^{}", classes(count))})));
}
