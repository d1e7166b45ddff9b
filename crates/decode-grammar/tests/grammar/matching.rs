use std::sync::Arc;

use decode_core::ConstraintStatus::{DeadEnd, Met, Unmet};
use decode_core::testing::HashLogits;
use decode_core::{Constraint, Decoder, FinishReason, Greedy, Plain, Stopper, TokenId, TokenTable, Vocabulary};
use decode_grammar::Compiler;

use crate::{END, ROW, TOOL, allowed, compiler, id, status_after, vocabulary};

const NAMED: &str = r#"{"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"],
    "additionalProperties": false}"#;

#[test]
fn each_kind_of_grammar_matches_its_language() {
    let compiler = compiler();
    let brackets = "start: \"(\" start \")\" | \"x\"";
    for (grammar, [met, unmet, dead_end]) in [
        (compiler.json_schema(NAMED), [r#"{"name": "é\n"}"#, r#"{"name":"a"#, r#"{"name":1"#]),
        (compiler.json_schema("true"), ["[1, {}]", "[1,", "[1,]"]),
        (compiler.regex(r"[0-9]{2}/\w+"), ["12/x", "12/", "123"]),
        (compiler.regex("^(yes|no)$"), ["no", "ye", "non"]),
        (compiler.regex("(?x) a  # first\n\tb"), ["ab", "", "a\t"]),
        (compiler.regex("🦀|🦞"), ["🦀", "", "🦐"]),
        (compiler.lark(brackets), ["((x))", "((x)", "(x))"]),
    ] {
        let grammar = grammar.unwrap();
        assert_eq!([met, unmet, dead_end].map(|text| status_after(&grammar, text)), [Met, Unmet, DeadEnd], "{met}");
    }
}

#[test]
fn json_white_space_is_bounded_unless_the_schema_says_otherwise() {
    let list = compiler().json_schema(r#"{"type": "array"}"#).unwrap();
    assert_eq!(
        ["[1,2, 3]", "[1,  ", "[\n", "[] "].map(|text| status_after(&list, text)),
        [Met, DeadEnd, DeadEnd, DeadEnd]
    );
    let free = compiler().json_schema(r#"{"type": "array", "x-guidance": {"whitespace_flexible": true}}"#).unwrap();
    assert_eq!(
        ["[\n  1\n]", "[ [ ] , { \"a\" : { } } ]", " []", "[] "].map(|text| status_after(&free, text)),
        [Met, Met, DeadEnd, DeadEnd]
    );
}

#[test]
fn annotations_and_properties_named_like_keywords_are_accepted() {
    let schema = r#"{"$schema": "http://json-schema.org/draft-04/schema#", "deprecated": true, "x-order": 1,
        "properties": {"not": {"const": {"title": 1}, "description": "d"}}, "required": ["not"], "type": "object"}"#;
    let grammar = compiler().json_schema(schema).unwrap();
    assert_eq!([r#"{"not":{"title":1}}"#, r#"{"not":{}"#].map(|text| status_after(&grammar, text)), [Met, DeadEnd]);
}

#[test]
fn special_tokens_never_match_text() {
    let compiler = compiler();
    for grammar in [compiler.regex("(?s:.*)"), compiler.regex(r"<\|end\|>|a"), compiler.lark("start: A\nA: ~/a/")] {
        let mut grammar = grammar.unwrap();
        let tokens = allowed(&mut grammar);
        assert!(tokens.contains(&id("<")) && tokens.iter().all(|&token| token < END), "{tokens:?}");
        grammar.advance(END).unwrap();
        assert_eq!(grammar.status().unwrap(), DeadEnd);
    }
}

#[test]
fn lark_can_ask_for_a_special_token() {
    let mut grammar = compiler().lark(r#"start: "ab" <|tool|> ("x" | <|tool|>)"#).unwrap();
    for token in [id("ab"), TOOL] {
        assert_eq!(allowed(&mut grammar), [token]);
        grammar.advance(token).unwrap();
    }
    assert_eq!(allowed(&mut grammar), [id("x"), TOOL]);
    grammar.advance(TOOL).unwrap();
    assert_eq!(grammar.status().unwrap(), Met);
}

#[test]
fn padded_ids_are_never_picked_and_any_set_of_end_tokens_works() {
    let grammar = compiler().regex("[a-c]{3}").unwrap();
    let cases = [(vec![], FinishReason::Complete), (vec![END, TOOL, id("a"), 300], FinishReason::EndToken)];
    for (end_tokens, reason) in cases {
        let model = HashLogits::new(1, ROW).bias(310, 50.0).bias(TOOL, 20.0).model();
        let stopper = Stopper::new(9).end_tokens(end_tokens).text(vocabulary());
        let output =
            Decoder::new(model).generate(&[0], Plain::new(Greedy, stopper).constraint(grammar.clone())).unwrap();
        let sequence = &output.sequences[0];
        assert_eq!((sequence.finish_reason, status_after(&grammar, &sequence.text)), (Some(reason), Met));
    }
}

#[test]
fn forced_tokens_are_the_only_ones_allowed_and_stop_where_a_token_could_join_on() {
    let (mut grammar, mut forced) = (compiler().json_schema(NAMED).unwrap(), Vec::new());
    grammar.forced(&mut forced).unwrap();
    assert_eq!(forced, [id("{\""), id("name")]);
    for token in forced {
        assert_eq!(allowed(&mut grammar), [token]);
        grammar.advance(token).unwrap();
    }
    assert_eq!(allowed(&mut grammar), [id("\""), id("\":"), id("\":\"")]);
}

#[test]
fn forced_text_follows_the_tokenizer_unless_it_is_wrong() {
    struct Splitting(Arc<TokenTable>, fn(&str) -> Vec<TokenId>);
    impl Vocabulary for Splitting {
        fn vocab_size(&self) -> usize {
            self.0.vocab_size()
        }
        fn bytes(&self, token: TokenId) -> &[u8] {
            self.0.bytes(token)
        }
        fn tokenize(&self, text: &str) -> Option<Vec<TokenId>> {
            Some(self.1(text))
        }
    }
    let grammar = |split| Compiler::new(Arc::new(Splitting(vocabulary(), split))).unwrap().regex("abc").unwrap();
    assert_eq!(allowed(&mut grammar(|text| text.bytes().map(Into::into).collect())), [id("a")]);
    assert_eq!(allowed(&mut grammar(|_| vec![9999])), [id("a"), id("ab"), id("abc")]);
}

#[test]
fn a_dead_end_is_an_answer() {
    for token in [id("z"), 310, TokenId::MAX] {
        let (mut grammar, mut forced) = (compiler().regex("[ab]cd").unwrap(), Vec::new());
        grammar.advance(token).unwrap();
        grammar.advance(id("a")).unwrap();
        grammar.forced(&mut forced).unwrap();
        assert_eq!((grammar.status().unwrap(), allowed(&mut grammar), forced), (DeadEnd, vec![], vec![]));
    }
    // No token spells the "x".
    let letters: TokenTable = ["a", "b"].into_iter().collect();
    let mut grammar = Compiler::new(Arc::new(letters)).unwrap().regex("axb").unwrap();
    grammar.advance(0).unwrap();
    assert_eq!((grammar.status().unwrap(), allowed(&mut grammar)), (DeadEnd, vec![]));
}

#[test]
fn forks_move_on_their_own() {
    let mut grammar = compiler().regex("x1|y2").unwrap();
    let mut fork = grammar.fork().unwrap();
    grammar.advance(id("x")).unwrap();
    fork.advance(id("y")).unwrap();
    assert_eq!((allowed(&mut grammar), allowed(&mut fork)), (vec![id("1")], vec![id("2")]));
}

#[test]
fn a_detached_copy_keeps_its_place_and_moves_to_another_thread() {
    let mut grammar = compiler().regex("x1|y2").unwrap();
    grammar.advance(id("y")).unwrap();
    let mut copy = grammar.detached();
    let status = std::thread::spawn(move || copy.advance(id("2")).and_then(|()| copy.status())).join().unwrap();
    assert_eq!((status.unwrap(), grammar.status().unwrap()), (Met, Unmet));
}

#[test]
fn threads_share_a_compiler() {
    let compiler = &compiler();
    std::thread::scope(|scope| {
        for text in ["x", "y"] {
            scope.spawn(move || assert_eq!(allowed(&mut compiler.regex(text).unwrap()), [id(text)]));
        }
    });
}

#[test]
fn literal_tokens_are_those_that_a_regex_of_the_text_forces() {
    let compiler = compiler();
    for text in ["", "ababc true", "name🦀", "<end>"] {
        let mut forced = Vec::new();
        compiler.regex(&format!("({text})")).unwrap().forced(&mut forced).unwrap();
        assert_eq!(compiler.literal_tokens(text).unwrap(), forced);
    }
    let letters = Compiler::new(Arc::new(TokenTable::from_iter(["a", "b"]))).unwrap();
    assert!(letters.literal_tokens("axb").unwrap_err().to_string().contains("cannot spell"));
}

#[test]
fn lark_forces_text_and_special_tokens_up_to_where_it_could_end() {
    let (mut grammar, mut forced) = (compiler().lark(r#"start: "a" "bc" <|tool|> "x" "y"?"#).unwrap(), Vec::new());
    grammar.forced(&mut forced).unwrap();
    assert_eq!(forced, [id("abc"), TOOL, id("x")]);
}

#[test]
fn forced_text_without_end_is_followed_a_token_at_a_time() {
    for source in [r#"start: /x+/ "x""#, "start: X\nX: \"x\"{1000000000}"] {
        assert_eq!(status_after(&compiler().lark(source).unwrap(), "xxx"), Unmet);
    }
}
