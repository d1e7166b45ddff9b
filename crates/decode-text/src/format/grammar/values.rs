//! The rules of values. Arrays and objects are written here, in the format's notation. Strings and numbers, and
//! whatever is too intricate and can be JSON, are left to the compiler of JSON Schemas.

use serde_json::{Value, json};

use super::lark::quoted;
use super::members::{OBJECT_KEYWORDS, bare_key, unnamed_values};
use super::{ValueSchema, Writer};
use crate::Result;
use crate::format::kinds::Kinds;
use crate::format::layout::Notation;
use crate::format::schema::{Case, cases};
use crate::format::tools::bad_tool;

/// How deep values may nest in a schema, counting through references.
const MAX_DEPTH: usize = 64;

const ARRAY_KEYWORDS: [&str; 5] = ["type", "nullable", "items", "minItems", "maxItems"];

/// The bounds of an array's length that are written out.
const MAX_ITEMS: u64 = 1000;

impl Writer<'_> {
    /// The values of `kinds` that meet `schema`, or `None` if there are none.
    pub(super) fn value(&mut self, schema: &Value, kinds: Kinds) -> Result<Option<String>> {
        let (Some(calls), root) = (self.turn.calls(), &self.turn.tools[self.tool].parameters) else { return Ok(None) };
        let mut cases = cases(schema, root);
        cases.retain(|case| case.kinds().has(kinds));
        // Tools share the rules of like values, so that hundreds of them fit in one grammar.
        let keywords = json!(cases.iter().map(|case| &case.keywords).collect::<Vec<_>>()).to_string();
        let owner = keywords.contains("$ref").then_some(self.tool);
        let key = format!("{kinds:?}{owner:?}{}{keywords}", self.turn.tools[self.tool].is_strict);
        if cases.is_empty() || self.values.contains_key(&key) {
            return Ok(self.values.get(&key).cloned());
        }
        if self.depth == MAX_DEPTH {
            return Err(bad_tool(self.tool, format!("has values that nest more than {MAX_DEPTH} deep")));
        }
        // A schema can refer to itself, so the rule has its name before its body.
        let name = self.lark.reserve();
        self.values.insert(key.clone(), name.clone());
        self.depth += 1;
        let mut options = Vec::new();
        for case in &cases {
            self.add_case(case, case.kinds() & kinds, &calls.notation, &mut options)?;
        }
        self.depth -= 1;
        let Some(body) = self.lark.choice(options) else {
            self.values.remove(&key);
            return Ok(None);
        };
        self.lark.define(&name, &body);
        Ok(Some(name))
    }

    fn add_case(&mut self, case: &Case, kinds: Kinds, notation: &Notation, options: &mut Vec<String>) -> Result<()> {
        let is_plain = |keywords| case.other_keywords(keywords).next().is_none();
        let has_own_rules = match kinds - Kinds::NULL {
            Kinds::OBJECT => is_plain(&OBJECT_KEYWORDS) && unnamed_values(case).is_none(),
            Kinds::ARRAY => is_plain(&ARRAY_KEYWORDS) && item_bounds(case).is_some(),
            _ => false,
        };
        // Whoever reads Python's notation reads JSON too.
        let may_be_json = notation.quote.is_none() && !notation.has_bare_keys;
        let is_intricate = !is_plain(&[&OBJECT_KEYWORDS[..], &ARRAY_KEYWORDS].concat()) || item_bounds(case).is_none();
        let left_to_compiler = if has_own_rules {
            Kinds::NONE
        } else if notation.is_json() {
            kinds
        } else if may_be_json && is_intricate {
            kinds & (Kinds::NUMBER | Kinds::ARRAY | Kinds::OBJECT)
        } else {
            kinds & Kinds::NUMBER
        };
        options.extend((left_to_compiler != Kinds::NONE).then(|| self.schema(case, left_to_compiler, None)));

        let kinds = kinds - left_to_compiler;
        for (value, python) in [(json!(true), "True"), (json!(false), "False"), (Value::Null, "None")] {
            if kinds.has(Kinds::of(&value)) && case.listed().is_none_or(|listed| listed.contains(&value)) {
                options.push(quoted(&value.to_string()));
                options.extend(notation.is_pythonic.then(|| quoted(python)));
            }
        }
        options.extend(kinds.has(Kinds::STRING).then(|| self.string(case, notation)));
        if kinds.has(Kinds::ARRAY | Kinds::OBJECT) {
            self.drop_all_but(case, &[&OBJECT_KEYWORDS[..], &ARRAY_KEYWORDS].concat())?;
        }
        if kinds.has(Kinds::ARRAY) {
            options.extend(self.array(case, notation)?);
        }
        if kinds.has(Kinds::OBJECT) {
            options.extend(self.object(case, notation)?);
        }
        Ok(())
    }

    fn array(&mut self, case: &Case, notation: &Notation) -> Result<Option<String>> {
        let (min, max) = match item_bounds(case) {
            Some(bounds) => bounds,
            None => self
                .drop_keyword(if case.get("maxItems").is_some() { "maxItems" } else { "minItems" })
                .map(|()| (0, None))?,
        };
        let item = self.value(case.get("items").unwrap_or(&Value::Bool(true)), Kinds::ALL)?;
        let mut options = Vec::from_iter((min == 0).then(|| r#""[" "]""#.to_owned()));
        if let Some(item) = item.filter(|_| max.is_none_or(|max| max >= min.max(1))) {
            let (comma, fewest) = (self.lark.exact(&notation.comma), min.saturating_sub(1));
            let more = match max {
                Some(1) => String::new(),
                Some(max) => format!("({comma} {item}){{{fewest},{}}}", max - 1),
                None => format!("({comma} {item}){{{fewest},}}"),
            };
            options.push(format!(r#""[" {item} {more} "]""#));
        }
        Ok(self.lark.choice(options))
    }

    fn object(&mut self, case: &Case, notation: &Notation) -> Result<Option<String>> {
        let (comma, colon) = (self.lark.exact(&notation.comma), self.lark.exact(&notation.colon));
        let shape = self.shape(case, |writer, key, schema| {
            let key = match key {
                _ if notation.has_bare_keys => bare_key(key),
                Some(key) if notation.is_json() => quoted(&Value::from(key).to_string()),
                key => {
                    let keywords = key.map(|key| ("const".to_owned(), key.into())).into_iter().collect();
                    writer.string(&Case { keywords }, notation)
                }
            };
            Ok(writer.value(schema, Kinds::ALL)?.map(|value| format!("{key} {colon} {value}")))
        })?;
        Ok(shape.map(|shape| self.list(&shape, [r#""{""#, &comma, r#""}""#, r#""{" "}""#])))
    }

    /// Leaves the values of `kinds` that meet `case` to the compiler of JSON Schemas.
    pub(super) fn schema(&mut self, case: &Case, kinds: Kinds, unquoted: Option<(String, String)>) -> String {
        let tool = &self.turn.tools[self.tool];
        let mut schema = Value::Object(case.keywords.clone());
        if kinds != case.kinds() || (kinds != Kinds::ALL && case.get("type").is_none()) {
            schema = json!({"allOf": [schema, {"type": kinds.names()}]});
        }
        if move_references(&mut schema) {
            let mut root = tool.parameters.clone();
            move_references(&mut root);
            if let Some(root) = root.as_object_mut() {
                root.retain(|keyword, _| keyword != "$id" && keyword != "$schema");
            }
            schema["$defs"] = json!({"root": root});
        }
        // Some models escape all that is not ASCII.
        schema["x-guidance"] = json!({
            "whitespace_flexible": false,
            "item_separator": ", ?",
            "key_separator": ": ?",
            "json_allow_general_unicode_escapes": true,
        });
        let (schema, is_strict) = (schema.to_string(), tool.is_strict);
        let is_same =
            |known: &ValueSchema| known.schema == schema && known.is_strict == is_strict && known.unquoted == unquoted;
        let index = self.schemas.iter().position(is_same).unwrap_or(self.schemas.len());
        if index == self.schemas.len() {
            self.schemas.push(ValueSchema {
                name: format!("value{index}"),
                schema,
                tool: self.tool,
                is_strict,
                unquoted,
            });
        }
        format!("@value{index}")
    }

    pub(super) fn drop_all_but(&mut self, case: &Case, enforced: &[&str]) -> Result<()> {
        case.other_keywords(enforced).try_for_each(|keyword| self.drop_keyword(keyword))
    }

    fn drop_keyword(&mut self, keyword: &str) -> Result<()> {
        if self.turn.tools[self.tool].is_strict {
            let problem = format!("is `strict`, and its keyword `{keyword}` cannot be enforced in this model's calls");
            return Err(bad_tool(self.tool, problem));
        }
        if !self.dropped_keywords.iter().any(|known| known == keyword) {
            self.dropped_keywords.push(keyword.to_owned());
        }
        Ok(())
    }
}

/// `minItems` and `maxItems`, unless they are malformed or too large to write out.
fn item_bounds(case: &Case) -> Option<(u64, Option<u64>)> {
    let bound = |keyword| match case.get(keyword) {
        Some(bound) => bound.as_u64().filter(|&bound| bound <= MAX_ITEMS).map(Some),
        None => Some(None),
    };
    Some((bound("minItems")?.unwrap_or(0), bound("maxItems")?))
}

/// Points the references to a tool's schema at `#/$defs/root`, and says whether there are any.
fn move_references(schema: &mut Value) -> bool {
    let mut has_any = false;
    if let Some(Value::String(reference)) = schema.get_mut("$ref") {
        has_any = true;
        if reference == "#" || reference.starts_with("#/") {
            reference.insert_str(1, "/$defs/root");
        }
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(|value| has_any |= move_references(value)),
        Value::Array(items) => items.iter_mut().for_each(|value| has_any |= move_references(value)),
        _ => {}
    }
    has_any
}
