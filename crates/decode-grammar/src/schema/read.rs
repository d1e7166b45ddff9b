//! Reads a schema's JSON into nodes. Every keyword is kept, is an annotation, or is reported.

use std::rc::Rc;

use serde_json::{Map, Value};

use super::node::{Count, Node, NodeId, Term, Types};
use super::number::would_be_rounded;
use super::references::{Base, References};
use super::{Schema, invalid};
use crate::error::shorten;
use crate::{Error, Result};

/// llguidance keeps counts in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

/// The parser's work for a token grows with the square of an object's optional properties.
pub(super) const MAX_PROPERTIES: usize = 1000;

/// A node takes half a kilobyte. Each subschema is one, and so is each value in a `const` or an `enum`.
const MAX_NODES: usize = 60_000;

const ANNOTATIONS: [&str; 15] = [
    "$schema",
    "$comment",
    "id",
    "title",
    "description",
    "default",
    "example",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "contentMediaType",
    "contentEncoding",
    "contentSchema",
    "discriminator",
];

/// `earlier_nodes` are those of the grammar's other schemas.
pub(super) fn read<'a>(schema: &mut Schema<'a>, root: &'a Value, earlier_nodes: usize) -> Result<()> {
    let (references, base) = References::new(root);
    let mut reader = Reader { schema, references, earlier_nodes };
    reader.subschema(root, None, &base)?;
    reader.link_references()
}

struct Reader<'s, 'a> {
    schema: &'s mut Schema<'a>,
    references: References<'a>,
    earlier_nodes: usize,
}

/// The schema object that is being read.
struct Object<'a> {
    id: NodeId,
    keywords: &'a Map<String, Value>,
    base: Rc<Base<'a>>,
}

