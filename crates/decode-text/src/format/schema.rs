//! As much of JSON Schema as it takes to lay out arguments: their names, their kinds and how they nest.

use serde_json::{Map, Value};

use super::kinds::Kinds;

/// Keywords that do not limit the value beside them.
const ANNOTATIONS: [&str; 14] = [
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "example",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "discriminator",
];

/// How many references and unions are followed from one place. They can go round in a circle, or multiply.
const MAX_EXPANSIONS: usize = 256;

/// One of the things that a schema allows, with its references, `allOf` and unions worked in where they can be.
#[derive(Clone, Debug, Default)]
pub(super) struct Case {
    /// Without annotations.
    pub(super) keywords: Map<String, Value>,
}

/// The cases of `schema`, whose references point into `root`.
pub(super) fn cases(schema: &Value, root: &Value) -> Vec<Case> {
    let mut budget = MAX_EXPANSIONS;
    expand(schema, root, &mut budget)
}

fn expand(schema: &Value, root: &Value, budget: &mut usize) -> Vec<Case> {
    if *schema == false {
        return Vec::new();
    }
    let is_annotation = |key: &str| ANNOTATIONS.contains(&key) || key.starts_with("x-");
    let keywords = schema.as_object().into_iter().flatten().filter(|(key, _)| !is_annotation(key));
    let mut cases = vec![Case { keywords: keywords.map(|(key, value)| (key.clone(), value.clone())).collect() }];
    for keyword in ["$ref", "allOf", "anyOf", "oneOf"] {
        if let Some(value) = schema.get(keyword)
            && *budget > 0
        {
            *budget -= 1;
            let mut others = cases.clone();
            others.iter_mut().for_each(|case| _ = case.keywords.shift_remove(keyword));
            let is_tagged = schema.get("discriminator").is_some();
            cases = work_in(others, keyword, value, is_tagged, root, budget).unwrap_or(cases);
        }
    }
    cases
}

/// `None` where the keyword has to stay as it is.
fn work_in(
    cases: Vec<Case>,
    keyword: &str,
    value: &Value,
    is_tagged: bool,
    root: &Value,
    budget: &mut usize,
) -> Option<Vec<Case>> {
    if keyword == "$ref" {
        let target = root.pointer(value.as_str()?.strip_prefix('#')?)?;
        return both(&cases, &expand(target, root, budget));
    }
    let parts: Vec<_> = value.as_array()?.iter().map(|part| expand(part, root, budget)).collect();
    match keyword {
        "allOf" => parts.iter().try_fold(cases, |cases, part| both(&cases, part)),
        "oneOf" if !is_tagged && !exclude_each_other(&parts.concat()) => None,
        _ => both(&cases, &parts.concat()),
    }
}

fn both(left: &[Case], right: &[Case]) -> Option<Vec<Case>> {
    if left.len().min(right.len()) > 1 && left.len() * right.len() > MAX_EXPANSIONS {
        return None;
    }
    left.iter().flat_map(|left| right.iter().map(|right| left.and(right))).collect()
}

fn exclude_each_other(cases: &[Case]) -> bool {
    let excludes = |(index, case): (usize, &Case)| cases[..index].iter().all(|other| case.excludes(other));
    cases.len() <= MAX_EXPANSIONS && cases.iter().enumerate().all(excludes)
}

impl Case {
    pub(super) fn get(&self, keyword: &str) -> Option<&Value> {
        self.keywords.get(keyword)
    }

    /// The keywords that are not among `known`.
    pub(super) fn other_keywords<'a>(&'a self, known: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.keywords.keys().map(String::as_str).filter(|keyword| !known.contains(keyword))
    }

    /// The values of `const` or `enum`.
    pub(super) fn listed(&self) -> Option<&[Value]> {
        listed(&self.keywords)
    }

    pub(super) fn properties(&self) -> Option<&Map<String, Value>> {
        self.get("properties")?.as_object()
    }

    pub(super) fn required(&self) -> impl Iterator<Item = &str> {
        self.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    pub(super) fn kinds(&self) -> Kinds {
        let named = |name: &Value| name.as_str().and_then(Kinds::named).unwrap_or(Kinds::ALL);
        let mut kinds = match self.get("type") {
            Some(Value::Array(names)) => names.iter().map(named).collect(),
            Some(name) => named(name),
            // Any other kind of value would meet these too, but is not what is meant.
            None if self.get("properties").is_some() => Kinds::OBJECT,
            None if self.get("items").is_some() => Kinds::ARRAY,
            None => Kinds::ALL,
        };
        if self.get("nullable").is_some_and(|nullable| *nullable == true) {
            kinds = kinds | Kinds::NULL;
        }
        self.listed().map_or(kinds, |values| kinds & values.iter().map(Kinds::of).collect())
    }

    /// What meets both, if that can be said without `allOf`.
    fn and(&self, other: &Self) -> Option<Self> {
        let closes_out =
            |one: &Self, other: &Self| one.get("additionalProperties").is_some() && other.properties().is_some();
        if closes_out(self, other) || closes_out(other, self) {
            return None;
        }
        let mut keywords = self.keywords.clone();
        for (keyword, value) in &other.keywords {
            match (keyword.as_str(), keywords.entry(keyword).or_insert_with(|| value.clone()), value) {
                (_, known, value) if known == value => {}
                ("required", Value::Array(known), Value::Array(more)) => known.extend(more.iter().cloned()),
                ("properties", Value::Object(known), Value::Object(more))
                    if more.keys().all(|name| !known.contains_key(name)) =>
                {
                    known.extend(more.clone());
                }
                _ => return None,
            }
        }
        Some(Self { keywords })
    }

    /// Whether no value meets both, by their kinds, their listed values or those of a required property.
    fn excludes(&self, other: &Self) -> bool {
        let are_apart = |one: Option<&[Value]>, other: Option<&[Value]>| {
            one.zip(other).is_some_and(|(one, other)| !one.iter().any(|value| other.contains(value)))
        };
        !self.kinds().has(other.kinds())
            || are_apart(self.listed(), other.listed())
            || self.required().any(|name| are_apart(self.tag(name), other.tag(name)))
    }

    fn tag(&self, name: &str) -> Option<&[Value]> {
        listed(self.properties()?.get(name)?.as_object()?)
    }
}

fn listed(keywords: &Map<String, Value>) -> Option<&[Value]> {
    keywords.get("const").map(std::slice::from_ref).or_else(|| Some(keywords.get("enum")?.as_array()?))
}
