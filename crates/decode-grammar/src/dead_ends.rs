//! Finds the symbols of a grammar that no text can complete. A parser that entered one would never get out.

use std::collections::HashMap;

use llguidance::api::ParserLimits;
use llguidance::earley::CGrammar;
use llguidance::earley::lexerspec::{LexemeIdx, LexerSpec};

use crate::error::{guarded, shorten};

/// A symbol. Others are named by their index.
pub(crate) enum Definition {
    Lexeme(LexemeIdx),
    Choice(Vec<Vec<usize>>),
}

impl Definition {
    pub(crate) fn options(&self) -> &[Vec<usize>] {
        match self {
            Self::Lexeme(_) => &[],
            Self::Choice(options) => options,
        }
    }
}

/// For each lexeme, whether some text matches it.
pub(crate) fn lexemes_that_match(lexer: &LexerSpec, limits: &ParserLimits) -> Result<Vec<bool>, String> {
    let mut automaton = guarded(|| lexer.to_regex_vec(&mut limits.clone()))?;
    let matches = |lexeme| {
        let mut alone = lexer.alloc_lexeme_set();
        alone.add(lexeme);
        !automaton.initial_state(&alone).is_dead()
    };
    Ok(lexer.all_lexemes().iter().map(matches).collect())
}

/// For each symbol, whether it derives some text.
pub(crate) fn symbols_that_can_end(symbols: &[Definition], matchable: &[bool]) -> Vec<bool> {
    // A choice can end once all the symbols of one of its options are known to.
    let mut known = Vec::new();
    let (mut waiting, mut users) = (Vec::new(), vec![Vec::new(); symbols.len()]);
    for (symbol, definition) in symbols.iter().enumerate() {
        if matches!(definition, Definition::Lexeme(lexeme) if matchable[lexeme.as_usize()]) {
            known.push(symbol);
        }
        for option in definition.options() {
            if option.is_empty() {
                known.push(symbol);
            }
            for &used in option {
                users[used].push(waiting.len());
            }
            waiting.push(Waiting { symbol, unknown: option.len() });
        }
    }
    let mut can_end = vec![false; symbols.len()];
    while let Some(symbol) = known.pop() {
        if std::mem::replace(&mut can_end[symbol], true) {
            continue;
        }
        for &user in &users[symbol] {
            let option = &mut waiting[user];
            option.unknown -= 1;
            if option.unknown == 0 {
                known.push(option.symbol);
            }
        }
    }
    can_end
}

/// An option of `symbol`, and how many of its symbols are not yet known to end.
struct Waiting {
    symbol: usize,
    unknown: usize,
}

/// Refuses a grammar that llguidance has compiled, if a part of it can never be completed. Returns its symbols.
pub(crate) fn check(grammar: &CGrammar, limits: &ParserLimits) -> Result<Vec<Definition>, String> {
    let (mut found, mut indices) = (vec![grammar.start()], HashMap::from([(grammar.start(), 0)]));
    // llguidance has a symbol for each use of a lexeme. The first stands for all.
    let (mut symbols, mut first_uses) = (Vec::new(), HashMap::new());
    while let Some(&symbol) = found.get(symbols.len()) {
        let data = grammar.sym_data(symbol);
        let mut options = Vec::new();
        if data.is_nullable || !data.cond_nullable.is_empty() {
            options.push(Vec::new());
        }
        for &rule in &data.rules {
            let index_of = |&used| {
                let used =
                    grammar.sym_data(used).lexeme.map_or(used, |lexeme| *first_uses.entry(lexeme).or_insert(used));
                *indices.entry(used).or_insert_with(|| {
                    found.push(used);
                    found.len() - 1
                })
            };
            options.push(grammar.rule_rhs(rule).0.iter().map(index_of).collect());
        }
        symbols.push(data.lexeme.map_or(Definition::Choice(options), Definition::Lexeme));
    }
    let matchable = lexemes_that_match(grammar.lexer_spec(), limits)?;
    // The last one found is the innermost.
    match symbols_that_can_end(&symbols, &matchable).iter().rposition(|&can_end| !can_end) {
        None => Ok(symbols),
        Some(index) => Err(match symbols[index] {
            Definition::Lexeme(lexeme) => {
                format!("no text matches {}", shorten(&grammar.lexer_spec().lexeme_def_to_string(lexeme)))
            }
            Definition::Choice(_) => format!("the rule `{}` can never end", shorten(grammar.sym_name(found[index]))),
        }),
    }
}
