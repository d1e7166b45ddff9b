use std::sync::Arc;

use decode_core::{Constraint, TokenTable};
use decode_grammar::{Compiler, Error, MAX_SOURCE_BYTES};

use crate::{compiler, id};

fn chain(link: fn(usize) -> String) -> String {
    (0..2000).map(link).collect()
}

#[test]
fn errors_name_their_cause() {
    let compiler = compiler();
    let schema = |source: &str| compiler.json_schema(source);
    let deep = "{\"items\":".repeat(5000) + "true" + &"}".repeat(5000);
    let brackets = |inner| "(".repeat(5000) + inner + &")".repeat(5000);
    for (outcome, cause) in [
        (schema("{"), "read as JSON"),
        (
            schema(&format!(r#"{{"properties": {{{}"z": true}}}}"#, chain(|n| format!("\"{n}\": true,")))),
            "2001 entries",
        ),
        (schema(r#"{"enum": [[9007199254740993]]}"#), "rounded"),
        (Compiler::new(Arc::new(TokenTable::from_iter(["a"]))).unwrap().lark("start: <|x|>"), "unknown special token"),
        (schema("[]"), "JSON object"),
        (schema("false"), "matches nothing"),
        (schema(&deep), "128 levels"),
        (schema(r#"{"type": "strng"}"#), "strng"),
        (schema(r#"{"properties": {"a": {"maxLenght": 3}}}"#), "`maxLenght` at #/properties/a"),
        (schema(r#"{"anyOf": [true, {"not": {}}]}"#), "`not` at #/anyOf/1"),
        (schema(r#"{"type": "array", "uniqueItems": true}"#), "set `lenient_schema`"),
        (schema(r#"{"name": "pet", "strict": true, "schema": {}}"#), "pass the inner schema, at #/schema"),
        (schema(r#"{"type": "json_schema", "json_schema": {"name": "pet", "schema": {}}}"#), "#/json_schema/schema"),
        (compiler.lenient_json_schema(r#"{"name": "pet", "schema": {}}"#).map(|pair| pair.0), "inner schema"),
        (schema(r#"{"type": "string", "maxLength": 4294967297}"#), "#/maxLength"),
        (schema(r#"{"type": "string", "properties": {"a": 1}}"#), "#/properties/a"),
        (schema(r#"{"type": "string", "format": "colour"}"#), "colour"),
        (schema(r#"{"type": "string", "format": "colour", "x-guidance": {"lenient": true}}"#), "colour"),
        (schema(r#"{"type": "integer", "minimum": 3, "maximum": 2}"#), "Unsatisfiable"),
        (schema(r#"{"oneOf": [{"type": "integer"}, {"type": "number"}]}"#), "oneOf"),
        (schema(r##"{"$ref": "#/$defs/missing"}"##), "missing"),
        (schema(r#"{"$ref": "urn:example:elsewhere"}"#), "elsewhere"),
        (compiler.regex("(a"), "unclosed group"),
        (compiler.regex(r"a\"), "backslash"),
        (compiler.regex("a(?=b)"), "look-around"),
        (compiler.regex(&brackets("a")), "nest"),
        (compiler.regex(&"a".repeat(MAX_SOURCE_BYTES + 1)), "limit is 262144"),
        (compiler.lark("start: missing"), "missing"),
        (compiler.lark("other: \"a\""), "start"),
        (compiler.lark("start: <|nothing|>"), "<|nothing|>"),
        (compiler.lark(&format!("start: {}", brackets("\"a\""))), "nested"),
    ] {
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause) && message.len() < 1000, "{cause}: {message}");
    }
    assert!(matches!(Compiler::new(Arc::new(TokenTable::default())), Err(Error::Vocabulary { .. })));
}

#[test]
fn a_grammar_that_could_not_be_followed_to_its_end_is_refused() {
    let compiler = compiler();
    let schema = |source: &str| compiler.json_schema(source);
    for (outcome, cause) in [
        (schema(r#"{"type": "object", "minProperties": 2}"#), "#/minProperties"),
        (schema(r#"{"type": "number", "multipleOf": 1234567}"#), "#/multipleOf"),
        (schema(r#"{"type": "object", "required": ["a"], "properties": {"a": {"enum": []}}}"#), "meets #/properties/a"),
        (schema(r##"{"type": "array", "items": {"$ref": "#"}, "minItems": 1}"##), "Unsatisfiable"),
        (schema(r##"{"$ref": "#"}"##), "Unsatisfiable"),
        (compiler.regex(r"a[^\s\S]"), "no text matches"),
        (compiler.lark("start: \"a\" | \"b\" loop\nloop: \"c\" loop"), "`loop` can never end"),
        (compiler.lark("start: \"a\" | \"b\" NONE\nNONE: /c/ & /d/"), "no text matches"),
    ] {
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn a_short_source_that_stands_for_a_huge_grammar_is_refused() {
    let compiler = compiler();
    let unions = vec![r#"{"anyOf": [{"minLength": 1}, {"maxLength": 9}]}"#; 40].join(",");
    let optional: Vec<_> = (0..1000).map(|n| format!(r#""{n}": true"#)).collect();
    let counted = format!(r#"{{"properties": {{{}}}, "maxProperties": 500}}"#, optional.join(","));
    for (outcome, cause) in [
        (compiler.json_schema(&format!(r#"{{"allOf": [{unions}]}}"#)), "too complex"),
        (compiler.json_schema(&counted), "65000 symbols"),
        (compiler.json_schema(&format!(r#"{{"const": {:?}}}"#, vec![0; 80_000])), "60000 subschemas"),
        (compiler.json_schema(r#"{"pattern": "b|((a{1000}){1000}){1000}"}"#), "in 262144 bytes"),
        (compiler.regex("b|a{1000000000}"), "in 262144 bytes"),
        (compiler.regex(&r"\w".repeat(100_000)), "100000 Unicode classes"),
    ] {
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn long_chains_do_not_overflow_the_stack() {
    let references = chain(|n| format!(r##""{n}":{{"$ref":"#/$defs/{}"}},"##, n + 1));
    let compiler = compiler();
    for grammar in [
        compiler.json_schema(&format!(r##"{{"$defs":{{{references}"2000":{{"const":1}}}},"$ref":"#/$defs/0"}}"##)),
        compiler.lark(&format!("start:a0\n{}a2000:\"1\"", chain(|n| format!("a{n}:a{}\n", n + 1)))),
        compiler.lark(&format!("start:A0\n{}A2000:\"1\"", chain(|n| format!("A{n}:A{}\n", n + 1)))),
    ] {
        let mut forced = Vec::new();
        grammar.unwrap().forced(&mut forced).unwrap();
        assert_eq!(forced, [id("1")]);
    }
}
