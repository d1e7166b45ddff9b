//! Turns a JSON Schema into rules and lexemes for llguidance's parser.
//!
//! llguidance's own translation lets invalid values through: numbers out of range, a property's name spelled with an
//! escape, a quote that a pattern excludes. Here the schema is read into nodes (`read`), its unions are multiplied out
//! into cases (`cases`), and each case becomes rules (`writer`). Rules that can never be completed are then removed
//! (`rules`), which is why decoding meets no dead end.

mod arrays;
mod cases;
mod formats;
mod node;
mod number;
mod objects;
mod overlap;
mod pattern;
mod read;
mod references;
mod rules;
mod strings;
mod writer;

use std::cell::{Cell, RefCell};

use llguidance::JsonCompileOptions;
use llguidance::api::{GrammarInit, ParserLimits};
use serde_json::Value;

use self::node::{Node, NodeId};
use crate::error::shorten;
use crate::{Error, Result};

pub(crate) const KIND: &str = "JSON Schema";

/// The most work that a schema may take. Unions multiply, so a short schema can stand for more cases than memory
/// holds. A step is about the work of merging two small cases. An `enum` of 25,000 words still fits.
const MAX_STEPS: usize = 1_000_000;

/// How many bytes of a text count as one step.
const BYTES_PER_STEP: usize = 4;

/// What to do with a keyword that cannot be enforced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unenforceable {
    Refuse,
    Ignore,
}

/// The grammar of `source`, and the keywords that were ignored.
pub(crate) fn translate(
    source: &str,
    unenforceable: Unenforceable,
    limits: &ParserLimits,
) -> Result<(GrammarInit, Vec<String>)> {
    // The parser refuses nesting past 128 levels.
    let mut root = match serde_json::from_str(source) {
        Ok(Value::Bool(false)) => return Err(invalid("`false` matches nothing")),
        Ok(root @ (Value::Object(_) | Value::Bool(true))) => root,
        Ok(_) => return Err(invalid("a schema is a JSON object, such as {\"type\": \"string\"}")),
        Err(error) => return Err(invalid(format!("it cannot be read as JSON: {error}"))),
    };
    let layout = take_layout(&mut root)?;
    let mut schema = Schema::new(unenforceable);
    read::read(&mut schema, &root)?;
    let grammar = writer::write(&schema, &layout, limits)?;
    Ok((grammar, schema.ignored.into_inner()))
}

/// The white space and escapes that `x-guidance` asks for. Without it, the JSON is one line.
fn take_layout(root: &mut Value) -> Result<JsonCompileOptions> {
    match root.as_object_mut().and_then(|keywords| keywords.shift_remove("x-guidance")) {
        Some(options) => serde_json::from_value(options).map_err(|error| invalid(format!("#/x-guidance: {error}"))),
        None => Ok(JsonCompileOptions {
            whitespace_flexible: false,
            item_separator: ", ?".into(),
            key_separator: ": ?".into(),
            ..JsonCompileOptions::default()
        }),
    }
}

/// A schema's nodes, of which the first is its root, and what has been learned about them.
struct Schema<'a> {
    nodes: Vec<Node<'a>>,
    unenforceable: Unenforceable,
    ignored: RefCell<Vec<String>>,
    steps: Cell<usize>,
    cases: cases::Cache<'a>,
    overlaps: overlap::Cache,
    patterns: pattern::Cache<'a>,
}

impl Schema<'_> {
    const ROOT: NodeId = 0;

    fn new(unenforceable: Unenforceable) -> Self {
        Self {
            nodes: Vec::new(),
            unenforceable,
            ignored: RefCell::default(),
            steps: Cell::new(0),
            cases: cases::Cache::default(),
            overlaps: overlap::Cache::default(),
            patterns: pattern::Cache::default(),
        }
    }

    fn spend(&self, steps: usize) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            return Err(invalid("it is too complex; use fewer or simpler unions, patterns and properties"));
        }
        Ok(())
    }

    fn spend_on(&self, text: &str) -> Result<()> {
        self.spend(1 + text.len() / BYTES_PER_STEP)
    }

    /// The JSON pointer to `node`.
    fn path(&self, mut node: NodeId) -> String {
        let mut segments = Vec::new();
        while let Some((parent, segment)) = &self.nodes[node].place {
            segments.push(segment.as_str());
            node = *parent;
        }
        segments.push("#");
        segments.reverse();
        shorten(&segments.join("/"))
    }

    /// The error for a keyword whose value is wrong.
    fn malformed(&self, node: NodeId, keyword: &str, why: &str) -> Error {
        invalid(format!("{}/{keyword} {why}", self.path(node)))
    }

    /// Refuses the schema, or notes that `keyword` is ignored.
    fn cannot_enforce(&self, node: NodeId, keyword: &str, why: &str) -> Result<()> {
        self.ignore_or(keyword, || self.malformed(node, keyword, why))
    }

    fn ignore_or(&self, keyword: &str, error: impl FnOnce() -> Error) -> Result<()> {
        if self.unenforceable == Unenforceable::Refuse {
            return Err(error());
        }
        let mut ignored = self.ignored.borrow_mut();
        if !ignored.iter().any(|known| known == keyword) {
            self.spend(ignored.len())?;
            ignored.push(keyword.to_owned());
        }
        Ok(())
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::Invalid { kind: KIND, cause: cause.into() }
}
