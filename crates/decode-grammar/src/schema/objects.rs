//! The rules of objects: the named properties in the schema's order, and then any others.

use std::collections::HashSet;
use std::rc::Rc;

use llguidance::derivre::RegexAst;
use serde_json::Value;

use super::cases::Case;
use super::node::{Count, NodeId, Types};
use super::pattern::Pattern;
use super::read::MAX_PROPERTIES;
use super::rules::Symbol;
use super::strings::{Role, quoted};
use super::writer::{Brackets, Writer};
use crate::Result;

/// How many listed keys a name is compared with in one step.
const KEYS_PER_STEP: usize = 16;

/// A named property.
struct Member {
    /// Its key, the colon and its value.
    text: Vec<Symbol>,
    is_required: bool,
}

/// An entry of `patternProperties`.
struct KeyPattern {
    part: NodeId,
    pattern: Rc<Pattern>,
    value: NodeId,
}

/// What can follow a place among the members.
#[derive(Clone, Copy)]
struct Rest {
    /// Another member, and all after it.
    more: Symbol,
    may_close: bool,
}

impl<'a> Writer<'_, 'a> {
    pub(super) fn write_object(&mut self, object: Symbol, parts: &[NodeId]) -> Result<()> {
        let schema = self.schema;
        let key_nodes: Vec<_> = schema.parts(parts).filter_map(|part| part.property_names).collect();
        let mut keys = schema.exclusive_cases(&key_nodes)?;
        keys.retain(|case| case.types.has(Types::STRING));
        // Keys that `propertyNames` lists become optional properties, so that none is repeated.
        let listed: Option<Vec<_>> = keys.iter().map(|case| case.literal?.as_str()).collect();
        let listed = listed.filter(|names| names.len() <= MAX_PROPERTIES);

        let required = schema.parts(parts).flat_map(|part| &part.required);
        let mut names: Vec<_> = schema.parts(parts).flat_map(|part| &part.names).copied().collect();
        names.extend(required.clone().chain(listed.iter().flatten()));
        schema.spend(names.len())?;
        let mut seen = HashSet::new();
        names.retain(|&name| seen.insert(name));
        let required: HashSet<_> = required.copied().collect();

        let mut members = Vec::new();
        for &name in &names {
            let is_required = required.contains(name);
            if self.is_allowed_key(name, &keys)? {
                let key = self.fixed(&Value::from(name).to_string())?;
                let value = self.value(&schema.property(parts, name)?)?;
                members.push(Member { text: vec![key, self.colon, value], is_required });
            } else if is_required {
                return Ok(());
            }
        }
        let unnamed = if listed.is_some() { None } else { self.unnamed_member(parts, &keys, &names)? };

        let count = schema.count(parts, |node| node.property_count);
        if count.and(Count { min: required.len(), max: None }).is_empty() {
            return Ok(());
        }
        let mut extra = count.after(required.len());
        if unnamed.is_some() && count.min > members.len() + 1 {
            let owner = parts.iter().find(|&&part| schema.nodes[part].property_count.min == count.min);
            let why = "needs two or more keys that the schema does not name, and a grammar cannot keep those distinct";
            schema.cannot_enforce(*owner.unwrap_or(&parts[0]), "minProperties", why)?;
            extra.min = 0;
        }
        self.write_members(object, &members, unnamed, extra)
    }

    fn is_allowed_key(&self, name: &str, keys: &[Case<'a>]) -> Result<bool> {
        self.schema.spend(keys.len() / KEYS_PER_STEP)?;
        for case in keys {
            if self.schema.has_string(case, name)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `extra` bounds the members that are not required.
    fn write_members(
        &mut self,
        object: Symbol,
        members: &[Member],
        unnamed: Option<Symbol>,
        extra: Count,
    ) -> Result<()> {
        let Brackets { open, close, empty } = self.brackets("{", "}")?;
        let mut optional = members.iter().filter(|member| !member.is_required).count();
        let max = extra.max.filter(|&max| unnamed.is_some() || max < optional);
        // The rules count the optional members so far, but only as far as a bound can tell.
        let counted = max.unwrap_or(extra.min);

        // By that count, and built from the end.
        let mut rests = Vec::new();
        for taken in 0..=counted.min(optional) {
            let (left, more) = (Count { max, ..extra }.after(taken), self.rules.choice(Vec::new())?);
            // Unnamed keys could all be the same, so they count as one towards the minimum.
            if let Some(unnamed) = unnamed
                && left.min <= 1
                && left.max != Some(0)
            {
                let others = self.rules.repeat(vec![self.comma, unnamed], left.after(1))?;
                self.rules.add(more, vec![unnamed, others, close]);
            }
            rests.push(Rest { more, may_close: left.min == 0 });
        }
        for member in members.iter().rev() {
            optional -= usize::from(!member.is_required);
            let mut earlier = Vec::new();
            for taken in 0..=counted.min(optional) {
                let mut options = Vec::new();
                if member.is_required || max != Some(taken) {
                    let rest = rests[if member.is_required { taken } else { counted.min(taken + 1) }];
                    let after = self.rules.choice(vec![vec![self.comma, rest.more]])?;
                    if rest.may_close {
                        self.rules.add(after, vec![close]);
                    }
                    options.push([&member.text[..], &[after]].concat());
                }
                if !member.is_required {
                    options.push(vec![rests[taken].more]);
                }
                let may_close = !member.is_required && rests[taken].may_close;
                earlier.push(Rest { more: self.rules.choice(options)?, may_close });
            }
            rests = earlier;
        }
        self.rules.add(object, vec![open, rests[0].more]);
        if rests[0].may_close {
            self.rules.add(object, empty);
        }
        Ok(())
    }

    /// A member whose key is none of `names`, if there can be one.
    fn unnamed_member(&mut self, parts: &[NodeId], keys: &[Case<'a>], names: &[&str]) -> Result<Option<Symbol>> {
        let schema = self.schema;
        let mut patterns = Vec::new();
        for &part in parts {
            for &(source, value) in &schema.nodes[part].pattern_properties {
                let pattern = schema.pattern(part, "patternProperties", source)?;
                patterns.extend(pattern.map(|pattern| KeyPattern { part, pattern, value }));
            }
        }
        let mut options = Vec::new();
        for matched in self.pattern_sets(&patterns)? {
            let mut nodes = Vec::new();
            for &part in parts {
                let before = nodes.len();
                let entries = matched.iter().map(|&index| &patterns[index]);
                nodes.extend(entries.filter(|entry| entry.part == part).map(|entry| entry.value));
                if nodes.len() == before {
                    nodes.extend(schema.nodes[part].additional_properties);
                }
            }
            if !schema.cases(&nodes)?.is_empty() {
                options.push(vec![
                    self.unnamed_key(keys, names, &patterns, &matched)?,
                    self.colon,
                    self.value(&nodes)?,
                ]);
            }
        }
        (!options.is_empty()).then(|| self.rules.choice(options)).transpose()
    }

    /// The sets of patterns that one key can match, by index. The first is the empty set.
    fn pattern_sets(&self, patterns: &[KeyPattern]) -> Result<Vec<Vec<usize>>> {
        let mut sets = vec![Vec::new()];
        for index in 0..patterns.len() {
            for known in 0..sets.len() {
                let set = [&sets[known][..], &[index]].concat();
                let together: Vec<_> = set.iter().map(|&index| patterns[index].pattern.clone()).collect();
                if Pattern::may_have_text(&together, self.schema)? {
                    sets.push(set);
                }
            }
        }
        Ok(sets)
    }

    /// A key that matches just the patterns in `matched`.
    fn unnamed_key(
        &mut self,
        keys: &[Case<'a>],
        names: &[&str],
        patterns: &[KeyPattern],
        matched: &[usize],
    ) -> Result<Symbol> {
        let allowed = keys.iter().map(|case| self.strings(case, Role::Key)).collect::<Result<_>>()?;
        let (mut all, mut excluded) = (vec![RegexAst::Or(allowed)], Vec::new());
        for name in names {
            self.schema.spend_on(name)?;
            excluded.push(self.string(name));
        }
        for (index, entry) in patterns.iter().enumerate() {
            let side = if matched.contains(&index) { &mut all } else { &mut excluded };
            side.push(quoted(self.matches_of(&entry.pattern)?));
        }
        all.push(RegexAst::Not(Box::new(RegexAst::Or(excluded))));
        self.lexeme(&RegexAst::And(all))
    }
}
