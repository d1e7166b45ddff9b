//! Rewrites one value as JSON while it comes, from JSON, Python's notation or one with quotes of its own.

use serde_json::Value;

use super::matcher::{Matcher, Outcome, Place};
use crate::format::layout::Notation;
use crate::format::pattern::{Unit, Units, chars};

/// It checks only as much as it takes to find the value's end. The whole is checked as JSON afterwards.
#[derive(Clone, Default)]
pub(super) struct Literal {
    /// The closing brackets that are owed.
    brackets: Vec<char>,
    expects_key: bool,
    inside: Inside,
}

#[derive(Clone, Default)]
enum Inside {
    #[default]
    Nothing,
    /// A string with escapes, which this character ends.
    Quotes(char),
    /// A string between the notation's own quotes.
    OwnQuotes,
    /// A number or a constant.
    Word(String),
    BareKey(String),
}

/// What one step did with the input.
pub(super) enum Step {
    /// It took this many units, and goes on.
    Took(usize),
    /// It took this many, which ended the value.
    Ended(usize),
    Wait,
    Broken,
}

impl Literal {
    /// Reads the start of the matcher's input, which is not empty. `spell` gives a unit as text.
    pub(super) fn step(
        &mut self,
        matcher: &Matcher<'_>,
        notation: &Notation,
        spell: &dyn Fn(Unit) -> String,
        json: &mut String,
    ) -> Step {
        let unit = matcher.input[0];
        if let (Inside::Nothing | Inside::OwnQuotes, Some(quote)) = (&self.inside, &notation.quote) {
            match matcher.choose(Place::InText, [((), quote)]) {
                Outcome::Wait | Outcome::CutOff { .. } => return Step::Wait,
                Outcome::Found((), found) => {
                    json.push('"');
                    if matches!(self.inside, Inside::OwnQuotes) {
                        return self.end_of_part(found.len);
                    }
                    self.inside = Inside::OwnQuotes;
                    return Step::Took(found.len);
                }
                Outcome::Nothing => {}
            }
        }
        match (&mut self.inside, unit) {
            (Inside::Nothing, unit) if unit.is_blank() => Step::Took(1),
            (Inside::Nothing, Unit::Char(letter)) => self.begin(letter, notation, json),
            (Inside::Quotes(quote), Unit::Char(letter)) if letter == *quote => {
                json.push('"');
                self.end_of_part(1)
            }
            (Inside::Quotes(_), Unit::Char('\\')) => escape(matcher.input, json),
            (Inside::Quotes(_) | Inside::OwnQuotes, unit) => {
                push_escaped(&spell(unit), json);
                Step::Took(1)
            }
            (Inside::BareKey(key), Unit::Char(':')) => {
                json.push_str(&Value::from(key.trim_end()).to_string());
                self.end_of_part(0)
            }
            (Inside::BareKey(key), Unit::Char(letter)) => {
                key.push(letter);
                Step::Took(1)
            }
            (Inside::Word(word), Unit::Char(letter)) if is_in_word(letter) => {
                word.push(letter);
                Step::Took(1)
            }
            (Inside::Word(word), _) => {
                let Some(word) = json_word(word) else { return Step::Broken };
                json.push_str(word);
                self.end_of_part(0)
            }
            _ => Step::Broken,
        }
    }

    fn begin(&mut self, letter: char, notation: &Notation, json: &mut String) -> Step {
        match letter {
            '{' | '[' => {
                self.brackets.push(if letter == '{' { '}' } else { ']' });
                self.expects_key = letter == '{';
                json.push(letter);
            }
            '}' | ']' if self.brackets.last() == Some(&letter) => {
                self.brackets.pop();
                json.push(letter);
                return self.end_of_part(1);
            }
            ',' | ':' if !self.brackets.is_empty() => {
                self.expects_key = letter == ',' && self.brackets.last() == Some(&'}');
                json.extend([letter, ' ']);
            }
            '"' | '\'' => {
                self.inside = Inside::Quotes(letter);
                json.push('"');
            }
            _ if self.expects_key && notation.has_bare_keys => self.inside = Inside::BareKey(letter.into()),
            _ if is_in_word(letter) => self.inside = Inside::Word(letter.into()),
            _ => return Step::Broken,
        }
        Step::Took(1)
    }

    fn end_of_part(&mut self, taken: usize) -> Step {
        (self.inside, self.expects_key) = (Inside::Nothing, false);
        if self.brackets.is_empty() { Step::Ended(taken) } else { Step::Took(taken) }
    }
}

/// The JSON for `text`, if that is one whole value.
pub(super) fn whole_value(text: &str, notation: &Notation) -> Option<(String, Value)> {
    // The space ends a number.
    let units = chars(&format!("{text} "));
    let (mut literal, mut json, mut input) = (Literal::default(), String::new(), &units[..]);
    while !input.is_empty() {
        let matcher = Matcher { input, is_last: true, names: &[], keys: &[] };
        match literal.step(&matcher, notation, &|unit| [unit].text(), &mut json) {
            Step::Took(taken) => input = &input[taken..],
            Step::Ended(taken) if input[taken..].is_blank() => {
                return serde_json::from_str(&json).ok().map(|value| (json, value));
            }
            _ => break,
        }
    }
    None
}

/// Appends `text` as the inside of a JSON string.
pub(super) fn push_escaped(text: &str, json: &mut String) {
    let quoted = Value::from(text).to_string();
    json.push_str(&quoted[1..quoted.len() - 1]);
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "+-.".contains(letter)
}

fn json_word(word: &str) -> Option<&str> {
    match word {
        "true" | "True" => Some("true"),
        "false" | "False" => Some("false"),
        "null" | "None" => Some("null"),
        number => number.parse::<serde_json::Number>().is_ok().then_some(number),
    }
}

/// Reads the escape that `input` begins with, which is JSON's or Python's.
fn escape(input: &[Unit], json: &mut String) -> Step {
    let Some(&kind) = input.get(1) else { return Step::Wait };
    let digits = match kind.char() {
        Some('x') => 2,
        Some('U') => 8,
        Some('\'') => {
            json.push('\'');
            return Step::Took(2);
        }
        Some(letter @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u')) => {
            json.extend(['\\', letter]);
            return Step::Took(2);
        }
        // In Python such a backslash stays.
        _ => {
            json.push_str(r"\\");
            return Step::Took(1);
        }
    };
    let Some(code) = input.get(2..2 + digits) else { return Step::Wait };
    let Some(letter) = u32::from_str_radix(&code.text(), 16).ok().and_then(char::from_u32) else { return Step::Broken };
    push_escaped(&letter.to_string(), json);
    Step::Took(2 + digits)
}
