//! The lexemes of strings.

use std::collections::HashMap;
use std::rc::Rc;

use llguidance::JsonCompileOptions;
use llguidance::derivre::{ExprRef, JsonQuoteOptions, RegexAst};
use serde_json::Value;

use super::cases::Case;
use super::node::{Count, Types};
use super::pattern::{Pattern, any_text};
use super::rules::Symbol;
use super::writer::Writer;
use super::{Schema, Unquoted};
use crate::Result;

/// A `\u` escape of one character: anything but a surrogate, or a pair of them.
const UNICODE_ESCAPE: &str =
    r"\\u(?i-u:[0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2}|d[89ab][0-9a-f]{2}\\(?-i:u)d[c-f][0-9a-f]{2})";

/// How characters are written.
pub(super) struct Spelling {
    options: JsonQuoteOptions,
    /// Whether a string with no pattern may write any character as a `\u` escape, and not only a control character.
    escapes_any: bool,
    /// By whether any character may be escaped.
    characters: HashMap<bool, ExprRef>,
    patterns: HashMap<*const Pattern, ExprRef>,
}

impl Spelling {
    pub(super) fn new(layout: &JsonCompileOptions) -> Self {
        let mut options = JsonQuoteOptions::with_unicode_raw();
        if let Some(escapes) = &layout.json_allowed_escapes {
            options.allowed_escapes.clone_from(escapes);
        }
        let escapes_any = layout.json_allow_general_unicode_escapes && options.is_allowed(b'u');
        Self { options, escapes_any, characters: HashMap::new(), patterns: HashMap::new() }
    }
}

/// A key is spelled in one way, so that it cannot pass for another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Key,
    Value,
    /// Outside JSON, with no quotes and no escapes.
    Text,
}

impl<'a> Schema<'a> {
    pub(super) fn string_meets(&self, text: &str, length: Count, patterns: &[Rc<Pattern>]) -> Result<bool> {
        for pattern in patterns {
            if !pattern.matches(text, self)? {
                return Ok(false);
            }
        }
        self.spend_on(text)?;
        Ok(length.contains(text.chars().count()))
    }

    /// Whether the string `text` meets `case`.
    pub(super) fn has_string(&self, case: &Case<'a>, text: &str) -> Result<bool> {
        if case.literal.is_some_and(|literal| literal != text) {
            return Ok(false);
        }
        let patterns = [self.patterns_of(&case.parts)?, self.formats_of(&case.parts)?].concat();
        self.string_meets(text, self.count(&case.parts, |node| node.length), &patterns)
    }
}

impl<'a> Writer<'_, 'a> {
    /// The strings of `case`.
    pub(super) fn strings(&mut self, case: &Case<'a>, role: Role) -> Result<RegexAst> {
        let (schema, is_text) = (self.schema, role == Role::Text);
        if let Some(Value::String(text)) = case.literal {
            let literal = if is_text { RegexAst::Literal(text.clone()) } else { self.string(text) };
            return Ok(if schema.has_string(case, text)? { literal } else { RegexAst::NoMatch });
        }
        let length = schema.count(&case.parts, |node| node.length);
        if length.is_empty() {
            return Ok(RegexAst::NoMatch);
        }
        let mut all = Vec::new();
        for pattern in [schema.patterns_of(&case.parts)?, schema.formats_of(&case.parts)?].concat() {
            all.push(if is_text { pattern.unescaped(schema)? } else { self.matches_of(&pattern)? });
        }
        if all.is_empty() || length.min > 0 || length.max.is_some() {
            let character = match role {
                Role::Text => RegexAst::Regex("(?s:.)".into()),
                _ => self.character(self.spelling.escapes_any && role == Role::Value && all.is_empty())?,
            };
            let max = length.max.map_or(u32::MAX, |max| max as u32);
            all.push(RegexAst::Repeat(Box::new(character), length.min as u32, max));
        }
        Ok(if is_text { RegexAst::And(all) } else { quoted(RegexAst::And(all)) })
    }

    /// The strings of the whole schema, as plain text.
    pub(super) fn unquoted_string(&mut self, Unquoted { until, then }: Unquoted<'_>) -> Result<Symbol> {
        let mut strings = Vec::new();
        for case in self.schema.exclusive_cases(&[Schema::ROOT])? {
            if case.types.has(Types::STRING) {
                strings.push(self.strings(&case, Role::Text)?);
            }
        }
        let mut all = vec![RegexAst::Or(strings)];
        if !until.is_empty() {
            let with_until = RegexAst::Concat(vec![any_text(0), RegexAst::Literal(until.into()), any_text(0)]);
            all.push(RegexAst::Not(Box::new(with_until)));
        }
        self.lexeme(&RegexAst::Concat(vec![RegexAst::And(all), RegexAst::Literal(then.into())]))
    }

    /// Every spelling of `text` that a lexeme could allow, in quotes.
    pub(super) fn string(&self, text: &str) -> RegexAst {
        quoted(self.escaped(RegexAst::Literal(text.into())))
    }

    /// What `pattern` matches, without quotes.
    pub(super) fn matches_of(&mut self, pattern: &Rc<Pattern>) -> Result<RegexAst> {
        let key = Rc::as_ptr(pattern);
        if !self.spelling.patterns.contains_key(&key) {
            let expression = self.expression(&pattern.escaped(&self.spelling.options))?;
            self.spelling.patterns.insert(key, expression);
        }
        Ok(RegexAst::ExprRef(self.spelling.patterns[&key]))
    }

    fn character(&mut self, escapes_any: bool) -> Result<RegexAst> {
        if !self.spelling.characters.contains_key(&escapes_any) {
            let mut spellings = vec![self.escaped(RegexAst::Regex("(?s:.)".into()))];
            if escapes_any {
                spellings.push(RegexAst::Regex(UNICODE_ESCAPE.into()));
            }
            let expression = self.expression(&RegexAst::Or(spellings))?;
            self.spelling.characters.insert(escapes_any, expression);
        }
        Ok(RegexAst::ExprRef(self.spelling.characters[&escapes_any]))
    }

    fn escaped(&self, text: RegexAst) -> RegexAst {
        RegexAst::JsonQuote(Box::new(text), self.spelling.options.clone())
    }
}

pub(super) fn quoted(text: RegexAst) -> RegexAst {
    RegexAst::Concat(vec![RegexAst::Byte(b'"'), text, RegexAst::Byte(b'"')])
}
