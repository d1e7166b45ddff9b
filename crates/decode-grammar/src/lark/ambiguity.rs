//! Spots the rules on which the parser's work for a token grows with the cube of the text's length.
//!
//! A sequence has a *loose joint* where one symbol can go on with text that could also begin the next, as in
//! `e "+" e`. The parser then follows every place that the joint could be. That is quadratic, like a rule that ends in
//! itself, and bearable for thousands of terminals. It turns cubic when what follows a loose joint has one too.
//! The test goes by the first bytes of terminals, so it is an estimate.

use std::collections::VecDeque;
use std::ops::BitOr;

use llguidance::api::ParserLimits;
use llguidance::earley::lexerspec::LexerSpec;

use crate::dead_ends::Definition;
use crate::error::guarded;

/// A set of bytes, in which those that differ only in their top bit are one.
type Bytes = u128;

pub(super) fn is_cubic(symbols: &[Definition], lexer: &LexerSpec, limits: &ParserLimits) -> Result<bool, String> {
    let of_lexemes = first_bytes(symbols, lexer, limits)?;
    let rules = Rules::new(symbols);
    let first = rules.settle(|first, symbol| {
        union(symbols[symbol].options().iter().map(|option| rules.start(first, option))) | of_lexemes[symbol]
    });
    // False for the symbols that begin with themselves by way of another, and for all that begin with those.
    let is_grounded = rules.settle(|is_grounded: &[bool], symbol| {
        let mut heads = symbols[symbol].options().iter().flat_map(|option| rules.heads(option));
        heads.all(|&head| head == symbol || is_grounded[head])
    });

    // What a complete symbol can go on with: first without its options that begin with itself, and then with them.
    let extensions: Vec<_> = (0..symbols.len()).map(|symbol| rules.extensions(symbol, &first, &is_grounded)).collect();
    let before_loop = |goes_on: &[Bytes], symbol: usize| {
        let bodies = symbols[symbol].options().iter().map(|option| without_loop(symbol, option));
        union(bodies.map(|body| rules.end(goes_on, body))) | extensions[symbol]
    };
    let goes_on = rules.settle(|goes_on, symbol| {
        let loops = symbols[symbol].options().iter().filter_map(|option| option.strip_prefix(&[symbol]));
        union(loops.map(|body| rules.start(&first, body))) | before_loop(goes_on, symbol)
    });

    // For each symbol, all that follows a loose joint in one of its options.
    let mut after_joints = vec![Vec::new(); symbols.len()];
    for (symbol, definition) in symbols.iter().enumerate() {
        let at_loop = before_loop(&goes_on, symbol);
        for option in definition.options() {
            let body = without_loop(symbol, option);
            let mut open = if body.len() < option.len() { at_loop } else { 0 };
            let joint = body.iter().position(|&next| {
                let is_loose = open & first[next] != 0;
                open = goes_on[next] | if rules.is_nullable[next] { open } else { 0 };
                is_loose
            });
            after_joints[symbol].extend_from_slice(&body[joint.unwrap_or(body.len())..]);
        }
    }
    let has_joint = rules.settle(|has_joint: &[bool], symbol| {
        !after_joints[symbol].is_empty() || symbols[symbol].options().iter().flatten().any(|&part| has_joint[part])
    });
    Ok(after_joints.iter().flatten().any(|&symbol| has_joint[symbol]))
}

/// For each symbol that is a lexeme, the bytes that it can begin with.
fn first_bytes(symbols: &[Definition], lexer: &LexerSpec, limits: &ParserLimits) -> Result<Vec<Bytes>, String> {
    let mut automaton = guarded(|| lexer.to_regex_vec(&mut limits.clone()))?;
    automaton.set_fuel(limits.step_lexer_fuel);
    let mut first = vec![0; symbols.len()];
    for (bytes, definition) in first.iter_mut().zip(symbols) {
        let Definition::Lexeme(lexeme) = definition else { continue };
        let mut alone = lexer.alloc_lexeme_set();
        alone.add(*lexeme);
        let start = automaton.initial_state(&alone);
        let possible = (0..=u8::MAX).filter(|&byte| !automaton.transition(start, byte).is_dead());
        *bytes = union(possible.map(|byte| 1 << (u32::from(byte) % Bytes::BITS)));
    }
    automaton.get_error().map_or(Ok(first), |error| Err(format!("its terminals are too complex: {error}")))
}

