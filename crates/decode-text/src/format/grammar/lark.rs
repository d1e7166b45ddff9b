//! Writes rules in llguidance's dialect of Lark.

use std::collections::HashMap;
use std::fmt::Write;

use decode_core::TokenId;
use serde_json::Value;

use crate::format::pattern::{Unit, Units};
use crate::format::turn::ID_LENGTH;

/// Any text.
pub(super) const ANY: &str = "/(?s:.*)/";
pub(super) const BLANKS: &str = r"/[ \t\r\n]*/";
/// The name of an argument that the schema leaves open.
pub(super) const PLAIN_NAME: &str = "/[A-Za-z_][A-Za-z0-9_]{0,63}/";
pub(super) const NOTHING: &str = r#""""#;

/// A grammar that is being written. Its methods return expressions, and name each one that they make only once.
pub(super) struct Lark<'a> {
    source: String,
    names: HashMap<(&'static str, String), String>,
    count: usize,
    end_tokens: &'a [TokenId],
}

impl<'a> Lark<'a> {
    pub(super) fn new(end_tokens: &'a [TokenId]) -> Self {
        Self { source: String::new(), names: HashMap::new(), count: 0, end_tokens }
    }

    pub(super) fn finish(mut self, start: &str) -> String {
        self.define("start", start);
        self.source
    }

    /// A name to [`define`](Self::define) later, for a rule that refers to itself.
    pub(super) fn reserve(&mut self) -> String {
        self.count += 1;
        format!("r{}", self.count)
    }

    pub(super) fn define(&mut self, name: &str, body: &str) {
        _ = writeln!(self.source, "{name}: {}", if body.trim().is_empty() { NOTHING } else { body });
    }

    pub(super) fn rule(&mut self, body: String) -> String {
        self.named("", body, |name| name)
    }

    /// A lexeme that ends as soon as it matches.
    pub(super) fn lazy(&mut self, body: String) -> String {
        self.named("[lazy]", body, |name| name)
    }

    /// A lexeme that takes all it can, in which `&` and `~` may be used.
    pub(super) fn terminal(&mut self, body: String) -> String {
        self.named(" ", body, |name| name.to_uppercase())
    }

    fn named(&mut self, attribute: &'static str, body: String, case: fn(String) -> String) -> String {
        let key = (attribute, body);
        if let Some(name) = self.names.get(&key) {
            return name.clone();
        }
        let name = case(self.reserve());
        self.define(&format!("{name}{}", attribute.trim()), &key.1);
        self.names.insert(key, name.clone());
        name
    }

    /// Any one of `options`, or `None` if there are none.
    pub(super) fn choice(&mut self, options: Vec<String>) -> Option<String> {
        let or_nothing = |option: &String| if option.trim().is_empty() { NOTHING.into() } else { option.clone() };
        (!options.is_empty()).then(|| self.rule(options.iter().map(or_nothing).collect::<Vec<_>>().join(" | ")))
    }

    /// Exactly `pattern`, up to any end token in it.
    ///
    /// Each character is a lexeme. The lexer does not go back, so longer ones that begin alike would hide each other.
    pub(super) fn exact(&mut self, pattern: &[Unit]) -> String {
        let unit = |unit: &Unit| match *unit {
            Unit::Char(letter) => quoted(&letter.to_string()),
            Unit::Token(token) => format!("<[{token}]>"),
            Unit::Id => format!("/[A-Za-z0-9]{{{ID_LENGTH}}}/"),
            Unit::Index => "/[0-9]{1,3}/".into(),
            Unit::Space => r#"(" " | "\n")? (" " | "\n")?"#.into(),
            Unit::Name | Unit::Key => PLAIN_NAME.into(),
        };
        let body: Vec<_> = pattern.iter().take_while(|unit| !self.is_end(unit)).map(unit).collect();
        if body.len() > 1 { self.rule(body.join(" ")) } else { body.concat() }
    }

    /// `pattern`, or nothing.
    pub(super) fn optional(&mut self, pattern: &[Unit]) -> String {
        match self.exact(pattern) {
            nothing if nothing.is_empty() => nothing,
            exact => format!("({exact})?"),
        }
    }

    /// `before`, which is a regular expression, up to and with the first `lead`.
    pub(super) fn up_to(&mut self, before: &str, lead: &[Unit]) -> String {
        match lead {
            [Unit::Token(token)] => format!("{before} <[{token}]>"),
            [text @ .., Unit::Token(token)] => {
                format!("{} <[{token}]>", self.terminal(format!("{before} {}", quoted(&text.text()))))
            }
            text => self.lazy(format!("{before} {}", quoted(&text.text()))),
        }
    }

    /// Whether a sequence would end inside `pattern`.
    pub(super) fn ends_in(&self, pattern: &[Unit]) -> bool {
        pattern.iter().any(|unit| self.is_end(unit))
    }

    fn is_end(&self, unit: &Unit) -> bool {
        matches!(unit, Unit::Token(token) if self.end_tokens.contains(token))
    }
}

/// `text` as one lexeme.
pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', r"\u007f")
}
