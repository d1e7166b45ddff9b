//! Lark grammars: the schemas in them, their attributes, and the bound on their work.

use std::sync::Arc;

use decode_core::ConstraintStatus::Met;
use decode_core::{Constraint, TokenId, TokenTable};
use decode_grammar::{Compiler, Error, NamedSchema};

use crate::{allowed, check_texts, compiler, id};

#[track_caller]
fn check(source: &str, valid: &[&str], invalid: &[&str]) {
    check_texts(&compiler().lark(source).unwrap(), source, valid, invalid);
}

#[test]
fn each_schema_keeps_its_own_layout() {
    let source = r#"start: %json {"type": "array"} ";" wide+
        wide: %json {"type": "array", "x-guidance": {"whitespace_pattern": " ", "item_separator": ","}}"#;
    check(source, &["[1, 2];[ 1 , 2 ][ ]"], &["[ 1];[]", "[];[  ]", "[]; []", "[];[] []"]);
}

#[test]
fn what_is_ignored_stays_out_of_a_schema() {
    let source = "start: \"a\" (\"b\" | %json {\"type\": \"array\"}) \"c\"\n%ignore \"_\"";
    check(source, &["a_[1]_c", "a_b_c", "a[]c"], &["a[_1]c", "a[1_]c"]);
    let nested = "start: \"<\" %lark {\n start: \"a\" %json {\"const\": [1]} \"b\" \"c\"\n %ignore \"_\"\n} %json true";
    check(nested, &["<a[1]_b_c2"], &["<a[_1]bc2", "<_a[1]bc2"]);
}

#[test]
fn a_directive_in_a_string_a_regex_or_a_comment_is_text() {
    check("start: \"%json \\\"\" /\\/%json/  // %json {\n | \"x\" # stop=", &["%json \"/%json", "x"], &[]);
}