impl<'a> Reader<'_, 'a> {
    fn node(&mut self, id: NodeId) -> &mut Node<'a> {
        &mut self.schema.nodes[id]
    }

    fn add_node(&mut self, place: Option<(NodeId, String)>) -> Result<NodeId> {
        if self.earlier_nodes + self.schema.nodes.len() == MAX_NODES {
            return Err(invalid(format!("it has over {MAX_NODES} subschemas and listed values")));
        }
        self.schema.nodes.push(Node { place, ..Node::default() });
        Ok(self.schema.nodes.len() - 1)
    }

    fn subschema(&mut self, value: &'a Value, place: Option<(NodeId, String)>, base: &Rc<Base<'a>>) -> Result<NodeId> {
        if let Some(id) = self.references.node_of(value) {
            return Ok(id);
        }
        let id = self.add_node(place)?;
        self.references.note_node(value, id);
        let keywords = match value {
            Value::Object(keywords) => keywords,
            Value::Bool(true) => return Ok(id),
            Value::Bool(false) => {
                self.node(id).terms.push(Term::AnyOf(Vec::new()));
                return Ok(id);
            }
            _ => return Err(invalid(format!("{} must be a schema: an object, true or false", self.schema.path(id)))),
        };
        let base = match keywords.get("$id") {
            Some(uri) => {
                let base = self.references.note_id(base, self.text(id, "$id", uri)?, value);
                base.map_err(|why| self.schema.malformed(id, "$id", &why))?
            }
            None => base.clone(),
        };
        if let Some(anchor) = keywords.get("$anchor") {
            self.references.note_anchor(&base, self.text(id, "$anchor", anchor)?, value);
        }
        self.keywords(&Object { id, keywords, base })?;
        Ok(id)
    }

    fn keywords(&mut self, object: &Object<'a>) -> Result<()> {
        let id = object.id;
        let mut has_own = false;
        for (keyword, value) in object.keywords {
            if self.own_keyword(object, keyword, value)? {
                has_own = true;
                // The node's properties go before or after those of `allOf` and the like, as the schema has them.
                let lists_properties = keyword == "properties" || keyword == "additionalProperties";
                if lists_properties && !self.node(id).terms.contains(&Term::Own) {
                    self.node(id).terms.push(Term::Own);
                }
            } else if !self.combining_keyword(object, keyword, value)? && !is_annotation(keyword, value) {
                let unknown = || Error::UnsupportedKeyword { keyword: shorten(keyword), path: self.schema.path(id) };
                self.schema.ignore_or(keyword, unknown)?;
            }
        }
        if has_own && !self.node(id).terms.contains(&Term::Own) {
            self.node(id).terms.insert(0, Term::Own);
        }
        Ok(())
    }

    /// Reads `keyword` if it is one that brings in other schemas for the same value.
    fn combining_keyword(&mut self, object: &Object<'a>, keyword: &str, value: &'a Value) -> Result<bool> {
        let id = object.id;
        let terms = match keyword {
            "allOf" => self.list(object, keyword, value)?.into_iter().map(Term::Also).collect(),
            "anyOf" => vec![Term::AnyOf(self.list(object, keyword, value)?)],
            "oneOf" => vec![Term::OneOf(self.list(object, keyword, value)?)],
            "const" | "enum" if would_be_rounded(value) => {
                let why = "has a number beyond 2^53, which would be rounded; use a string";
                self.schema.cannot_enforce(id, keyword, why)?;
                Vec::new()
            }
            "const" => vec![Term::Also(self.literal(value, (id, keyword.into()))?)],
            "enum" => {
                let values = value.as_array().ok_or_else(|| self.schema.malformed(id, keyword, "must be a list"))?;
                let literals = values.iter().map(|value| self.literal(value, (id, keyword.into())));
                vec![Term::AnyOf(literals.collect::<Result<_>>()?)]
            }
            "$ref" => {
                // Its target may not have been read yet, so a stand-in holds the place.
                let stand_in = self.add_node(Some((id, keyword.into())))?;
                self.references.note_use(stand_in, &object.base, self.text(id, keyword, value)?);
                vec![Term::Also(stand_in)]
            }
            "$defs" | "definitions" => {
                self.named(object, keyword, value)?;
                Vec::new()
            }
            _ => return Ok(false),
        };
        self.node(id).terms.extend(terms);
        Ok(true)
    }

    /// Reads `keyword` if it is one that fills a field of the node.
    fn own_keyword(&mut self, object: &Object<'a>, keyword: &str, value: &'a Value) -> Result<bool> {
        let id = object.id;
        match keyword {
            "type" => self.node(id).types = self.types(object, value)?,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                let outcome = self.node(id).numbers.read(keyword, object.keywords);
                outcome.map_err(|why| self.schema.malformed(id, keyword, why))?;
            }
            "minLength" => self.node(id).length.min = self.count(id, keyword, value)?,
            "maxLength" => self.node(id).length.max = Some(self.count(id, keyword, value)?),
            "pattern" => self.node(id).pattern = Some(self.text(id, keyword, value)?),
            "format" => {
                let format = self.text(id, keyword, value)?;
                self.node(id).format = Some(format);
                self.node(id).numbers.read_format(format);
            }
            "minItems" => self.node(id).item_count.min = self.count(id, keyword, value)?,
            "maxItems" => self.node(id).item_count.max = Some(self.count(id, keyword, value)?),
            "prefixItems" | "items" | "additionalItems" => self.items(object, keyword, value)?,
            "minProperties" => self.node(id).property_count.min = self.count(id, keyword, value)?,
            "maxProperties" => self.node(id).property_count.max = Some(self.count(id, keyword, value)?),
            "properties" => self.properties(object, value)?,
            "patternProperties" => self.node(id).pattern_properties = self.named(object, keyword, value)?,
            "additionalProperties" => self.node(id).additional_properties = Some(self.one(object, keyword, value)?),
            "propertyNames" => self.node(id).property_names = Some(self.one(object, keyword, value)?),
            "required" => match value.as_array().and_then(|names| names.iter().map(Value::as_str).collect()) {
                Some(names) => self.node(id).required = names,
                None if value.is_boolean() => {
                    self.schema.cannot_enforce(id, keyword, "must be a list of names, in the object's own schema")?;
                }
                None => return Err(self.schema.malformed(id, keyword, "must be a list of names")),
            },
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn types(&self, object: &Object<'a>, value: &Value) -> Result<Types> {
        // As in OpenAPI 3.0.3, `nullable` adds to the `type` beside it, and changes no other keyword.
        let is_nullable = object.keywords.get("nullable") == Some(&Value::Bool(true));
        let mut types = if is_nullable { Types::NULL } else { Types::NONE };
        for name in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let Some(named) = name.as_str().and_then(Types::named) else {
                let why = format!("has {}, which is not a JSON type", shorten(&name.to_string()));
                return Err(self.schema.malformed(object.id, "type", &why));
            };
            types = types | named;
        }
        Ok(types)
    }

    /// Takes tuples in both spellings: `prefixItems` and `items`, or the older list of `items` and `additionalItems`.
    fn items(&mut self, object: &Object<'a>, keyword: &str, value: &'a Value) -> Result<()> {
        let has_new_prefix = object.keywords.contains_key("prefixItems");
        let has_old_prefix = object.keywords.get("items").is_some_and(Value::is_array);
        if has_new_prefix && has_old_prefix {
            return Err(self.schema.malformed(object.id, "items", "must be one schema where there is `prefixItems`"));
        }
        if keyword == "prefixItems" || (keyword == "items" && has_old_prefix) {
            self.node(object.id).prefix_items = self.list(object, keyword, value)?;
        } else {
            let later = self.one(object, keyword, value)?;
            // With no prefix, `additionalItems` means nothing in any draft.
            if keyword == "items" || has_new_prefix || has_old_prefix {
                self.node(object.id).later_items.push(later);
            }
        }
        Ok(())
    }

    fn properties(&mut self, object: &Object<'a>, value: &'a Value) -> Result<()> {
        let properties = self.named(object, "properties", value)?;
        if properties.len() > MAX_PROPERTIES {
            let why = format!("has {} entries and the limit is {MAX_PROPERTIES}", properties.len());
            return Err(self.schema.malformed(object.id, "properties", &why));
        }
        let node = self.node(object.id);
        node.names = properties.iter().map(|&(name, _)| name).collect();
        node.properties = properties.into_iter().collect();
        Ok(())
    }

    /// A node that only `value` meets.
    fn literal(&mut self, value: &'a Value, place: (NodeId, String)) -> Result<NodeId> {
        let id = self.add_node(Some(place))?;
        self.node(id).terms.push(Term::Own);
        self.node(id).types = Types::of(value);
        match value {
            Value::Array(items) => {
                self.node(id).item_count = Count { min: items.len(), max: Some(items.len()) };
                for (index, item) in items.iter().enumerate() {
                    let item = self.literal(item, (id, index.to_string()))?;
                    self.node(id).prefix_items.push(item);
                }
            }
            Value::Object(entries) => {
                for (name, entry) in entries {
                    let entry = self.literal(entry, (id, name.clone()))?;
                    let node = self.node(id);
                    node.names.push(name);
                    node.required.push(name);
                    node.properties.insert(name, entry);
                }
                let nothing = self.add_node(Some((id, String::new())))?;
                self.node(nothing).terms.push(Term::AnyOf(Vec::new()));
                self.node(id).additional_properties = Some(nothing);
            }
            scalar => self.node(id).literal = Some(scalar),
        }
        Ok(id)
    }

    fn link_references(&mut self) -> Result<()> {
        while let Some((stand_in, base, reference)) = self.references.next_use() {
            self.schema.spend_on(base.uri())?;
            let Some((value, base)) = self.references.resolve(&base, reference) else {
                let (path, reference) = (self.schema.path(stand_in), shorten(reference));
                return Err(invalid(format!("{path} is `{reference}`, which is not in the schema")));
            };
            // A target under a keyword that holds no schemas, such as `x-types`, is read only now.
            let target = self.subschema(value, Some((stand_in, "target".into())), &base)?;
            self.node(stand_in).terms.push(Term::Also(target));
        }
        Ok(())
    }

    fn one(&mut self, object: &Object<'a>, segment: &str, value: &'a Value) -> Result<NodeId> {
        self.subschema(value, Some((object.id, segment.into())), &object.base)
    }

    fn list(&mut self, object: &Object<'a>, keyword: &str, value: &'a Value) -> Result<Vec<NodeId>> {
        let list = value.as_array().ok_or_else(|| self.schema.malformed(object.id, keyword, "must be a list"))?;
        list.iter().enumerate().map(|(index, value)| self.one(object, &format!("{keyword}/{index}"), value)).collect()
    }

    fn named(&mut self, object: &Object<'a>, keyword: &str, value: &'a Value) -> Result<Vec<(&'a str, NodeId)>> {
        let Some(entries) = value.as_object() else {
            return Err(self.schema.malformed(object.id, keyword, "must be an object of schemas"));
        };
        let read = entries.iter().map(|(name, value)| {
            let id = self.one(object, &format!("{keyword}/{name}"), value)?;
            Ok((name.as_str(), id))
        });
        read.collect()
    }

    fn text(&self, id: NodeId, keyword: &str, value: &'a Value) -> Result<&'a str> {
        value.as_str().ok_or_else(|| self.schema.malformed(id, keyword, "must be a string"))
    }

    fn count(&self, id: NodeId, keyword: &str, value: &Value) -> Result<usize> {
        match value.as_f64() {
            Some(count) if count.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(&count) => Ok(count as usize),
            _ => Err(self.schema.malformed(id, keyword, &format!("must be a whole number from 0 to {MAX_COUNT}"))),
        }
    }
}

/// Whether `keyword` asks nothing of a value by itself.
fn is_annotation(keyword: &str, value: &Value) -> bool {
    match keyword {
        "$id" | "$anchor" => true,
        "nullable" => value.is_boolean(),
        "uniqueItems" => value == false,
        "x-guidance" => false,
        _ => keyword.starts_with("x-") || ANNOTATIONS.contains(&keyword),
    }
}
