mod call;
mod literal;
mod matcher;
mod open_call;

use std::fmt;

use decode_core::{TextStream, TokenId};

use self::call::{CallReader, Progress, Source};
use self::matcher::{MAX_GAP, Match, Matcher, Outcome, Place};
use self::open_call::OpenCall;
use super::pattern::{Pattern, Unit, Units};
use super::turn::Start;
use super::{Delta, Turn};

/// Turns one sequence's tokens into [`Delta`]s as they come. Made by [`Turn::parser`].
///
/// It holds back only what may turn out to be a marker, so the deltas add up to the same reply however the text is cut
/// into tokens. It takes any tokens, whether a grammar chose them or not.
#[derive(Clone)]
pub struct Parser {
    turn: Turn,
    stream: TextStream,
    /// Output that is not yet understood.
    unread: Vec<Unit>,
    /// White space that belongs to the last marker, if it comes next.
    padding: Pattern,
    state: State,
    whole_calls: usize,
    sequence: usize,
}

#[derive(Clone)]
enum State {
    Between(After),
    Reasoning,
    Text,
    Call(Box<OpenCall>),
}

#[derive(Clone, Copy, PartialEq)]
enum After {
    Prompt,
    /// Reasoning, or a channel of text.
    Part,
    Call,
}

/// What a marker means.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Reasoning,
    Text,
    Call,
    EndOfPart,
    EndOfCalls,
    /// The end of the whole reply, which is text if anything follows it.
    Ending,
}

impl Parser {
    pub(super) fn new(turn: Turn, sequence: usize) -> Self {
        let state = match turn.start {
            Start::Fresh => State::Between(After::Prompt),
            Start::InReasoning => State::Reasoning,
            Start::AfterReasoning => State::Between(After::Part),
            Start::InText => State::Text,
        };
        let (stream, padding) = (TextStream::new(turn.format.vocabulary.clone()), turn.padding.clone());
        Self { turn, stream, unread: Vec::new(), padding, state, whole_calls: 0, sequence }
    }

    /// Takes the next token, and appends what it settles to `deltas`.
    pub fn push(&mut self, token: TokenId, deltas: &mut Vec<Delta>) {
        let (mut text, is_marker) = (String::new(), self.turn.is_marker(token));
        if is_marker {
            self.stream.finish(&mut text);
        } else {
            self.stream.push(token, &mut text);
        }
        self.push_text(&text, deltas);
        if self.turn.format.markers.contains(&token) {
            self.take(Unit::Token(token), deltas);
        }
    }

    /// Takes text that is not a whole token, such as the part of one that comes before a stop string.
    pub fn push_text(&mut self, text: &str, deltas: &mut Vec<Delta>) {
        text.chars().for_each(|letter| self.take(Unit::Char(letter), deltas));
    }

    /// Ends the sequence, and appends what was held back. A call that is not whole is [abandoned](Delta::Abandoned).
    pub fn finish(mut self, deltas: &mut Vec<Delta>) {
        let mut text = String::new();
        self.stream.finish(&mut text);
        self.push_text(&text, deltas);
        while self.step(true, deltas) {}
        if let State::Call(_) = self.state {
            deltas.push(Delta::Abandoned { index: self.whole_calls });
        }
    }

    pub(super) fn is_in_reasoning(&self) -> bool {
        matches!(self.state, State::Reasoning)
    }

    pub(super) fn may_be_in_a_marker(&self) -> bool {
        !self.unread.is_blank()
    }

    pub(super) fn has_met_a_call(&self) -> bool {
        self.whole_calls > 0 || matches!(self.state, State::Call(_))
    }

    pub(super) fn take(&mut self, unit: Unit, deltas: &mut Vec<Delta>) {
        self.unread.push(unit);
        while self.step(false, deltas) {}
    }

    /// Says whether it got any further.
    fn step(&mut self, is_last: bool, deltas: &mut Vec<Delta>) -> bool {
        if let (Some(&unit), Some(&expected)) = (self.unread.first(), self.padding.first()) {
            if unit == expected || (expected == Unit::Space && unit.is_blank()) {
                self.unread.remove(0);
                if let State::Call(call) = &mut self.state {
                    call.written.push(unit);
                }
                self.padding.drain(..usize::from(unit == expected));
            } else {
                self.padding.clear();
            }
            return true;
        }
        let place = match self.state {
            State::Call(_) => return self.step_in_call(is_last, deltas),
            _ if self.unread.is_empty() => return false,
            State::Between(_) => Place::BetweenParts,
            State::Reasoning | State::Text => Place::InText,
        };
        let matcher = Matcher { input: &self.unread, is_last, names: &self.turn.names, keys: &[] };
        let is_after_call = matches!(self.state, State::Between(After::Call));
        match matcher.choose(place, self.expected()) {
            Outcome::Wait => return false,
            Outcome::Found(Sign::Ending, found) => match &self.unread[found.len..] {
                rest if !rest.is_blank() || rest.len() > MAX_GAP => self.read_text(deltas),
                _ if is_last => self.unread.clear(),
                _ => return false,
            },
            Outcome::Found(sign, found) => self.follow(sign, found, deltas),
            Outcome::CutOff { label, is_past_lead } if is_past_lead || is_after_call => {
                if label == Sign::Call && is_past_lead {
                    deltas.push(Delta::Abandoned { index: self.whole_calls });
                }
                self.unread.clear();
            }
            Outcome::CutOff { .. } | Outcome::Nothing => self.read_text(deltas),
        }
        true
    }

