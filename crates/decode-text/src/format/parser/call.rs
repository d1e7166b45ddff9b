//! Reads the arguments of one call, and rewrites them as a JSON object.

use serde_json::Value;

use super::literal::{Literal, Step, push_escaped, whole_value};
use super::matcher::{Match, Matcher, Outcome, Place};
use crate::format::kinds::Kinds;
use crate::format::layout::{Calls, Members, Notation};
use crate::format::pattern::{Pattern, Unit, Units, chars};
use crate::format::tools::Arguments;

#[derive(Clone)]
pub(super) struct CallReader {
    arguments: Arguments,
    state: State,
    /// The arguments so far.
    pub(super) json: String,
    /// The model's own id, once it has come.
    pub(super) id: Option<String>,
}

#[derive(Clone)]
enum State {
    /// In arguments that are one object.
    Object(Literal),
    AfterObject,
    BeforeKey {
        is_first: bool,
    },
    /// In a value that shows its own end, which `close` follows.
    Literal {
        literal: Literal,
        close: Pattern,
    },
    /// In a string that runs up to `close`.
    String {
        close: Pattern,
    },
    /// In what may be a string or one of `others`. Only its whole text tells.
    Undecided {
        text: String,
        others: Kinds,
        close: Pattern,
    },
    AfterValue {
        close: Pattern,
    },
}

pub(super) enum Progress {
    /// It took `len` units. If `padding` comes next, that is to be dropped.
    Took {
        len: usize,
        padding: Pattern,
    },
    /// It took this many units, and the call is whole.
    Ended(usize),
    Wait,
    Broken,
}

fn took(len: usize) -> Progress {
    Progress::Took { len, padding: Vec::new() }
}

/// What a step reads.
pub(super) struct Source<'a> {
    pub(super) calls: &'a Calls,
    pub(super) input: &'a [Unit],
    pub(super) is_last: bool,
    pub(super) names: &'a [String],
    pub(super) spell: &'a dyn Fn(Unit) -> String,
}

impl Source<'_> {
    fn matcher<'a>(&'a self, skipped: usize, keys: &'a [String]) -> Matcher<'a> {
        Matcher { input: &self.input[skipped..], is_last: self.is_last, names: self.names, keys }
    }
}

impl CallReader {
    pub(super) fn new(calls: &Calls, arguments: Arguments, id: Option<String>) -> Self {
        let (state, json) = match calls.members {
            Some(_) => (State::BeforeKey { is_first: true }, "{".into()),
            None => (State::Object(Literal::default()), String::new()),
        };
        Self { arguments, state, json, id }
    }

    /// With the last input, waiting means that the call is cut off.
    pub(super) fn step(&mut self, source: &Source<'_>) -> Progress {
        let (notation, matcher) = (&source.calls.notation, source.matcher(0, &[]));
        match &mut self.state {
            State::AfterObject => match matcher.choose(Place::BetweenParts, [((), &source.calls.end)]) {
                Outcome::Wait => Progress::Wait,
                Outcome::Found((), found) => self.end(found),
                Outcome::CutOff { .. } => Progress::Ended(source.input.len()),
                Outcome::Nothing => Progress::Ended(0),
            },
            _ if source.input.is_empty() => Progress::Wait,
            State::Object(literal) | State::Literal { literal, .. } => {
                match literal.step(&matcher, notation, source.spell, &mut self.json) {
                    _ if !self.json.is_empty() && !self.json.starts_with('{') => Progress::Broken,
                    Step::Took(len) => took(len),
                    Step::Ended(len) => self.end_value(len, notation),
                    Step::Wait => Progress::Wait,
                    Step::Broken => Progress::Broken,
                }
            }
            State::AfterValue { close } => match matcher.choose(Place::BetweenParts, [((), close)]) {
                Outcome::Found((), found) => {
                    self.state = State::BeforeKey { is_first: false };
                    took(found.len)
                }
                Outcome::Wait | Outcome::CutOff { .. } => Progress::Wait,
                Outcome::Nothing => Progress::Broken,
            },
            &mut State::BeforeKey { is_first } => self.key(is_first, source),
            State::String { close } | State::Undecided { close, .. } => {
                match end_of_string(close, source, &self.arguments.names) {
                    Outcome::Found((), found) => self.end_value(found.len, notation),
                    Outcome::Wait | Outcome::CutOff { .. } => Progress::Wait,
                    Outcome::Nothing => {
                        let piece = (source.spell)(source.input[0]);
                        match &mut self.state {
                            State::Undecided { text, .. } => text.push_str(&piece),
                            _ => push_escaped(&piece, &mut self.json),
                        }
                        took(1)
                    }
                }
            }
        }
    }

