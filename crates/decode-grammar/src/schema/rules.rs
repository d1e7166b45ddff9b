//! A context-free grammar, from which all that can never be completed is removed before llguidance gets it.

use std::collections::{HashMap, HashSet};

use llguidance::derivre::{ExprRef, RegexAst};
use llguidance::earley::lexerspec::{LexemeClass, LexerSpec};
use llguidance::earley::{Grammar, SymIdx, SymbolProps};

use super::invalid;
use super::node::{Count, NodeId};
use crate::Result;
use crate::compiler::MAX_SYMBOLS;
use crate::dead_ends::Definition;
use crate::error::guarded;

pub(super) type Symbol = usize;

#[derive(Default)]
pub(super) struct Rules {
    symbols: Vec<Definition>,
    /// How many symbols the grammar's other schemas have.
    earlier: usize,
    lexemes: HashMap<ExprRef, Symbol>,
    /// The subschemas that symbols stand for.
    origins: HashMap<Symbol, NodeId>,
}

impl Rules {
    pub(super) fn after(earlier: usize) -> Self {
        Self { earlier, ..Self::default() }
    }

    pub(super) fn symbols(&self) -> &[Definition] {
        &self.symbols
    }

    fn define(&mut self, definition: Definition) -> Result<Symbol> {
        if self.earlier + self.symbols.len() == MAX_SYMBOLS {
            return Err(invalid(format!("its grammar would have over {MAX_SYMBOLS} symbols")));
        }
        self.symbols.push(definition);
        Ok(self.symbols.len() - 1)
    }

    pub(super) fn lexeme(&mut self, expression: ExprRef, lexer: &mut LexerSpec) -> Result<Symbol> {
        // One that matches nothing is not shared, so that an error can name the right place.
        if expression == ExprRef::NO_MATCH {
            return self.choice(Vec::new());
        }
        if let Some(&symbol) = self.lexemes.get(&expression) {
            return Ok(symbol);
        }
        let ast = RegexAst::ExprRef(expression);
        let lexeme = guarded(|| lexer.add_greedy_lexeme(String::new(), ast, false, None, usize::MAX));
        let symbol = self.define(Definition::Lexeme(lexeme.map_err(invalid)?))?;
        self.lexemes.insert(expression, symbol);
        Ok(symbol)
    }

    pub(super) fn choice(&mut self, options: Vec<Vec<Symbol>>) -> Result<Symbol> {
        self.define(Definition::Choice(options))
    }

    /// Gives a choice one more option.
    pub(super) fn add(&mut self, choice: Symbol, option: Vec<Symbol>) {
        match &mut self.symbols[choice] {
            Definition::Choice(options) => options.push(option),
            Definition::Lexeme(_) => unreachable!("a lexeme has no options"),
        }
    }

    pub(super) fn note_origin(&mut self, symbol: Symbol, node: NodeId) {
        self.origins.entry(symbol).or_insert(node);
    }

    /// `sequence`, `count` times over. Pairs are repeated half as often, so the rules grow with the count's digits.
    pub(super) fn repeat(&mut self, sequence: Vec<Symbol>, count: Count) -> Result<Symbol> {
        let once = self.choice(vec![sequence])?;
        let mut all = self.exactly(once, count.min)?;
        match count.max {
            Some(max) => all.extend(self.at_most(once, max - count.min)?),
            None => {
                let any = self.choice(vec![Vec::new()])?;
                self.add(any, vec![any, once]);
                all.push(any);
            }
        }
        self.choice(vec![all])
    }

    fn exactly(&mut self, once: Symbol, count: usize) -> Result<Vec<Symbol>> {
        if count < 2 {
            return Ok(vec![once; count]);
        }
        let pair = self.choice(vec![vec![once, once]])?;
        Ok([self.exactly(pair, count / 2)?, vec![once; count % 2]].concat())
    }

    fn at_most(&mut self, once: Symbol, count: usize) -> Result<Vec<Symbol>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        if count.is_multiple_of(2) {
            let some = [vec![once], self.at_most(once, count - 1)?].concat();
            return Ok(vec![self.choice(vec![Vec::new(), some])?]);
        }
        let pair = self.choice(vec![vec![once, once]])?;
        let mut all = self.at_most(pair, count / 2)?;
        all.push(self.choice(vec![Vec::new(), vec![once]])?);
        Ok(all)
    }

    /// The innermost subschema on a path of symbols that cannot end, from `root` down.
    pub(super) fn culprit(&self, can_end: &[bool], root: Symbol) -> Option<NodeId> {
        let (mut innermost, mut seen) = (None, HashSet::new());
        let mut next = Some(root);
        while let Some(symbol) = next {
            innermost = self.origins.get(&symbol).copied().or(innermost);
            seen.insert(symbol);
            let mut below = self.symbols[symbol].options().iter().flatten().copied();
            next = below.find(|below| !can_end[*below] && !seen.contains(below));
        }
        innermost
    }

    /// Lets `start` derive what `root` does, with only the options that can be completed.
    pub(super) fn emit(
        &self,
        can_end: &[bool],
        root: Symbol,
        grammar: &mut Grammar,
        start: SymIdx,
        class: LexemeClass,
        lexer: &LexerSpec,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let props = SymbolProps { grammar_id: class, ..SymbolProps::default() };
        let mut emitted: Vec<Option<SymIdx>> = vec![None; self.symbols.len()];
        let top = Definition::Choice(vec![vec![root]]);
        let mut unfinished = vec![(start, &top)];
        while let Some((left, definition)) = unfinished.pop() {
            if let Definition::Lexeme(lexeme) = definition {
                grammar.make_terminal(left, *lexeme, lexer)?;
            }
            for option in definition.options().iter().filter(|option| option.iter().all(|&symbol| can_end[symbol])) {
                let mut right = Vec::new();
                for &symbol in option {
                    right.push(*emitted[symbol].get_or_insert_with(|| {
                        let fresh = grammar.fresh_symbol_ext(&(self.earlier + symbol).to_string(), props.clone());
                        unfinished.push((fresh, &self.symbols[symbol]));
                        fresh
                    }));
                }
                grammar.add_rule(left, right)?;
            }
        }
        Ok(())
    }
}
