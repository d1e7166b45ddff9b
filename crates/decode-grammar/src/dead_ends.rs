//! Finds the symbols of a grammar that no text can complete. A parser that entered one would never get out.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use llguidance::api::ParserLimits;
use llguidance::earley::CGrammar;
use llguidance::earley::lexerspec::{LexemeIdx, LexerSpec};

use crate::error::{guarded, shorten};

/// The most lexemes, or bytes of a regular expression, that a part of a grammar may demand. llguidance works out all
/// the text that is forced at once.
pub(crate) const MAX_DEMANDED: usize = 100_000;

/// A symbol. Others are named by their index.
pub(crate) enum Definition<Lexeme> {
    Lexeme(Lexeme),
    Choice(Vec<Vec<usize>>),
}

impl<Lexeme> Definition<Lexeme> {
    pub(crate) fn options(&self) -> &[Vec<usize>] {
        match self {
            Self::Lexeme(_) => &[],
            Self::Choice(options) => options,
        }
    }
}

/// For each symbol, whether it derives some text. It is an error if the shortest such text is too long.
pub(crate) fn symbols_that_can_end(
    symbols: &[Definition<LexemeIdx>],
    lexer: &LexerSpec,
    limits: &ParserLimits,
) -> Result<Vec<bool>, String> {
    let mut automaton = guarded(|| lexer.to_regex_vec(&mut limits.clone()))?;
    // Knuth's form of Dijkstra's algorithm: an option's length is known once those of all its symbols are.
    let mut known = BinaryHeap::new();
    let (mut waiting, mut users) = (Vec::new(), vec![Vec::new(); symbols.len()]);
    for (symbol, definition) in symbols.iter().enumerate() {
        if let Definition::Lexeme(lexeme) = definition {
            let mut alone = lexer.alloc_lexeme_set();
            alone.add(*lexeme);
            if !automaton.initial_state(&alone).is_dead() {
                known.push((Reverse(1), symbol));
            }
        }
        for option in definition.options() {
            if option.is_empty() {
                known.push((Reverse(0), symbol));
            }
            for &used in option {
                users[used].push(waiting.len());
            }
            waiting.push(Waiting { symbol, unknown: option.len(), length: 0 });
        }
    }
    let mut can_end = vec![false; symbols.len()];
    while let Some((Reverse(length), symbol)) = known.pop() {
        if std::mem::replace(&mut can_end[symbol], true) {
            continue;
        }
        if length > MAX_DEMANDED {
            return Err(format!("a part of it cannot be met in under {MAX_DEMANDED} values, words and signs"));
        }
        for &user in &users[symbol] {
            let option = &mut waiting[user];
            (option.unknown, option.length) = (option.unknown - 1, option.length.saturating_add(length));
            if option.unknown == 0 {
                known.push((Reverse(option.length), option.symbol));
            }
        }
    }
    Ok(can_end)
}

/// An option of `symbol`, with the length of those of its symbols that are known.
struct Waiting {
    symbol: usize,
    unknown: usize,
    length: usize,
}

/// Refuses a grammar that llguidance has compiled, if a part of it can never be completed.
pub(crate) fn check(grammar: &CGrammar, limits: &ParserLimits) -> Result<(), String> {
    let (mut found, mut indices) = (vec![grammar.start()], HashMap::from([(grammar.start(), 0)]));
    let mut symbols = Vec::new();
    while let Some(&symbol) = found.get(symbols.len()) {
        let data = grammar.sym_data(symbol);
        let mut options = Vec::new();
        if data.is_nullable || !data.cond_nullable.is_empty() {
            options.push(Vec::new());
        }
        for &rule in &data.rules {
            let index_of = |&used| {
                *indices.entry(used).or_insert_with(|| {
                    found.push(used);
                    found.len() - 1
                })
            };
            options.push(grammar.rule_rhs(rule).0.iter().map(index_of).collect());
        }
        symbols.push(data.lexeme.map_or(Definition::Choice(options), Definition::Lexeme));
    }
    // The last one found is the innermost.
    match symbols_that_can_end(&symbols, grammar.lexer_spec(), limits)?.iter().rposition(|&can_end| !can_end) {
        None => Ok(()),
        Some(index) => Err(match symbols[index] {
            Definition::Lexeme(lexeme) => {
                format!("no text matches {}", shorten(&grammar.lexer_spec().lexeme_def_to_string(lexeme)))
            }
            Definition::Choice(_) => format!("the rule `{}` can never end", shorten(grammar.sym_name(found[index]))),
        }),
    }
}