    fn key(&mut self, is_first: bool, source: &Source<'_>) -> Progress {
        let Some(members) = &source.calls.members else { return Progress::Broken };
        let end = if is_first { &members.end_of_none } else { &source.calls.end };
        let candidates = before_values(members, is_first).chain([(None, end.clone())]);
        let (wrapper, found) = match source.matcher(0, &self.arguments.names).choose(Place::BetweenParts, candidates) {
            Outcome::Found(Some(wrapper), found) => (&members.wrappers[wrapper], found),
            Outcome::Found(None, found) => {
                self.json.push('}');
                return self.end(found);
            }
            Outcome::CutOff { label: None, is_past_lead: true } => {
                self.json.push('}');
                return Progress::Ended(source.input.len());
            }
            Outcome::Wait | Outcome::CutOff { .. } => return Progress::Wait,
            Outcome::Nothing => return Progress::Broken,
        };
        let key = found.key.unwrap_or_default();
        let close = wrapper.close.replace(&[Unit::Key], &chars(&key));
        let kinds = match wrapper.kinds & self.arguments.kinds_of(&key) {
            Kinds::NONE => wrapper.kinds,
            kinds => kinds,
        };
        self.json += &format!("{}{}: ", if is_first { "" } else { ", " }, Value::from(key));
        self.state = if close.is_blank() || !kinds.has(Kinds::STRING) {
            State::Literal { literal: Literal::default(), close }
        } else if kinds == Kinds::STRING {
            self.json.push('"');
            State::String { close }
        } else {
            State::Undecided { text: String::new(), others: kinds - Kinds::STRING, close }
        };
        Progress::Took { len: found.len, padding: found.padding }
    }

    fn end_value(&mut self, len: usize, notation: &Notation) -> Progress {
        match std::mem::replace(&mut self.state, State::BeforeKey { is_first: false }) {
            State::Object(_) => self.state = State::AfterObject,
            State::Literal { close, .. } => self.state = State::AfterValue { close },
            State::Undecided { text, others, .. } => {
                let other = whole_value(&text, notation).filter(|(_, value)| others.has(Kinds::of(value)));
                self.json += &other.map_or_else(|| Value::from(text).to_string(), |(json, _)| json);
            }
            _ => self.json.push('"'),
        }
        took(len)
    }

    fn end(&mut self, found: Match) -> Progress {
        self.id = self.id.take().or(found.id);
        Progress::Ended(found.len)
    }
}

/// All that can come before a value, each with the index of its wrapper.
fn before_values(members: &Members, is_first: bool) -> impl Iterator<Item = (Option<usize>, Pattern)> {
    let wrappers = members.wrappers.iter().enumerate();
    wrappers.map(move |(index, wrapper)| (Some(index), members.before_value(is_first, wrapper)))
}

/// A string without escapes can hold its own `close`. It ends only where another argument or the call's end follows.
fn end_of_string(close: &[Unit], source: &Source<'_>, keys: &[String]) -> Outcome<()> {
    let (calls, outcome) = (source.calls, source.matcher(0, keys).choose(Place::InText, [((), close)]));
    let (Outcome::Found((), found), Some(members)) = (&outcome, &calls.members) else { return outcome };
    let mut followers: Vec<_> = before_values(members, false).map(|(_, pattern)| pattern).collect();
    match calls.end.marker() {
        Some(_) => followers.push(calls.end.clone()),
        // A bracket alone is common in a string.
        None => followers.extend(calls.next.iter().chain([&calls.close]).map(|after| [&calls.end[..], after].concat())),
    }
    match source.matcher(found.len, keys).choose(Place::BetweenParts, followers.iter().map(|pattern| ((), pattern))) {
        Outcome::Found(..) | Outcome::CutOff { .. } => outcome,
        other => other,
    }
}
