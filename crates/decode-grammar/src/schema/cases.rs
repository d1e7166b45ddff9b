//! Multiplies unions out, so that a value meets a list of nodes when it meets one of their cases.
//!
//! Only the value itself is expanded. Its items and properties stay lists of nodes until they are asked for, which is
//! what lets a schema refer to itself.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::Schema;
use super::node::{Count, Node, NodeId, Term, Types};
use super::number::Numbers;
use crate::Result;

/// One way to meet a schema, with no union left in it.
#[derive(Clone, Default)]
pub(super) struct Case<'a> {
    /// The nodes whose own keywords all hold.
    pub(super) parts: Vec<NodeId>,
    pub(super) types: Types,
    pub(super) literal: Option<&'a Value>,
    /// Each node whose `oneOf` led here, and the branch that was taken.
    pub(super) branches: Vec<(NodeId, NodeId)>,
}

impl Case<'_> {
    fn size(&self) -> usize {
        1 + self.parts.len() + self.branches.len()
    }

    /// `None` if the two plainly have no value in common.
    fn and(&self, other: &Self) -> Option<Self> {
        let types = self.types & other.types;
        let literals_differ = match (self.literal, other.literal) {
            (Some(Value::Number(one)), Some(Value::Number(other))) => one.as_f64() != other.as_f64(),
            (Some(one), Some(other)) => one != other,
            _ => false,
        };
        (types != Types::NONE && !literals_differ).then(|| Self {
            parts: joined(&self.parts, &other.parts),
            types,
            literal: self.literal.or(other.literal),
            branches: joined(&self.branches, &other.branches),
        })
    }
}

fn joined<T: Copy + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
    first.iter().chain(second.iter().filter(|item| !first.contains(item))).copied().collect()
}

#[derive(Default)]
pub(super) struct Cache<'a>(RefCell<HashMap<NodeId, Rc<[Case<'a>]>>>);

impl<'a> Schema<'a> {
    /// The cases of a value that meets all of `nodes`. Here a `oneOf` counts as an `anyOf`.
    pub(super) fn cases(&self, nodes: &[NodeId]) -> Result<Vec<Case<'a>>> {
        let mut cases = vec![Case::default()];
        for &node in nodes {
            cases = self.product(&cases, &self.cases_of(node)?)?;
        }
        Ok(cases)
    }

    pub(super) fn cases_of(&self, id: NodeId) -> Result<Rc<[Case<'a>]>> {
        if let Some(cases) = self.cases.0.borrow().get(&id) {
            return Ok(cases.clone());
        }
        // A node that comes back to itself for the same value adds no case by doing so.
        self.cases.0.borrow_mut().insert(id, Rc::new([]));
        let node = &self.nodes[id];
        let mut cases = vec![Case::default()];
        for term in &node.terms {
            let term_cases = match term {
                Term::Own => {
                    Rc::new([Case { parts: vec![id], types: node.types, literal: node.literal, branches: vec![] }])
                }
                Term::Also(other) => self.cases_of(*other)?,
                Term::AnyOf(branches) => self.union(branches, None)?,
                Term::OneOf(branches) => self.union(branches, Some(id))?,
            };
            cases = self.product(&cases, &term_cases)?;
        }
        let cases: Rc<[Case<'a>]> = cases.into();
        self.cases.0.borrow_mut().insert(id, cases.clone());
        Ok(cases)
    }

    fn union(&self, branches: &[NodeId], one_of: Option<NodeId>) -> Result<Rc<[Case<'a>]>> {
        let mut cases = Vec::new();
        for &branch in branches {
            for case in self.cases_of(branch)?.iter() {
                self.spend(case.size())?;
                let mut case = case.clone();
                case.branches.extend(one_of.map(|owner| (owner, branch)));
                cases.push(case);
            }
        }
        Ok(cases.into())
    }

    pub(super) fn product(&self, left: &[Case<'a>], right: &[Case<'a>]) -> Result<Vec<Case<'a>>> {
        let mut cases = Vec::new();
        for one in left {
            for other in right {
                self.spend(one.size() * other.size())?;
                cases.extend(one.and(other));
            }
        }
        Ok(cases)
    }

    pub(super) fn parts<'s>(&'s self, parts: &'s [NodeId]) -> impl Iterator<Item = &'s Node<'a>> + Clone {
        parts.iter().map(|&id| &self.nodes[id])
    }

    pub(super) fn count(&self, parts: &[NodeId], field: fn(&Node<'a>) -> Count) -> Count {
        self.parts(parts).map(field).fold(Count::default(), Count::and)
    }

    pub(super) fn numbers(&self, parts: &[NodeId]) -> Numbers {
        self.parts(parts).fold(Numbers::default(), |numbers, node| numbers.and(&node.numbers))
    }

    /// How many of an array's items have nodes of their own.
    pub(super) fn prefix_length(&self, parts: &[NodeId]) -> usize {
        self.parts(parts).map(|node| node.prefix_items.len()).max().unwrap_or(0)
    }

    /// What an array's item must meet.
    pub(super) fn item(&self, parts: &[NodeId], index: usize) -> Result<Vec<NodeId>> {
        self.spend(1 + parts.len())?;
        let mut nodes = Vec::new();
        for part in self.parts(parts) {
            nodes.extend(part.prefix_items.get(index).map_or(&part.later_items[..], std::slice::from_ref));
        }
        Ok(nodes)
    }

    /// What the value of an object's property must meet.
    pub(super) fn property(&self, parts: &[NodeId], name: &str) -> Result<Vec<NodeId>> {
        let mut nodes = Vec::new();
        for &id in parts {
            self.spend_on(name)?;
            let part = &self.nodes[id];
            let before = nodes.len();
            nodes.extend(part.properties.get(name));
            for &(source, node) in &part.pattern_properties {
                if let Some(pattern) = self.pattern(id, "patternProperties", source)?
                    && pattern.matches(name, self)?
                {
                    nodes.push(node);
                }
            }
            if nodes.len() == before {
                nodes.extend(part.additional_properties);
            }
        }
        Ok(nodes)
    }
}
