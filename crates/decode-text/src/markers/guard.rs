//! Puts marks into a client's text, so that the only whole names in what a template writes are its own.
//!
//! A mark follows every character that could begin a marker, and not only whole names, since a template can join two
//! texts, change their case or take a part out.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Markers, Span, first_word};
use crate::template::probe::leading_tag;
use crate::{Chat, big_integer};

// Unicode keeps these noncharacters for a program's own use.
const MARK: char = '\u{fdd0}';
/// With a digit after it, stands for a client's own `MARK` or `ESCAPE`.
const ESCAPE: char = '\u{fdd1}';
/// Comes before the number of a part of a chat.
pub(crate) const LABEL: char = '\u{fdd2}';

/// The words of tools that templates act on, and that must reach them unchanged.
const KEYWORDS: [&str; 15] = [
    "type",
    "function",
    "name",
    "description",
    "parameters",
    "properties",
    "required",
    "items",
    "enum",
    "object",
    "array",
    "string",
    "number",
    "integer",
    "boolean",
];

/// Whether a template must pass this character on as it is, where Python would escape it.
pub(crate) fn is_own_character(character: char) -> bool {
    [MARK, ESCAPE, LABEL].contains(&character)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    /// The model's own text, in which the markers of an answer stay whole.
    Answer,
    /// A text that a template may put between brackets of its own, as in `<{{ key }}>`.
    Name,
    /// A `Name`, unless it is one of the `KEYWORDS`.
    Schema,
}

pub(crate) struct Guard<'a> {
    pub(crate) markers: &'a Markers,
    /// The tags that the template may look for. One that is no marker stays whole.
    pub(crate) tags: &'a HashSet<String>,
}

impl Guard<'_> {
    pub(crate) fn mark_chat(&self, chat: &Chat) -> Chat {
        let mut marked = chat.clone();
        marked.messages.iter_mut().filter_map(Value::as_object_mut).for_each(|message| self.mark_message(message));
        marked.tools.iter_mut().flatten().for_each(|tool| self.mark_value(tool, Kind::Schema));
        marked.variables.values_mut().for_each(|value| self.mark_value(value, Kind::Text));
        marked
    }

    /// The whole markers of a marked text, and the text without its marks, in which their places are.
    pub(crate) fn unmark(&self, marked: &str) -> (Vec<Span>, String) {
        let (mut spans, mut text, mut done) = (Vec::new(), String::with_capacity(marked.len()), 0);
        // A name of one character has its mark after it.
        for (place, token) in self.markers.find(marked).filter(|(place, _)| !marked[place.end..].starts_with(MARK)) {
            text.push_str(&without_marks(&marked[done..place.start]));
            spans.push((text.len()..text.len() + place.len(), token));
            done = place.end;
            text.push_str(&marked[place]);
        }
        (spans, text + &without_marks(&marked[done..]))
    }

    fn mark_message(&self, message: &mut Map<String, Value>) {
        let is_answer = message.get("role").is_some_and(|role| role == "assistant");
        for (key, value) in message {
            match key.as_str() {
                "tool_calls" => value.as_array_mut().into_iter().flatten().for_each(|call| self.mark_call(call)),
                "name" | "tool_call_id" => self.mark_value(value, Kind::Name),
                _ => self.mark_value(value, if is_answer { Kind::Answer } else { Kind::Text }),
            }
        }
    }

    fn mark_call(&self, call: &mut Value) {
        for (key, value) in call.as_object_mut().into_iter().flatten() {
            match value {
                Value::Object(function) => function.values_mut().for_each(|value| self.mark_value(value, Kind::Name)),
                _ => self.mark_value(value, if key == "id" { Kind::Name } else { Kind::Text }),
            }
        }
    }

    fn mark_value(&self, value: &mut Value, kind: Kind) {
        match value {
            _ if big_integer(value).is_some() => {}
            Value::String(text) => *text = self.mark(text, kind),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mark_value(item, kind)),
            Value::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    self.mark_value(&mut value, kind);
                    fields.insert(self.mark(&key, kind), value);
                }
            }
            _ => {}
        }
    }

    fn mark(&self, text: &str, kind: Kind) -> String {
        let is_name = kind == Kind::Name || (kind == Kind::Schema && !KEYWORDS.contains(&text));
        let could_end_a_marker = is_name && self.markers.words.contains(first_word(text));
        let (mut marked, mut kept_until) = (String::with_capacity(text.len()), 0);
        for (place, character) in text.char_indices() {
            match character {
                MARK => marked.extend([ESCAPE, '0']),
                ESCAPE => marked.extend([ESCAPE, '1']),
                _ => marked.push(character),
            }
            let mut needs_mark = place == 0 && could_end_a_marker;
            if place >= kept_until && self.markers.first_characters.contains(&character) {
                match self.markers.at_start(&text[place..]) {
                    Some((length, token)) if kind == Kind::Answer && self.markers.of_answers.contains(&token) => {
                        kept_until = place + length;
                    }
                    Some(_) => needs_mark = true,
                    None => needs_mark |= self.could_begin_a_marker(character, &text[place..]),
                }
            }
            if needs_mark {
                marked.push(MARK);
            }
        }
        marked
    }

    /// A mark after every such letter or space would break the words that templates compare.
    fn could_begin_a_marker(&self, character: char, rest: &str) -> bool {
        let is_sign = !character.is_alphanumeric() && !character.is_whitespace() && character != '_';
        is_sign && !leading_tag(rest).is_some_and(|tag| self.tags.contains(tag))
    }
}

fn without_marks(marked: &str) -> String {
    let text = marked.replace(MARK, "");
    let escape = |digit| format!("{ESCAPE}{digit}");
    text.replace(&escape(0), &MARK.to_string()).replace(&escape(1), &ESCAPE.to_string())
}
