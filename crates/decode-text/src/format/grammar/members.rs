//! The rules of an object's members, in any order, since a model does not keep to the schema's.

use serde_json::Value;

use super::Writer;
use super::lark::{NOTHING, PLAIN_NAME, quoted};
use crate::Result;
use crate::format::kinds::Kinds;
use crate::format::layout::Members;
use crate::format::pattern::{Unit, Units, chars};
use crate::format::schema::{Case, cases};

/// A rule's parameter has one bit for each member that has been written. The members past these keep their order.
const MOST_IN_ANY_ORDER: usize = 64;

pub(super) const OBJECT_KEYWORDS: [&str; 5] = ["type", "nullable", "properties", "required", "additionalProperties"];

/// The members that an object may have.
pub(super) enum Shape {
    /// Each one's rule, and whether it is required.
    Named(Vec<(String, bool)>),
    /// Any number of these.
    Open(String),
}

/// The schema of the values under keys that `case` does not name, if it means there to be any.
pub(super) fn unnamed_values(case: &Case) -> Option<&Value> {
    match case.get("additionalProperties") {
        Some(schema) => Some(schema).filter(|schema| **schema != false),
        // A model that is free to add arguments of its own breaks the function that is called.
        None => case.properties().is_none().then_some(&Value::Bool(true)),
    }
}

impl Writer<'_> {
    /// Arguments that are written one by one, with the call's end.
    pub(super) fn members(&mut self, members: &Members, end: &[Unit]) -> Result<Option<String>> {
        let root = &self.turn.tools[self.tool].parameters;
        let mut options = Vec::new();
        for case in cases(root, root).iter().filter(|case| case.kinds().has(Kinds::OBJECT)) {
            self.drop_all_but(case, &OBJECT_KEYWORDS)?;
            let Some(shape) = self.shape(case, |writer, key, schema| writer.member(members, key, schema))? else {
                continue;
            };
            let [first, next, end, end_of_none] =
                [&members.before_first_key, &members.before_next_key, end, &members.end_of_none]
                    .map(|part| self.with_name(part));
            options.push(self.list(&shape, [&first, &next, &end, &end_of_none]));
        }
        Ok(self.lark.choice(options))
    }

    /// A key, or any key, with its wrapped value.
    fn member(&mut self, members: &Members, key: Option<&str>, schema: &Value) -> Result<Option<String>> {
        let (mut options, mut left) = (Vec::new(), Kinds::ALL);
        for wrapper in &members.wrappers {
            let close = match key {
                Some(key) => wrapper.close.replace(&[Unit::Key], &chars(key)),
                None if wrapper.close.contains(&Unit::Key) => continue,
                None => wrapper.close.clone(),
            };
            let mut kinds = wrapper.kinds & left;
            left = left - kinds;
            let mut values = Vec::new();
            if kinds.has(Kinds::STRING) && !close.is_blank() {
                kinds = kinds - Kinds::STRING;
                for case in cases(schema, &self.turn.tools[self.tool].parameters) {
                    values.extend(case.kinds().has(Kinds::STRING).then(|| self.unquoted_string(&case, &close)));
                }
            }
            values.extend(self.value(schema, kinds)?.map(|value| format!("{value} {}", self.lark.exact(&close))));
            options.extend(self.lark.choice(values).map(|value| format!("{} {value}", self.lark.exact(&wrapper.open))));
        }
        Ok(self.lark.choice(options).map(|value| format!("{} {value}", bare_key(key))))
    }

    /// The members of `case`, each written by `member` from its name, if it has one, and its schema. `None` if a
    /// required one cannot be written.
    pub(super) fn shape(
        &mut self,
        case: &Case,
        mut member: impl FnMut(&mut Self, Option<&str>, &Value) -> Result<Option<String>>,
    ) -> Result<Option<Shape>> {
        let others = case.get("additionalProperties").unwrap_or(&Value::Bool(true));
        let mut names: Vec<_> =
            case.properties().into_iter().flatten().map(|(name, schema)| (&name[..], schema)).collect();
        for name in case.required() {
            if names.iter().all(|&(known, _)| known != name) {
                names.push((name, others));
            }
        }
        if let Some(schema) = unnamed_values(case).filter(|_| names.is_empty()) {
            return Ok(Some(member(self, None, schema)?.map_or(Shape::Named(Vec::new()), Shape::Open)));
        }
        let mut named = Vec::new();
        for (name, schema) in names {
            match (member(self, Some(name), schema)?, case.required().any(|required| required == name)) {
                (Some(rule), is_required) => named.push((rule, is_required)),
                (None, true) => return Ok(None),
                (None, false) => {}
            }
        }
        Ok(Some(Shape::Named(named)))
    }

    /// The members with what comes before the first, between two and after the last, or in the place of them all.
    pub(super) fn list(&mut self, shape: &Shape, [first, next, end, none]: [&str; 4]) -> String {
        let (some, may_be_empty) = match shape {
            Shape::Open(member) => (format!("{member} ({next} {member})*"), true),
            Shape::Named(members) if members.is_empty() => return none.to_owned(),
            Shape::Named(members) => {
                let some = match members.len() {
                    2..=MOST_IN_ANY_ORDER => self.in_any_order(members, next),
                    _ => self.in_order(members, next),
                };
                (some, members.iter().all(|(_, is_required)| !is_required))
            }
        };
        let options = [format!("{first} {some} {end}")].into_iter().chain(may_be_empty.then(|| none.to_owned()));
        self.lark.choice(options.collect()).unwrap_or_default()
    }

    /// At least one member, and all that are required.
    fn in_any_order(&mut self, members: &[(String, bool)], next: &str) -> String {
        let (required, optional): (Vec<_>, Vec<_>) = members.iter().partition(|(_, is_required)| *is_required);
        let (more, rest) = (self.lark.reserve(), self.lark.reserve());
        let option = |(bit, (member, _)): (usize, &&(String, bool))| {
            format!("{member} {rest}::set_bit({bit}) %if bit_clear({bit})")
        };
        let options: Vec<_> = required.iter().chain(&optional).enumerate().map(option).collect();
        self.lark.define(&format!("{more}::_"), &options.join("\n | "));
        let may_end = if required.is_empty() { String::new() } else { format!("%if is_ones([0:{}])", required.len()) };
        let goes_on = format!("{next} {more}::_ %if not(is_ones([0:{}]))", members.len());
        self.lark.define(&format!("{rest}::_"), &format!("{NOTHING} {may_end}\n | {goes_on}"));
        format!("{more}::0x0")
    }

    /// The same, in the order given.
    fn in_order(&mut self, members: &[(String, bool)], next: &str) -> String {
        // At least one of the later members, and whether all of them may be left out.
        let mut later: Option<(String, bool)> = None;
        for (member, is_required) in members.iter().rev() {
            let body = match &later {
                None => member.clone(),
                Some((more, may_end)) => {
                    let skipped = if *is_required { String::new() } else { format!(" | {more}") };
                    format!("{member} ({next} {more}){}{skipped}", if *may_end { "?" } else { "" })
                }
            };
            later = Some((self.lark.rule(body), !is_required && later.is_none_or(|(_, may_end)| may_end)));
        }
        later.map(|(rule, _)| rule).unwrap_or_default()
    }
}

/// A key without quotes, or any such key.
pub(super) fn bare_key(key: Option<&str>) -> String {
    key.map_or(PLAIN_NAME.into(), quoted)
}
