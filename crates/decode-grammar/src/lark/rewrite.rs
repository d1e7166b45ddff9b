//! Prepares Lark text for llguidance. Each schema gives way to a rule that derives nothing yet, a *hole*, and what
//! llguidance would take and then not enforce is refused. Lines keep their numbers, for its error messages.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::{Map, Value};

use super::NamedSchema;
use super::lexer::{Token, tokens};
use crate::error::shorten;

const MAX_DEPTH: usize = 30;

/// llguidance stops at this depth of brackets, so a group there moves to a definition of its own.
const MOVED_DEPTH: usize = 29;

/// How many levels of brackets a `%lark` block counts as, here and in llguidance.
const BLOCK_DEPTH: usize = 2;

const OPTIONS: [&str; 4] = ["no_forcing", "allow_invalid_utf8", "allow_initial_skip", "ignore_once"];

pub(super) struct Rewritten<'a> {
    pub(super) text: String,
    /// By the name that the hole's rule captures, which outlasts the rule's own.
    pub(super) holes: HashMap<String, Hole<'a>>,
}

pub(super) struct Hole<'a> {
    pub(super) schema: NamedSchema<'a>,
    /// Its index among the named schemas, unless it is a `%json`.
    pub(super) named: Option<usize>,
    pub(super) line: usize,
}

/// The whole grammar, or a `%lark` block. Each has its own names.
#[derive(Default)]
struct Scope<'a> {
    /// The definitions to add at its end.
    added: String,
    /// The names of its holes, by the text that they replace.
    holes: HashMap<(&'a str, &'a str), String>,
    has_ignore: bool,
    has_block: bool,
}

/// A bracket that has not been closed.
struct Open<'a> {
    /// Where it is in the new text.
    start: usize,
    depth: usize,
    /// Whether what it holds is part of a terminal.
    is_terminal: bool,
    /// The scope to go back to, if it begins a `%lark` block.
    outer: Option<Scope<'a>>,
}

#[derive(Default)]
struct Rewriter<'a> {
    text: String,
    holes: HashMap<String, Hole<'a>>,
    named: HashMap<&'a str, (usize, NamedSchema<'a>)>,
    scope: Scope<'a>,
    open: Vec<Open<'a>>,
    /// Whether the current definition is that of a terminal.
    is_terminal: bool,
    /// Whether the current definition's colon has come.
    is_in_body: bool,
    /// The line breaks that left with a schema. They come back before the next definition.
    owed_lines: usize,
    names_made: usize,
}

