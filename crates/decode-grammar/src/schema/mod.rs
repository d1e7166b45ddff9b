//! Turns a JSON Schema into rules and lexemes for llguidance's parser.
//!
//! llguidance's own translation lets invalid values through: numbers out of range, a property's name spelled with an
//! escape, a quote that a pattern excludes. Here the schema is read into nodes (`read`), its unions are multiplied out
//! into cases (`cases`), and each case becomes rules (`writer`). Rules that can never be completed are then removed
//! (`rules`), which is why decoding meets no dead end.

mod arrays;
mod cases;
mod formats;
mod json;
mod node;
mod number;
mod objects;
mod overlap;
mod pattern;
mod read;
mod references;
mod rules;
mod strings;
mod translator;
mod writer;

use std::cell::{Cell, RefCell};

use self::node::{Node, NodeId};
pub(crate) use self::translator::{Translator, Unquoted, grammar};
use crate::error::shorten;
use crate::{Error, Result};

pub(crate) const KIND: &str = "JSON Schema";

/// The most work that a schema may take. Unions multiply, so a short schema can stand for more cases than memory
/// holds. A step is about the work of merging two small cases. An `enum` of 25,000 words still fits.
const MAX_STEPS: usize = 1_000_000;

/// How many bytes of a text count as one step.
const BYTES_PER_STEP: usize = 4;

/// What to do with a keyword that cannot be enforced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unenforceable {
    Refuse,
    Ignore,
}

/// The JSON pointer to `node`, given each node's parent and the part of the pointer that leads from that.
fn path<'a>(mut node: NodeId, place: impl Fn(NodeId) -> Option<&'a (NodeId, String)>) -> String {
    let mut segments = Vec::new();
    while let Some((parent, segment)) = place(node) {
        segments.push(segment.as_str());
        node = *parent;
    }
    segments.push("#");
    segments.reverse();
    shorten(&segments.join("/"))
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

    fn new(unenforceable: Unenforceable, steps_spent: usize) -> Self {
        Self {
            nodes: Vec::new(),
            unenforceable,
            ignored: RefCell::default(),
            steps: Cell::new(steps_spent),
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

    fn path(&self, node: NodeId) -> String {
        path(node, |node| self.nodes[node].place.as_ref())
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