    /// The markers that can come next.
    fn expected(&self) -> Vec<(Sign, &Pattern)> {
        let (layout, calls) = (&*self.turn.format.layout, self.turn.calls());
        let reasoning = layout.reasoning.as_ref();
        let mut expected = Vec::new();
        match self.state {
            State::Reasoning => expected.extend(reasoning.map(|reasoning| (Sign::EndOfPart, &reasoning.close))),
            State::Between(after) => {
                if let Some(calls) = calls.filter(|_| after == After::Call) {
                    expected.extend([(Sign::Ending, &calls.ending), (Sign::EndOfCalls, &calls.close)]);
                    expected.extend(calls.next.iter().map(|head| (Sign::Call, head)));
                }
                expected.push((Sign::Ending, &layout.text.ending));
                if let Some(reasoning) = reasoning.filter(|_| after == After::Prompt || layout.has_channels()) {
                    expected.extend([(Sign::Reasoning, &reasoning.open), (Sign::EndOfPart, &reasoning.close)]);
                }
                expected.extend(layout.text_opens().map(|open| (Sign::Text, open)));
                let heads = calls.into_iter().flat_map(|calls| calls.first.iter().chain(&calls.after_text));
                expected.extend(heads.map(|head| (Sign::Call, head)));
            }
            State::Text if !self.turn.has_content_grammar || layout.has_channels() => {
                expected.push((Sign::Ending, &layout.text.ending));
                expected.extend(layout.channel_break().map(|close| (Sign::EndOfPart, close)));
                expected.extend(calls.into_iter().flat_map(|calls| &calls.after_text).map(|head| (Sign::Call, head)));
            }
            State::Text | State::Call(_) => {}
        }
        expected.retain(|(_, pattern)| !pattern.is_blank());
        expected
    }

    fn follow(&mut self, sign: Sign, found: Match, deltas: &mut Vec<Delta>) {
        let marker: Vec<_> = self.unread.drain(..found.len).collect();
        self.padding = found.padding;
        self.state = match (sign, found.name, self.turn.calls()) {
            (Sign::Call, Some(tool), Some(calls)) => {
                let reader = CallReader::new(calls, self.turn.tools[tool].arguments(), found.id);
                let id = self.turn.call_id(self.sequence, self.whole_calls);
                let mut call = OpenCall::new(self.whole_calls, id, self.turn.names[tool].clone(), reader, marker);
                call.send(calls.end.contains(&Unit::Id), deltas);
                State::Call(Box::new(call))
            }
            (Sign::Reasoning, ..) => State::Reasoning,
            (Sign::EndOfPart, ..) => State::Between(After::Part),
            (Sign::EndOfCalls, ..) => State::Between(After::Call),
            _ => State::Text,
        };
    }

    /// Takes the first unread unit as text, or begins the text.
    fn read_text(&mut self, deltas: &mut Vec<Delta>) {
        if let State::Between(_) = self.state {
            let open = &self.turn.format.layout.text.open;
            (self.state, self.padding) = (State::Text, if open.is_blank() { open.clone() } else { Vec::new() });
            return;
        }
        let text = self.turn.spell(self.unread.remove(0));
        if !text.is_empty() {
            if self.is_in_reasoning() { Delta::Reasoning(text) } else { Delta::Content(text) }.join_to(deltas);
        }
    }

    fn step_in_call(&mut self, is_last: bool, deltas: &mut Vec<Delta>) -> bool {
        let (State::Call(call), Some(calls)) = (&mut self.state, self.turn.calls()) else { return false };
        let spell = |unit| self.turn.spell(unit);
        let source = Source { calls, input: &self.unread, is_last, names: &self.turn.names, spell: &spell };
        match call.reader.step(&source) {
            Progress::Wait => return false,
            Progress::Took { len, padding } => {
                call.written.extend(self.unread.drain(..len));
                call.send(calls.end.contains(&Unit::Id), deltas);
                self.padding = padding;
            }
            Progress::Ended(len) if call.is_valid() => {
                self.unread.drain(..len);
                call.send(false, deltas);
                self.whole_calls += 1;
                self.state = State::Between(After::Call);
            }
            // What is not a call is text, so that nothing is lost.
            Progress::Ended(_) | Progress::Broken => {
                deltas.push(Delta::Abandoned { index: self.whole_calls });
                let text: String = call.written.iter().copied().map(spell).collect();
                deltas.extend((!text.is_empty()).then_some(Delta::Content(text)));
                self.state = State::Text;
            }
        }
        true
    }
}

impl fmt::Debug for Parser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parser").field("whole_calls", &self.whole_calls).finish_non_exhaustive()
    }
}
