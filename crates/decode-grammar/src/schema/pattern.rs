//! A schema's regular expressions, which may match anywhere in a string.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use llguidance::derivre::{JsonQuoteOptions, Regex, RegexAst, RegexBuilder};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

use super::node::NodeId;
use super::{BYTES_PER_STEP, Schema, formats};
use crate::Result;
use crate::regex::parse;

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
    start: Vec<u8>,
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
        match known.entry(source).or_insert_with(|| Pattern::new(&with_ascii_classes(source), Edge::Open)) {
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
                    let why = format!("is the unknown format `{}`", crate::error::shorten(name));
                    self.cannot_enforce(id, "format", &why)?;
                    continue;
                };
                let read = sources.iter().map(|source| Pattern::new(source, Edge::Anchored));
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
    fn new(source: &str, edges: Edge) -> Result<Rc<Self>, String> {
        let (hir, mut bytes) = (parse(source)?, 0);
        let start = match hir.kind() {
            HirKind::Concat(pieces) => match (pieces[0].kind(), pieces[1].kind()) {
                (HirKind::Look(Look::Start), HirKind::Literal(literal)) => literal.0.to_vec(),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        let ast = translate(&hir, edges, edges, &mut bytes)?;
        Ok(Rc::new(Self { ast, steps: 1 + bytes / BYTES_PER_STEP, start, matcher: RefCell::new(None) }))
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

/// In a schema, as in JavaScript, `\d` and `\w` are ASCII.
fn with_ascii_classes(source: &str) -> String {
    let (mut out, mut chars) = (String::new(), source.chars());
    while let Some(char) = chars.next() {
        if char != '\\' {
            out.push(char);
            continue;
        }
        match chars.next() {
            Some('d') => out.push_str("[0-9]"),
            Some('D') => out.push_str("[^0-9]"),
            Some('w') => out.push_str("[0-9A-Za-z_]"),
            Some('W') => out.push_str("[^0-9A-Za-z_]"),
            escaped => out.extend([char].into_iter().chain(escaped)),
        }
    }
    out
}

/// Where one end of an expression lies.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    /// At the pattern's end, with any text beyond it.
    Open,
    /// At the string's end.
    Anchored,
    Inside,
}

/// Adds the size of the result to `bytes`.
fn translate(hir: &Hir, start: Edge, end: Edge, bytes: &mut usize) -> Result<RegexAst, String> {
    let any_text_at = |edge| match edge {
        Edge::Open => RegexAst::Repeat(Box::new(RegexAst::Regex("(?s:.)".into())), 0, u32::MAX),
        _ => RegexAst::EmptyString,
    };
    *bytes += BYTES_PER_STEP;
    let body = match hir.kind() {
        HirKind::Capture(capture) => return translate(&capture.sub, start, end, bytes),
        HirKind::Alternation(options) => {
            let options = options.iter().map(|option| translate(option, start, end, bytes));
            return Ok(RegexAst::Or(options.collect::<Result<_, _>>()?));
        }
        HirKind::Concat(pieces) => return translate_sequence(pieces, start, end, bytes),
        HirKind::Look(Look::Start) if start != Edge::Inside => return Ok(any_text_at(end)),
        HirKind::Look(Look::End) if end != Edge::Inside => return Ok(any_text_at(start)),
        HirKind::Look(_) => return Err("it has a word boundary, or an anchor that is not at its end".into()),
        HirKind::Empty => RegexAst::EmptyString,
        HirKind::Literal(literal) => {
            *bytes += literal.0.len();
            RegexAst::ByteLiteral(literal.0.to_vec())
        }
        HirKind::Class(class) => translate_class(class, bytes),
        HirKind::Repetition(repetition) => {
            let once = translate(&repetition.sub, Edge::Inside, Edge::Inside, bytes)?;
            RegexAst::Repeat(Box::new(once), repetition.min, repetition.max.unwrap_or(u32::MAX))
        }
    };
    if start == Edge::Open || end == Edge::Open {
        return Ok(RegexAst::Concat(vec![any_text_at(start), body, any_text_at(end)]));
    }
    Ok(body)
}

fn translate_sequence(
    mut pieces: &[Hir],
    mut start: Edge,
    mut end: Edge,
    bytes: &mut usize,
) -> Result<RegexAst, String> {
    while let [first, rest @ ..] = pieces
        && start != Edge::Inside
        && matches!(first.kind(), HirKind::Look(Look::Start))
    {
        (pieces, start) = (rest, Edge::Anchored);
    }
    while let [rest @ .., last] = pieces
        && end != Edge::Inside
        && matches!(last.kind(), HirKind::Look(Look::End))
    {
        (pieces, end) = (rest, Edge::Anchored);
    }
    if pieces.is_empty() {
        return translate(&Hir::empty(), start, end, bytes);
    }
    let translated = pieces.iter().enumerate().map(|(index, piece)| {
        let start = if index == 0 { start } else { Edge::Inside };
        let end = if index + 1 == pieces.len() { end } else { Edge::Inside };
        translate(piece, start, end, bytes)
    });
    Ok(RegexAst::Concat(translated.collect::<Result<_, _>>()?))
}

fn translate_class(class: &Class, bytes: &mut usize) -> RegexAst {
    let mut leaf = |class: Class| {
        let source = Hir::class(class).to_string();
        *bytes += source.len();
        RegexAst::Regex(source)
    };
    let mut class = match class {
        Class::Unicode(class) => class.clone(),
        // A class of bytes is ASCII, or the pattern would not have parsed.
        Class::Bytes(class) => class.to_unicode_class().unwrap_or_else(ClassUnicode::empty),
    };
    let has = |char| class.iter().any(|range| (range.start()..=range.end()).contains(&char));
    if !has('\0') || (has('"') && has('\\')) {
        return leaf(Class::Unicode(class));
    }
    // When derivre escapes a class that has the control characters, it adds `\"` and `\\` unasked. So `[^"]` is
    // escaped in two parts, neither of which has them all.
    class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\0')]));
    RegexAst::Or(vec![RegexAst::Byte(0), leaf(Class::Unicode(class))])
}

fn escape(ast: &RegexAst, options: &JsonQuoteOptions) -> RegexAst {
    let each = |asts: &[RegexAst]| asts.iter().map(|ast| escape(ast, options)).collect();
    match ast {
        RegexAst::Or(asts) => RegexAst::Or(each(asts)),
        RegexAst::Concat(asts) => RegexAst::Concat(each(asts)),
        RegexAst::Repeat(once, min, max) => RegexAst::Repeat(Box::new(escape(once, options)), *min, *max),
        leaf => RegexAst::JsonQuote(Box::new(leaf.clone()), options.clone()),
    }
}
