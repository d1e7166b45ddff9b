//! Grammars on a small vocabulary.

mod after;
mod bad_input;
mod lark;
mod limits;
mod matching;
mod patterns;
mod schemas;

use std::sync::Arc;

use decode_core::{Constraint, ConstraintStatus, TokenId, TokenMask, TokenTable, Vocabulary};
use decode_grammar::{Compiler, Grammar};

const WORDS: [&str; 8] = ["{\"", "name", "\":", "\":\"", "\"}", "ab", "abc", "true"];
const END: TokenId = 256 + WORDS.len() as TokenId;
const TOOL: TokenId = END + 1;
/// Rows are wider than the vocabulary.
const ROW: usize = 320;

/// Every byte, then `WORDS`, then two special tokens.
fn vocabulary() -> Arc<TokenTable> {
    let mut table: TokenTable = (0..=255u8).map(|byte| [byte]).collect();
    WORDS.iter().for_each(|word| table.push(word));
    table.push_special("<|end|>");
    table.push_special("<|tool|>");
    Arc::new(table)
}

fn compiler() -> Compiler {
    Compiler::new(vocabulary()).unwrap()
}

fn id(text: &str) -> TokenId {
    let vocabulary = vocabulary();
    (0..END).find(|&token| vocabulary.bytes(token) == text.as_bytes()).unwrap()
}

fn allowed(grammar: &mut dyn Constraint) -> Vec<TokenId> {
    let mut mask = TokenMask::new(ROW);
    grammar.allowed(&mut mask).unwrap();
    mask.iter().collect()
}

#[track_caller]
fn check_texts(grammar: &Grammar, source: &str, valid: &[&str], invalid: &[&str]) {
    for text in valid {
        assert_eq!(status_after(grammar, text), ConstraintStatus::Met, "{text} under {source}");
    }
    for text in invalid {
        assert_ne!(status_after(grammar, text), ConstraintStatus::Met, "{text} under {source}");
    }
}

/// Where `text` stands when spelled with the longest allowed token at each point.
fn status_after(grammar: &(impl Constraint + Clone), text: &str) -> ConstraintStatus {
    let (vocabulary, mut grammar, mut rest) = (vocabulary(), grammar.clone(), text.as_bytes());
    while let [byte, ..] = *rest {
        let fitting = allowed(&mut grammar).into_iter().filter(|&token| rest.starts_with(vocabulary.bytes(token)));
        let token = fitting.max_by_key(|&token| vocabulary.bytes(token).len()).unwrap_or(byte.into());
        grammar.advance(token).unwrap();
        rest = &rest[vocabulary.bytes(token).len()..];
    }
    grammar.status().unwrap()
}