fn union(sets: impl Iterator<Item = Bytes>) -> Bytes {
    sets.fold(0, Bytes::bitor)
}

fn without_loop(symbol: usize, option: &[usize]) -> &[usize] {
    option.strip_prefix(&[symbol]).unwrap_or(option)
}

struct Rules<'a> {
    symbols: &'a [Definition],
    is_nullable: Vec<bool>,
    /// For each symbol, those whose options have it.
    users: Vec<Vec<usize>>,
}

impl<'a> Rules<'a> {
    fn new(symbols: &'a [Definition]) -> Self {
        let mut users = vec![Vec::new(); symbols.len()];
        for (user, definition) in symbols.iter().enumerate() {
            definition.options().iter().flatten().for_each(|&used| users[used].push(user));
        }
        let is_nullable = symbols.iter().map(|symbol| symbol.options().iter().any(Vec::is_empty)).collect();
        Self { symbols, is_nullable, users }
    }

    /// The least values for which each symbol's is what `update` makes of its parts'.
    fn settle<T: Copy + Default + PartialEq>(&self, update: impl Fn(&[T], usize) -> T) -> Vec<T> {
        let count = self.symbols.len();
        let (mut values, mut is_stale) = (vec![T::default(); count], vec![true; count]);
        let mut stale: VecDeque<_> = (0..count).rev().collect();
        while let Some(symbol) = stale.pop_front() {
            is_stale[symbol] = false;
            let value = update(&values, symbol);
            if std::mem::replace(&mut values[symbol], value) != value {
                stale.extend(self.users[symbol].iter().filter(|&&user| !std::mem::replace(&mut is_stale[user], true)));
            }
        }
        values
    }

    /// The symbols that the text of `sequence` can begin in.
    fn heads<'s>(&self, sequence: &'s [usize]) -> &'s [usize] {
        let solid = sequence.iter().position(|&symbol| !self.is_nullable[symbol]);
        &sequence[..solid.map_or(sequence.len(), |index| index + 1)]
    }

    fn start(&self, sets: &[Bytes], sequence: &[usize]) -> Bytes {
        union(self.heads(sequence).iter().map(|&symbol| sets[symbol]))
    }

    fn end(&self, sets: &[Bytes], sequence: &[usize]) -> Bytes {
        let solid = sequence.iter().rposition(|&symbol| !self.is_nullable[symbol]);
        union(sequence[solid.unwrap_or(0)..].iter().map(|&symbol| sets[symbol]))
    }

    /// What `symbol` can go on with because one option extends another, or begins with `symbol` by way of another rule.
    fn extensions(&self, symbol: usize, first: &[Bytes], is_grounded: &[bool]) -> Bytes {
        let mut options: Vec<_> = self.symbols[symbol].options().iter().collect();
        options.retain(|option| option.first() != Some(&symbol));
        options.sort_unstable();
        options.dedup();
        let singles = union(options.iter().filter(|option| option.len() == 1).map(|option| first[option[0]]));
        let mut bytes = 0;
        for (index, option) in options.iter().enumerate() {
            let longer = options[index + 1..].iter().map_while(|other| other.strip_prefix(&option[..]));
            bytes |= union(longer.map(|rest| self.start(first, rest)));
            let may_be_whole = |&head: &usize| !is_grounded[head] || first[head] & singles != 0;
            if let Some(head) = self.heads(option).iter().position(may_be_whole) {
                bytes |= self.start(first, &option[head + 1..]);
            }
        }
        bytes
    }
}