#[test]
fn lenience_is_for_each_named_schema() {
    let (set, grammar) = (r#"{"type": "array", "uniqueItems": true, "maxItems": 2}"#, "start: @one | @set @set");
    let schemas =
        |is_lenient| [NamedSchema::new("one", r#"{"const": 1}"#), NamedSchema::new("set", set).lenient(is_lenient)];
    let (compiled, ignored) = compiler().lark_with_schemas(grammar, &schemas(true)).unwrap();
    assert_eq!(ignored, [vec![], vec!["uniqueItems"]]);
    check_texts(&compiled, grammar, &["1", "[1,1][]"], &["[1,1,1][]"]);
    let error = compiler().lark_with_schemas(grammar, &schemas(false)).unwrap_err();
    assert!(matches!(&error, Error::NamedSchema { name, cause } if name == "set" && cause.contains("uniqueItems")));
}

#[test]
fn an_unquoted_string_meets_its_schema_and_ends_at_its_closer() {
    for (schema, valid, invalid) in [
        ("true", ["\n</p>", "a \"b\"\n</ \\\n</p>"], ["a</p>\n</p>", "a"]),
        (r#"{"enum": ["a\"", "b", 1]}"#, ["a\"\n</p>", "b\n</p>"], ["1\n</p>", "\"b\"\n</p>"]),
        (r#"{"pattern": "^a\\s", "maxLength": 3}"#, ["a\n\n</p>", "a é\n</p>"], ["a bc\n</p>", "a\\n\n</p>"]),
    ] {
        let schemas = [NamedSchema::new("text", schema).unquoted("</p>", "\n</p>")];
        check_texts(&compiler().lark_with_schemas("start: @text", &schemas).unwrap().0, schema, &valid, &invalid);
    }
}

#[test]
fn a_call_follows_free_text_and_its_tokens_span_the_schemas_ends() {
    let pieces = ["hi", "<call>", "\n{\"", "args", "\":{\"", "a", "\":\"", "\"}}\n", "</call>"];
    let mut table: TokenTable = pieces.into_iter().collect();
    (0..=u8::MAX).for_each(|byte| table.push([byte]));
    let source = r#"start: TEXT | TEXT <[1]> "\n{\"args\":" @args "}\n" <[8]>
        TEXT: /(?s:.*)/"#;
    let schemas = [NamedSchema::new("args", r#"{"type": "object", "properties": {"a": {"type": "string"}}}"#)];
    let (mut grammar, _) = Compiler::new(Arc::new(table)).unwrap().lark_with_schemas(source, &schemas).unwrap();
    for token in 0..8 {
        assert!(allowed(&mut grammar).contains(&token), "{}", pieces[token as usize]);
        grammar.advance(token).unwrap();
        assert_eq!(grammar.status().unwrap() == Met, token == 0);
    }
    let mut forced = Vec::new();
    grammar.forced(&mut forced).unwrap();
    assert_eq!(forced, [8]);
    grammar.advance(8).unwrap();
    assert_eq!(grammar.status().unwrap(), Met);
}

#[test]
fn lazy_rules_suffixes_and_parameters_hold() {
    let head = "start: TEXT | head %json {\"const\": 1}\nhead[lazy]: TEXT \"<c>\"\nTEXT: /(?s:.*)/";
    check(head, &["a<c", "a<c>1"], &["a<c>", "a<c>2"]);
    check("start: word \"!\"\nword[suffix=\"END\", capture]: /[a-z]*/", &["abEND!"], &["ab!", "abENDEND!"]);
    let any_order = r#"start: rest::0
        rest::_: "" %if is_ones([0:2])
            | %json {"const": "a"} rest::set_bit(0) %if bit_clear(0)
            | %json {"const": null} rest::set_bit(1) %if bit_clear(1)"#;
    check(any_order, &["\"a\"null", "null\"a\""], &["null", "nullnull"]);
}

#[test]
fn no_forcing_allows_every_split() {
    let mut grammar = compiler().lark("%llguidance {\"no_forcing\": true}\nstart: \"abc\"").unwrap();
    assert_eq!(allowed(&mut grammar), [id("a"), id("ab"), id("abc")]);
}

#[test]
fn what_would_not_hold_is_refused() {
    for (source, cause) in [
        ("start: a\na[max_tokens=2]: /[a-x]{9}/", "line 2, `max_tokens=`"),
        ("start: w \"END\"\nw[capture, stop = \"END\"]: /.*/", "`stop=`"),
        ("start: %lark {\nstart[temperature=0.5]: /a+/\n}", "`temperature=`"),
        ("start: a \"b\"\na[lazy]: /x*/", "lazy rule"),
        ("%llguidance {\"no_forcng\": true}\nstart: \"a\"", "no_forcng"),
        ("start: \"a\" (\"b\" | %lark {\nstart: \"c\"\n})\n%ignore \" \"", "%ignore"),
        ("start: \"a\"\n | %json {\"maxLenght\": 1}", "line 2, the JSON Schema has the unknown"),
        ("start: \"a\" | %json {\"enum\": []}", "Unsatisfiable"),
        ("start: %json {\"type\":", "cannot be read as JSON"),
        ("start: A\nA: %json {}", "in a terminal"),
        ("start: @missing", "missing"),
        ("start: %json {\n\n} a\na: missing", "at 4("),
    ] {
        let message = compiler().lark(source).expect_err(cause).to_string();
        assert!(message.contains(cause) && !message.contains("lenient_schema"), "{cause}: {message}");
    }
}

/// Meets the grammar with `text`, or fails with the error that stopped it and the bytes that came before.
fn follow(source: &str, text: &str) -> Result<(), (usize, String)> {
    let mut grammar = compiler().lark(source).unwrap();
    for (index, byte) in text.bytes().enumerate() {
        grammar.advance(TokenId::from(byte)).map_err(|error| (index, error.to_string()))?;
    }
    assert_eq!(grammar.status().unwrap(), Met, "{source}");
    Ok(())
}

#[test]
fn a_grammar_whose_work_is_cubic_stops_early() {
    let padded = format!("start: s\ns: s s | \"x\" | \"y\"\n# {}", "-".repeat(5000));
    for (source, piece) in [
        (&padded[..], "x"),
        ("start: start \"+\" start | /[0-9]/", "+1"),
        ("start: \"x\" start start | \"x\" | \"y\"", "xx"),
        ("start: pair | \"x\" | \"y\" pair\npair: start start | start start start", "x"),
        ("start: /[xy]/ start start | \"x\"", "xx"),
        ("start: ((/[xy]/+)+)+", "x"),
    ] {
        let text = &piece[piece.len() - 1..];
        assert_eq!(follow(source, &(text.to_owned() + &piece.repeat(20))), Ok(()));
        let (bytes, message) = follow(source, &(text.to_owned() + &piece.repeat(300 / piece.len()))).unwrap_err();
        assert!(message.contains("ambiguous"), "{source} after {bytes} bytes: {message}");
    }
}

#[test]
fn other_grammars_go_on() {
    let json = r#"start: "[" ws "]" | "[" elements "]" | "\"" characters "\""
        elements: element | element "," elements
        element: ws start ws
        ws: "" | " " ws
        characters: "" | /[w-z]/ characters"#;
    for (source, text) in [
        (json, format!("[\"{}\", []]", "x".repeat(330))),
        ("start: start \"+\" term | term\nterm: term \"*\" /[0-9]/ | /[0-9]/", "1*2+".repeat(100) + "1"),
        ("start: sentence+\nsentence: /[xy]/+ \".\"?", "x".repeat(150)),
        ("start: (sum \";\")+\nsum: sum \"+\" sum | /[0-9]/", "1+2+3+4;".repeat(50)),
    ] {
        assert_eq!(follow(source, &text), Ok(()), "{source}");
    }
}
