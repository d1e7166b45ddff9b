//! Shows that the branches of a `oneOf` exclude each other, in which case it is a plain union.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::Schema;
use super::cases::Case;
use super::node::{NodeId, Term, Types};
use super::pattern::Pattern;
use crate::Result;

/// How deep in a value to look for what tells two branches apart. It also ends the search in a recursive schema.
const MAX_DEPTH: usize = 8;

/// What differs in each branch of a `oneOf`. It spares comparing every pair of them.
#[derive(Clone, Copy)]
enum Tag {
    /// The value itself is one of a list.
    Value,
    /// A required property is.
    Property,
}

#[derive(Default)]
pub(super) struct Cache(RefCell<HashMap<NodeId, Option<Tag>>>);

impl<'a> Schema<'a> {
    /// The cases of `nodes`, none of which meets a second branch of a `oneOf`.
    pub(super) fn exclusive_cases(&self, nodes: &[NodeId]) -> Result<Vec<Case<'a>>> {
        let cases = self.cases(nodes)?;
        for case in &cases {
            for &(owner, taken) in &case.branches {
                if self.may_meet_another_branch(case, owner, taken)? {
                    let why = "has branches that one value could meet at once; use `anyOf`, or tag each with a `const`";
                    self.cannot_enforce(owner, "oneOf", why)?;
                }
            }
        }
        Ok(cases)
    }

    fn may_meet_another_branch(&self, case: &Case<'a>, owner: NodeId, taken: NodeId) -> Result<bool> {
        let branches = self.nodes[owner].terms.iter().find_map(|term| match term {
            Term::OneOf(branches) => Some(&branches[..]),
            _ => None,
        });
        let branches = branches.unwrap_or_default();
        match self.tag(owner, branches)? {
            Some(Tag::Value) => return Ok(false),
            Some(Tag::Property) if case.types == Types::OBJECT => return Ok(false),
            _ => {}
        }
        for &other in branches.iter().filter(|&&branch| branch != taken) {
            self.spend(1)?;
            for both in self.product(std::slice::from_ref(case), &self.cases_of(other)?)? {
                if !self.is_surely_empty(&both, 0)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn tag(&self, owner: NodeId, branches: &[NodeId]) -> Result<Option<Tag>> {
        if let Some(&tag) = self.overlaps.0.borrow().get(&owner) {
            return Ok(tag);
        }
        let tag = self.find_tag(branches)?;
        self.overlaps.0.borrow_mut().insert(owner, tag);
        Ok(tag)
    }

    fn find_tag(&self, branches: &[NodeId]) -> Result<Option<Tag>> {
        if self.literals_differ(branches, |case| Ok(Some(vec![case.clone()])))? {
            return Ok(Some(Tag::Value));
        }
        let first = self.cases(&branches[..1])?;
        for &name in first.iter().take(1).flat_map(|case| self.parts(&case.parts)).flat_map(|part| &part.required) {
            let property = |case: &Case<'a>| {
                let is_required = self.parts(&case.parts).any(|part| part.required.contains(&name));
                is_required.then(|| self.cases(&self.property(&case.parts, name)?)).transpose()
            };
            if self.literals_differ(branches, property)? {
                return Ok(Some(Tag::Property));
            }
        }
        Ok(None)
    }

    /// Whether `select` gives only literals, and none of them for two branches.
    fn literals_differ(
        &self,
        branches: &[NodeId],
        select: impl Fn(&Case<'a>) -> Result<Option<Vec<Case<'a>>>>,
    ) -> Result<bool> {
        let mut seen = HashSet::new();
        for &branch in branches {
            let mut literals = HashSet::new();
            for case in self.cases_of(branch)?.iter() {
                let Some(selected) = select(case)? else { return Ok(false) };
                for case in selected {
                    let Some(literal) = case.literal else { return Ok(false) };
                    // 1 and 1.0 are one value, and so are 0 and -0.
                    let text =
                        literal.as_f64().map_or_else(|| literal.to_string(), |number| (number + 0.0).to_string());
                    self.spend_on(&text)?;
                    literals.insert(text);
                }
            }
            if !literals.is_disjoint(&seen) {
                return Ok(false);
            }
            seen.extend(literals);
        }
        Ok(true)
    }

    /// False where it cannot tell. Formats are left out, because validators take more of them than we write.
    fn is_surely_empty(&self, case: &Case<'a>, depth: usize) -> Result<bool> {
        let (types, parts) = (case.types, &case.parts[..]);
        let has_a_value = types.has(Types::NULL | Types::BOOLEAN)
            || (types.has(Types::INTEGER | Types::FRACTION) && self.may_have_a_number(case))
            || (types.has(Types::STRING) && self.may_have_a_string(case)?)
            || (types.has(Types::ARRAY) && self.may_have_an_array(parts, depth)?)
            || (types.has(Types::OBJECT) && self.may_have_an_object(parts, depth)?);
        Ok(!has_a_value)
    }

    fn may_have_a_number(&self, case: &Case<'a>) -> bool {
        let numbers = self.numbers(&case.parts);
        match case.literal {
            Some(Value::Number(number)) => numbers.contains(number),
            _ => numbers.has_room(case.types.has(Types::FRACTION)),
        }
    }

    fn may_have_a_string(&self, case: &Case<'a>) -> Result<bool> {
        let length = self.count(&case.parts, |node| node.length);
        let patterns = self.patterns_of(&case.parts)?;
        match case.literal {
            Some(Value::String(text)) => self.string_meets(text, length, &patterns),
            _ => Ok(!length.is_empty() && Pattern::may_have_text(&patterns, self)?),
        }
    }

    fn may_have_an_array(&self, parts: &[NodeId], depth: usize) -> Result<bool> {
        let count = self.count(parts, |node| node.item_count);
        for index in 0..count.min.min(self.prefix_length(parts) + 1) {
            if !self.may_have_a_value(&self.item(parts, index)?, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(!count.is_empty())
    }

    fn may_have_an_object(&self, parts: &[NodeId], depth: usize) -> Result<bool> {
        for name in self.parts(parts).flat_map(|part| &part.required) {
            if !self.may_have_a_value(&self.property(parts, name)?, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(!self.count(parts, |node| node.property_count).is_empty())
    }

    fn may_have_a_value(&self, nodes: &[NodeId], depth: usize) -> Result<bool> {
        // A clash needs two nodes. One alone is looked at only for `false`, which has no cases.
        let looks_inside = depth < MAX_DEPTH && nodes.len() > 1;
        for case in self.cases(nodes)? {
            if !looks_inside || !self.is_surely_empty(&case, depth)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
