//! The rules of strings.

use serde_json::Value;

use super::Writer;
use super::lark::{ANY, BLANKS, quoted};
use crate::format::kinds::Kinds;
use crate::format::layout::Notation;
use crate::format::pattern::{Unit, Units};
use crate::format::schema::Case;

const SINGLE_QUOTED: &str = r#"/'([^'\\\x00-\x1f]|\\['"\\nrt])*'/"#;

/// Whether any string meets `case`.
fn is_plain(case: &Case) -> bool {
    case.other_keywords(&["type", "nullable"]).next().is_none()
}

impl Writer<'_> {
    /// The strings of `case`, in the notation's quotes.
    pub(super) fn string(&mut self, case: &Case, notation: &Notation) -> String {
        if let Some(quote) = &notation.quote {
            return format!("{} {}", self.lark.exact(quote), self.unquoted_string(case, quote));
        }
        let mut options = vec![self.schema(case, Kinds::STRING, None)];
        if notation.is_pythonic && is_plain(case) {
            options.push(SINGLE_QUOTED.into());
        } else if notation.is_pythonic && case.other_keywords(&["type", "nullable", "enum", "const"]).next().is_none() {
            let words = case.listed().into_iter().flatten().filter_map(Value::as_str);
            let simple =
                words.filter(|word| !word.contains(|letter: char| letter.is_control() || "'\\".contains(letter)));
            options.extend(simple.map(|word| quoted(&format!("'{word}'"))));
        }
        self.lark.rule(options.join(" | "))
    }

    /// The strings of `case` as they are, and then `close`.
    pub(super) fn unquoted_string(&mut self, case: &Case, close: &[Unit]) -> String {
        let (padding, lead) = (close.leading_blanks().text(), close.lead());
        let rest = self.lark.exact(close.after_lead());
        let string = if !is_plain(case) {
            let text = lead.text();
            let (token, then) = (self.lark.exact(&lead[text.chars().count()..]), padding + &text);
            let until = self.turn.format.name_of(lead);
            format!("{} {token}", self.schema(case, Kinds::STRING, Some((until, then))))
        } else if close.marker().is_some() {
            self.lark.up_to(ANY, lead)
        } else {
            // A mere quote may be inside the string, unless what follows it could be taken for the string's end.
            let quote = quoted(&lead.text());
            self.lark.terminal(format!("({ANY} {quote}) & ~({ANY} {quote} {BLANKS} /[,)]/ {ANY})"))
        };
        format!("{string} {rest}")
    }
}
