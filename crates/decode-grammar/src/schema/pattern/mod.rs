//! A schema's regular expressions, which may match anywhere in a string.

mod classes;
mod language;
mod syntax;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use llguidance::derivre::{JsonQuoteOptions, Regex, RegexAst, RegexBuilder};

pub(super) use self::language::any_text;
use self::syntax::Expression;
use super::node::NodeId;
use super::{Schema, formats};
use crate::Result;

/// The most of derivre's fuel to spend on whether some text matches. llguidance allows the same.
const EMPTINESS_FUEL: u64 = 10_000;

/// How much of derivre's fuel counts as one step.
const FUEL_PER_STEP: u64 = 2;

pub(super) struct Pattern {
    /// Matches whole strings. Its leaves are literals and single classes.
    ast: RegexAst,
    /// The steps that it takes to hand `ast` to derivre.
    steps: usize,
    /// What every match begins with. It tells most `patternProperties` apart at no cost.
    start: Vec<char>,
    matcher: RefCell<Option<Regex>>,
}

#[derive(Default)]
pub(super) struct Cache<'a> {
    by_source: RefCell<HashMap<&'a str, Result<Rc<Pattern>, String>>>,
    by_format: RefCell<HashMap<&'a str, Vec<Rc<Pattern>>>>,
}

impl<'a> Schema<'a> {
    /// `None` if the pattern is ignored.
    pub(super) fn pattern(&self, node: NodeId, keyword: &str, source: &'a str) -> Result<Option<Rc<Pattern>>> {
        self.spend_on(source)?;
        let mut known = self.patterns.by_source.borrow_mut();
        let is_new = !known.contains_key(source);
        match known.entry(source).or_insert_with(|| Pattern::new(source)) {
            Ok(pattern) => {
                self.spend(if is_new { pattern.steps } else { 0 })?;
                Ok(Some(pattern.clone()))
            }
            Err(why) => self.cannot_enforce(node, keyword, &format!("cannot be used: {why}")).map(|()| None),
        }
    }

    pub(super) fn patterns_of(&self, parts: &[NodeId]) -> Result<Vec<Rc<Pattern>>> {
        let mut patterns = Vec::new();
        for &id in parts {
            if let Some(source) = self.nodes[id].pattern {
                patterns.extend(self.pattern(id, "pattern", source)?);
            }
        }
        Ok(patterns)
    }

    pub(super) fn formats_of(&self, parts: &[NodeId]) -> Result<Vec<Rc<Pattern>>> {
        let (mut known, mut patterns) = (self.patterns.by_format.borrow_mut(), Vec::new());
        for &id in parts {
            let Some(name) = self.nodes[id].format else { continue };
            if !known.contains_key(name) {
                let Some(sources) = formats::patterns(name) else {
                    // Zod gives each of its checks a name as a format, and says in a pattern what the name means.
                    if self.patterns_of(parts)?.is_empty() {
                        let name = crate::error::shorten(name);
                        let why = format!("is the unknown format `{name}`, with no `pattern` to say what it means");
                        self.cannot_enforce(id, "format", &why)?;
                    }
                    continue;
                };
                let read = sources.iter().map(|source| Pattern::new(&format!("^(?:{source})$")));
                known.insert(name, read.collect::<Result<_, _>>().map_err(super::invalid)?);
            }
            patterns.extend_from_slice(&known[name]);
        }
        Ok(patterns)
    }

    pub(super) fn spend_fuel(&self, fuel: u64) -> Result<()> {
        self.spend(usize::try_from(fuel / FUEL_PER_STEP).unwrap_or(usize::MAX))
    }
}

impl Pattern {
    fn new(source: &str) -> Result<Rc<Self>, String> {
        let expression = syntax::parse(source)?;
        let start = match (&expression, expression.parts()) {
            (Expression::Sequence(_), [Expression::Start, rest @ ..]) => {
                rest.iter().map_while(Expression::character).collect()
            }
            _ => Vec::new(),
        };
        let (ast, steps) = language::strings(&expression)?;
        Ok(Rc::new(Self { ast, steps, start, matcher: RefCell::new(None) }))
    }

    pub(super) fn matches(&self, text: &str, schema: &Schema<'_>) -> Result<bool> {
        let mut matcher = self.matcher.borrow_mut();
        let matcher = match &mut *matcher {
            Some(matcher) => matcher,
            empty => {
                let built = build(&self.ast, schema)?;
                empty.insert(built.ok_or_else(|| super::invalid("a pattern is too complex"))?)
            }
        };
        let mut state = matcher.initial_state();
        schema.spend_on(text)?;
        for byte in text.bytes() {
            let before = matcher.cost();
            state = matcher.transition(state, byte);
            schema.spend_fuel(matcher.cost() - before)?;
        }
        Ok(matcher.is_accepting(state))
    }

    /// Whether one text could match all of `patterns`. True where that is too hard to tell.
    pub(super) fn may_have_text(patterns: &[Rc<Self>], schema: &Schema<'_>) -> Result<bool> {
        let [.., one, other] = patterns else { return Ok(true) };
        schema.spend(1)?;
        if one.start.iter().zip(&other.start).any(|(one, other)| one != other) {
            return Ok(false);
        }
        schema.spend(patterns.iter().map(|pattern| pattern.steps).sum())?;
        let all = patterns.iter().map(|pattern| pattern.ast.clone()).collect();
        Ok(build(&RegexAst::And(all), schema)?.is_none_or(|mut regex| !regex.always_empty()))
    }

    pub(super) fn unescaped(&self, schema: &Schema<'_>) -> Result<RegexAst> {
        schema.spend(self.steps)?;
        Ok(self.ast.clone())
    }

    /// The same texts as JSON writes them, without the quotes around them.
    pub(super) fn escaped(&self, options: &JsonQuoteOptions) -> RegexAst {
        escape(&self.ast, options)
    }
}

/// `None` if the fuel ran out.
fn build(ast: &RegexAst, schema: &Schema<'_>) -> Result<Option<Regex>> {
    let mut builder = RegexBuilder::new();
    let expression = builder.mk(ast).map_err(|error| super::invalid(error.to_string()))?;
    let regex = builder.into_regex_limited(expression, EMPTINESS_FUEL).ok();
    schema.spend_fuel(regex.as_ref().map_or(EMPTINESS_FUEL, Regex::cost))?;
    Ok(regex)
}

/// A complement stays outside the escapes, as it is only ever intersected with texts that are escaped.
fn escape(ast: &RegexAst, options: &JsonQuoteOptions) -> RegexAst {
    let each = |asts: &[RegexAst]| asts.iter().map(|ast| escape(ast, options)).collect();
    match ast {
        RegexAst::Or(asts) => RegexAst::Or(each(asts)),
        RegexAst::And(asts) => RegexAst::And(each(asts)),
        RegexAst::Not(inner) => RegexAst::Not(Box::new(escape(inner, options))),
        RegexAst::Concat(asts) => RegexAst::Concat(each(asts)),
        RegexAst::Repeat(once, min, max) => RegexAst::Repeat(Box::new(escape(once, options)), *min, *max),
        leaf => RegexAst::JsonQuote(Box::new(leaf.clone()), options.clone()),
    }
}