pub(super) fn rewrite<'a>(source: &'a str, schemas: &[NamedSchema<'a>]) -> Result<Rewritten<'a>, String> {
    let mut rewriter = Rewriter::default();
    for (index, schema) in schemas.iter().enumerate() {
        if rewriter.named.insert(schema.name, (index, *schema)).is_some() {
            return Err(format!("two schemas have the name `{}`", shorten(schema.name)));
        }
    }
    let mut previous = "";
    for token in tokens(source)? {
        rewriter.take(token, previous).map_err(|why| format!("on line {}, {why}", token.line))?;
        previous = token.text;
    }
    rewriter.end_scope(Scope::default())?;
    Ok(Rewritten { text: rewriter.text, holes: rewriter.holes })
}

impl<'a> Rewriter<'a> {
    fn take(&mut self, token: Token<'a>, previous: &str) -> Result<(), String> {
        let opens_scope = self.open.last().map_or(previous.is_empty(), |open| open.outer.is_some() && previous == "{");
        if opens_scope || (token.gap.contains('\n') && token.text != "|") {
            self.text += &"\n".repeat(std::mem::take(&mut self.owed_lines));
            let is_terminal = token.text.trim_start_matches('_').starts_with(|char: char| char.is_ascii_uppercase());
            (self.is_terminal, self.is_in_body) = (is_terminal || token.text == "%ignore", false);
        }
        self.text += token.gap;
        if let Some(&(index, schema)) = token.text.strip_prefix('@').and_then(|name| self.named.get(name)) {
            return self.add_hole(token, schema, Some(index));
        }
        match token.text {
            "%json" => return self.add_hole(token, NamedSchema::new("", token.json), None),
            ")" | "]" | "}" => return self.close(token.text),
            "(" | "[" | "{" => self.open(token.text, previous)?,
            "%llguidance" => check_options(token.json)?,
            "%ignore" => self.scope.has_ignore = true,
            "=" => check_attribute(previous)?,
            ":" => self.is_in_body = true,
            "lazy" | "suffix" if !self.is_in_body && !self.open.is_empty() && matches!(previous, "[" | ",") => {
                self.is_terminal = true;
            }
            _ => {}
        }
        self.text.extend([token.text, token.json]);
        Ok(())
    }

    fn is_in_terminal(&self) -> bool {
        self.is_terminal || self.open.last().is_some_and(|open| open.is_terminal)
    }

    fn new_name(&mut self, stem: &str) -> String {
        self.names_made += 1;
        format!("{stem}---{}", self.names_made)
    }

    fn add_hole(&mut self, token: Token<'a>, schema: NamedSchema<'a>, named: Option<usize>) -> Result<(), String> {
        if self.is_in_terminal() {
            return Err(format!("{} is in a terminal or a lazy rule; move it to a plain rule", shorten(token.text)));
        }
        let fresh = self.new_name("json");
        let name = match self.scope.holes.entry((token.text, token.json)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                self.scope.added += &format!("\n{fresh}[capture]: {fresh}");
                self.holes.insert(fresh.clone(), Hole { schema, named, line: token.line });
                new.insert(fresh)
            }
        };
        self.text += &format!(" {name} ");
        self.owed_lines += token.json.matches('\n').count();
        Ok(())
    }

    fn open(&mut self, bracket: &str, previous: &str) -> Result<(), String> {
        let is_block = bracket == "{" && previous == "%lark";
        let levels = if is_block { BLOCK_DEPTH } else { usize::from(bracket != "{") };
        let depth = levels + self.open.last().map_or(0, |open| open.depth);
        if depth > MAX_DEPTH {
            return Err(format!("brackets are nested more than {MAX_DEPTH} deep; move some to a rule of their own"));
        }
        let is_terminal = self.is_in_terminal() || previous == "~";
        self.scope.has_block |= is_block;
        let outer = is_block.then(|| std::mem::take(&mut self.scope));
        self.open.push(Open { start: self.text.len(), depth, is_terminal, outer });
        Ok(())
    }

    fn close(&mut self, bracket: &str) -> Result<(), String> {
        match self.open.pop() {
            Some(Open { outer: Some(outer), .. }) => {
                self.end_scope(outer)?;
                (self.is_terminal, self.is_in_body) = (false, true);
                self.text += bracket;
            }
            Some(Open { start, depth: MOVED_DEPTH, is_terminal, .. }) if bracket != "}" => {
                let name = self.new_name(if is_terminal { "GROUP" } else { "group" });
                self.scope.added += &format!("\n{name}: {}{bracket}", self.text.split_off(start));
                self.text += &format!(" {name} ");
            }
            _ => self.text += bracket,
        }
        Ok(())
    }

    fn end_scope(&mut self, outer: Scope<'a>) -> Result<(), String> {
        let scope = std::mem::replace(&mut self.scope, outer);
        // llguidance forgets that a block may begin once it has skipped something, and panics if it then does.
        if scope.has_ignore && scope.has_block {
            return Err("%ignore cannot stand beside a %lark block; put the rules that need it in a block too".into());
        }
        if !scope.added.is_empty() {
            self.text += &format!("{}\n", scope.added);
        }
        Ok(())
    }
}

fn check_attribute(name: &str) -> Result<(), String> {
    let advice = match name {
        "max_tokens" => "it would cut a rule off unmet; bound the text instead, as in /.{1,200}/",
        "stop" => "generated text cannot be taken back; use `suffix=`, which keeps that text",
        "temperature" => "a grammar does not sample; set the temperature of the request",
        _ => return Ok(()),
    };
    Err(format!("`{name}=` is not supported, since {advice}"))
}

fn check_options(json: &str) -> Result<(), String> {
    let options: Map<String, Value> = serde_json::from_str(json).map_err(|error| format!("%llguidance: {error}"))?;
    match options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        Some(name) => Err(format!("%llguidance has the unknown option `{}`", shorten(name))),
        None => Ok(()),
    }
}
