//! Building the trie, compiling a schema, and the mask, fork and forced tokens along an answer.

use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use decode_core::{Constraint, TokenId, TokenMask, TokenTable, Vocabulary};
use decode_grammar::Compiler;

const SCHEMA: &str = r#"{
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "born": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 12}}
    },
    "required": ["name", "born", "tags"],
    "additionalProperties": false
}"#;
const ANSWER: &str = r#"{"name": "the old lighthouse", "born": "1874-03-09", "tags": ["stone", "tall", "white"]}"#;

/// Every byte, then words of three letters with and without a space: 35,408 tokens.
fn vocabulary() -> Arc<TokenTable> {
    let mut table: TokenTable = (0..=255u8).map(|byte| [byte]).collect();
    for number in 0..26 * 26 * 26 {
        let word = [26 * 26, 26, 1].map(|place| b'a' + (number / place % 26) as u8);
        table.push(word);
        table.push([b" ", &word[..]].concat());
    }
    Arc::new(table)
}

/// `ANSWER`, spelled with the longest allowed token at each point.
fn spell(grammar: &mut dyn Constraint, vocabulary: &TokenTable) -> Vec<TokenId> {
    let (mut rest, mut tokens) = (ANSWER.as_bytes(), Vec::new());
    while !rest.is_empty() {
        let mut mask = TokenMask::new(vocabulary.vocab_size());
        grammar.allowed(&mut mask).unwrap();
        let token = mask.iter().filter(|&token| rest.starts_with(vocabulary.bytes(token))).last().unwrap();
        grammar.advance(token).unwrap();
        rest = &rest[vocabulary.bytes(token).len()..];
        tokens.push(token);
    }
    tokens
}

fn grammar(c: &mut Criterion) {
    let vocabulary = vocabulary();
    let compiler = Compiler::new(vocabulary.clone()).unwrap();
    let start = compiler.json_schema(SCHEMA).unwrap();
    let mut end = start.clone();
    let tokens = spell(&mut end, &vocabulary);
    let mut mask = TokenMask::new(vocabulary.vocab_size());

    let mut group = c.benchmark_group("grammar");
    group.bench_function("trie", |b| b.iter(|| Compiler::new(vocabulary.clone())));
    group.bench_function("compile", |b| b.iter(|| compiler.json_schema(SCHEMA)));
    group.bench_function("fork", |b| b.iter(|| end.fork()));
    group.bench_function("forced", |b| b.iter(|| start.clone().forced(&mut Vec::new())));
    group.throughput(Throughput::Elements(tokens.len() as u64)).bench_function("mask_and_advance", |b| {
        b.iter(|| {
            let mut grammar = start.clone();
            tokens.iter().try_for_each(|&token| {
                mask.reset(vocabulary.vocab_size());
                grammar.allowed(&mut mask).and_then(|()| grammar.advance(token))
            })
        })
    });
}

criterion_group!(benches, grammar);
criterion_main!(benches);
