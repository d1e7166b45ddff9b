//! Writes the grammar of a reply: its reasoning, then text or calls.

mod calls;
mod lark;
mod members;
mod strings;
mod values;

use std::collections::HashMap;

use self::calls::Lead;
use self::lark::{ANY, BLANKS, Lark};
use super::pattern::{Unit, Units};
use super::turn::Start;
use super::{ToolChoice, Turn};
use crate::{Error, Result};

/// What a reply may be, for decode-grammar's `Compiler::lark_with_schemas`. Made by [`Turn::grammar`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ReplyGrammar {
    /// The rules, in llguidance's dialect of Lark.
    pub lark: String,
    /// What the rules refer to as `@name`.
    pub schemas: Vec<ValueSchema>,
    /// The keywords of the tools' schemas that the rules leave out. Compiling the `schemas` may drop more.
    pub dropped_keywords: Vec<String>,
}

/// The JSON Schema of a value among a tool's arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ValueSchema {
    /// What the rules call it.
    pub name: String,
    /// The schema, as JSON text.
    pub schema: String,
    /// The place among the tools of the first one that needs it.
    pub tool: usize,
    /// Whether a keyword that cannot be enforced is an error.
    pub is_strict: bool,
    /// For a string without quotes or escapes: a text that it must not hold, and the text that follows it.
    pub unquoted: Option<(String, String)>,
}

pub(super) fn write(turn: &Turn) -> Result<ReplyGrammar> {
    let mut writer = Writer {
        turn,
        lark: Lark::new(&turn.end_tokens),
        schemas: Vec::new(),
        dropped_keywords: Vec::new(),
        arguments: Vec::new(),
        tool: 0,
        values: HashMap::new(),
        depth: 0,
    };
    writer.write_arguments()?;
    let start = writer.reply()?;
    Ok(ReplyGrammar {
        lark: writer.lark.finish(&start),
        schemas: writer.schemas,
        dropped_keywords: writer.dropped_keywords,
    })
}

struct Writer<'a> {
    turn: &'a Turn,
    lark: Lark<'a>,
    schemas: Vec<ValueSchema>,
    dropped_keywords: Vec<String>,
    /// For each tool that may be called, its name and the rule of its arguments.
    arguments: Vec<(&'a str, String)>,
    /// The tool whose arguments are being written.
    tool: usize,
    /// The rules of values, by what they were made from.
    values: HashMap<String, String>,
    depth: usize,
}

impl Writer<'_> {
    fn must_call(&self) -> bool {
        matches!(self.turn.choice, ToolChoice::Required | ToolChoice::Function(_))
    }

    /// Whether the reply may be any text.
    fn is_free(&self) -> bool {
        !self.must_call() && !self.turn.has_content_grammar
    }

    /// How a marker that begins a part is to be written. Beside free text, it has to be told from that.
    fn lead_of_part(&self) -> Lead {
        if self.is_free() && !self.turn.format.layout.has_channels() { Lead::After(BLANKS) } else { Lead::Alone }
    }

    fn reply(&mut self) -> Result<String> {
        let turn = self.turn;
        let answer = self.lark.reserve();
        let text = self.text(&answer);
        let body = self.answer(&text).ok_or_else(|| Error::BadChat {
            place: "tool_choice".into(),
            problem: "asks for a call, and every call of this model would hold an end token; change the end tokens"
                .into(),
        })?;
        self.lark.define(&answer, &body);

        let Some(reasoning) = &turn.format.layout.reasoning else {
            return Ok(if turn.start == Start::InText && self.is_free() { text } else { answer });
        };
        let mut thoughts = vec![format!("{} {answer}", self.marker(&reasoning.close, Lead::After(ANY)))];
        thoughts.extend(self.is_free().then(|| ANY.into()));
        let thoughts = self.lark.rule(thoughts.join(" | "));
        Ok(match turn.start {
            Start::InReasoning => thoughts,
            Start::InText if self.is_free() => text,
            Start::InText | Start::AfterReasoning => format!("{} {answer}", self.lark.optional(&turn.padding)),
            Start::Fresh => {
                let open = self.marker(reasoning.open.trim_end(), self.lead_of_part());
                let close = reasoning.closes_unopened.then(|| self.marker(&reasoning.close, self.lead_of_part()));
                format!("{open} {thoughts} | {} {answer}", close.map(|close| format!("({close})?")).unwrap_or_default())
            }
        })
    }

    /// All that can follow the reasoning. Where the text has a grammar of its own, this ends where that begins.
    fn answer(&mut self, text: &str) -> Option<String> {
        let layout = &*self.turn.format.layout;
        let mut options = Vec::new();
        if self.is_free() && layout.has_channels() {
            options.extend(layout.text_opens().map(|open| format!("{} {text}", self.marker(open, Lead::Alone))));
        } else if self.is_free() {
            options.push(text.to_owned());
        } else if !self.must_call() {
            let is_open = self.turn.start == Start::InText;
            options.push(if is_open { String::new() } else { self.marker(&layout.text.open, Lead::Alone) });
        }
        if let Some(calls) = self.turn.calls() {
            let is_in_text = self.turn.start == Start::InText && !calls.after_text.is_empty();
            for head in if is_in_text { &calls.after_text } else { &calls.first } {
                options.extend(self.calls(head, self.lead_of_part()));
            }
        }
        self.lark.choice(options)
    }

    /// Free text, and what can end it.
    fn text(&mut self, answer: &str) -> String {
        let layout = &*self.turn.format.layout;
        let mut options = vec![ANY.to_owned()];
        if !self.is_free() {
            return String::new();
        }
        let ending = &layout.text.ending;
        if matches!(ending.lead(), [.., Unit::Token(_)]) && self.lark.ends_in(ending.after_lead()) {
            options.extend((!self.lark.ends_in(ending.lead())).then(|| self.marker(ending, Lead::After(ANY))));
        }
        if let Some(close) = layout.channel_break().filter(|close| !self.lark.ends_in(close)) {
            options.push(format!("{} {answer}", self.marker(close, Lead::After(ANY))));
        }
        for head in self.turn.calls().into_iter().flat_map(|calls| &calls.after_text) {
            options.extend(self.calls(head, Lead::After(ANY)));
        }
        self.lark.rule(options.join(" | "))
    }

    /// `pattern`, with or without the white space at its end.
    fn marker(&mut self, pattern: &[Unit], lead: Lead) -> String {
        format!("{} {}", self.opening(pattern.trim_end(), lead), self.lark.optional(pattern.trailing_blanks()))
    }

    /// `pattern`, with or without the white space at its start.
    fn opening(&mut self, pattern: &[Unit], lead: Lead) -> String {
        let (start, rest) = match lead {
            Lead::Alone => (self.lark.optional(pattern.leading_blanks()), pattern.trim_start()),
            Lead::After(before) => (self.lark.up_to(before, pattern.lead()), pattern.after_lead()),
        };
        format!("{start} {}", self.lark.exact(rest))
    }
}
