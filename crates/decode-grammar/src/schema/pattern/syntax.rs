//! Reads a regular expression of ECMA-262, as with the `u` flag, which is what JSON Schema asks for.
//!
//! What that flag forbids and every dialect reads alike is taken too: a backslash before any punctuation, a brace or
//! `]` that stands for itself, and a `-` beside a class escape.

use regex_syntax::hir::ClassUnicode;

use super::classes;
use crate::MAX_SOURCE_BYTES;

const MAX_GROUP_DEPTH: usize = 250;

pub(super) enum Expression {
    Class(ClassUnicode),
    Sequence(Vec<Self>),
    Either(Vec<Self>),
    Repeat { once: Box<Self>, min: u32, max: Option<u32> },
    Start,
    End,
    Lookahead { body: Box<Self>, is_negative: bool },
}

impl Expression {
    pub(super) fn parts(&self) -> &[Self] {
        match self {
            Self::Sequence(parts) | Self::Either(parts) => parts,
            Self::Repeat { once: part, .. } | Self::Lookahead { body: part, .. } => std::slice::from_ref(part),
            Self::Class(_) | Self::Start | Self::End => &[],
        }
    }

    /// The bytes in its shortest match.
    pub(super) fn shortest(&self) -> usize {
        match self {
            Self::Class(class) => class.minimum_len().unwrap_or(1),
            Self::Sequence(parts) => parts.iter().map(Self::shortest).fold(0, usize::saturating_add),
            Self::Either(options) => options.iter().map(Self::shortest).min().unwrap_or(0),
            Self::Repeat { once, min, .. } => once.shortest().saturating_mul(*min as usize),
            Self::Start | Self::End | Self::Lookahead { .. } => 0,
        }
    }

    /// The character that it stands for, if there is just one.
    pub(super) fn character(&self) -> Option<char> {
        let Self::Class(class) = self else { return None };
        let [range] = class.ranges() else { return None };
        (range.start() == range.end()).then(|| range.start())
    }
}

pub(super) fn parse(source: &str) -> Result<Expression, String> {
    crate::regex::check_classes(source, "pP")?;
    let mut reader = Reader { rest: source, flags: Flags::default(), depth: 0 };
    // JavaScript keeps a pattern's flags beside it. Python and Rust, whose patterns end up in schemas, put them first.
    if let Some((letters, rest)) = source.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
        && let Some(flags) = reader.flags.with(letters)
    {
        (reader.rest, reader.flags) = (rest, flags);
    }
    let expression = reader.either()?;
    if reader.rest.is_empty() { Ok(expression) } else { Err("it has a `)` that closes no group".into()) }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) ignores_case: bool,
    dot_matches_all: bool,
}

impl Flags {
    /// After modifiers such as `i` or `i-s`.
    fn with(mut self, letters: &str) -> Option<Self> {
        let mut is_on = true;
        for letter in letters.chars() {
            match letter {
                'i' => self.ignores_case = is_on,
                's' => self.dot_matches_all = is_on,
                '-' if is_on => is_on = false,
                _ => return None,
            }
        }
        Some(self)
    }
}

pub(super) struct Reader<'a> {
    pub(super) rest: &'a str,
    pub(super) flags: Flags,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let char = chars.next()?;
        self.rest = chars.as_str();
        Some(char)
    }

    /// Moves past the next `closer`, and returns what came before it.
    pub(super) fn until(&mut self, closer: char) -> Option<&'a str> {
        let (inside, rest) = self.rest.split_once(closer)?;
        self.rest = rest;
        Some(inside)
    }

    fn either(&mut self) -> Result<Expression, String> {
        let mut options = vec![self.sequence()?];
        while self.eat("|") {
            options.push(self.sequence()?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { Expression::Either(options) })
    }

    fn sequence(&mut self) -> Result<Expression, String> {
        let mut terms = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            terms.push(self.term()?);
        }
        let sequence = Expression::Sequence(terms);
        // Repetitions multiply, and the lexer needs a state for each byte.
        if sequence.shortest() > MAX_SOURCE_BYTES {
            return Err(crate::regex::too_long());
        }
        Ok(sequence)
    }

    fn term(&mut self) -> Result<Expression, String> {
        if self.quantifier()?.is_some() {
            return Err("it has a repetition with nothing to repeat".into());
        }
        let atom = match self.next() {
            Some('^') => return Ok(Expression::Start),
            Some('$') => return Ok(Expression::End),
            Some('(') => self.group()?,
            Some('.') => Expression::Class(classes::dot(self.flags.dot_matches_all)),
            Some('[') => Expression::Class(self.bracketed()?),
            Some('\\') => Expression::Class(self.escape()?.class(self.flags)),
            char => Expression::Class(classes::Member::Code(char.unwrap_or_default().into()).class(self.flags)),
        };
        let Some((min, max)) = self.quantifier()? else { return Ok(atom) };
        // A lazy repetition matches the same texts.
        self.eat("?");
        Ok(Expression::Repeat { once: Box::new(atom), min, max })
    }

    fn quantifier(&mut self) -> Result<Option<(u32, Option<u32>)>, String> {
        for (sign, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(counts));
            }
        }
        let Some(inside) = self.rest.strip_prefix('{') else { return Ok(None) };
        let after = inside.trim_start_matches(|char: char| char.is_ascii_digit() || char == ',');
        let counts = &inside[..inside.len() - after.len()];
        let (min, max) = counts.split_once(',').unwrap_or((counts, counts));
        let Some(rest) = after.strip_prefix('}').filter(|_| !counts.is_empty() && !max.contains(',')) else {
            return Ok(None);
        };
        if min.is_empty() {
            return Err(format!("`{{,{max}}}` is no repetition in ECMA-262; write `{{0,{max}}}`"));
        }
        self.rest = rest;
        // No text is as long as a count that overflows.
        let (min, max) = (min.parse().unwrap_or(u32::MAX), max.parse().ok());
        if max.is_some_and(|max| max < min) {
            return Err("it has a repetition whose counts are out of order".into());
        }
        Ok(Some((min, max)))
    }

    fn group(&mut self) -> Result<Expression, String> {
        if self.depth == MAX_GROUP_DEPTH {
            return Err(format!("its groups are nested more than {MAX_GROUP_DEPTH} deep"));
        }
        let outer = self.flags;
        let is_negative = self.eat("?!");
        let is_lookahead = is_negative || self.eat("?=");
        if !is_lookahead {
            self.group_prefix()?;
        }
        self.depth += 1;
        let body = self.either()?;
        (self.depth, self.flags) = (self.depth - 1, outer);
        if !self.eat(")") {
            return Err("it has an unclosed group".into());
        }
        Ok(if is_lookahead { Expression::Lookahead { body: Box::new(body), is_negative } } else { body })
    }

    /// Moves past a group's name or modifiers.
    fn group_prefix(&mut self) -> Result<(), String> {
        if self.eat("?<=") || self.eat("?<!") {
            return Err("it has a lookbehind".into());
        }
        if self.eat("?<") || self.eat("?P<") {
            let is_name = |name: &&str| name.chars().all(|char| char.is_alphanumeric() || "_$".contains(char));
            self.until('>').filter(is_name).ok_or("it has a group with a malformed name")?;
        } else if self.eat("?") {
            let flags = self.until(':').and_then(|letters| self.flags.with(letters));
            self.flags = flags.ok_or("it has a `(?` that ECMA-262 does not know, or a flag other than `i` and `s`")?;
        }
        Ok(())
    }
}
