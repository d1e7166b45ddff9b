//! One schema object's keywords, read into types.

use std::collections::HashMap;
use std::ops::{BitAnd, BitOr};

use serde_json::Value;

use super::number::{Numbers, is_whole};

pub(super) type NodeId = usize;

#[derive(Default)]
pub(super) struct Node<'a> {
    /// The parent, and the part of the JSON pointer that leads from it.
    pub(super) place: Option<(NodeId, String)>,
    /// A value must meet every term. Their order gives the order of an object's properties.
    pub(super) terms: Vec<Term>,
    pub(super) types: Types,
    /// The one null, boolean, number or string that is allowed.
    pub(super) literal: Option<&'a Value>,
    pub(super) numbers: Numbers,

    pub(super) length: Count,
    pub(super) pattern: Option<&'a str>,
    pub(super) format: Option<&'a str>,

    pub(super) prefix_items: Vec<NodeId>,
    /// What the items after the prefix must meet.
    pub(super) later_items: Vec<NodeId>,
    pub(super) item_count: Count,

    /// The keys of `properties`, in order.
    pub(super) names: Vec<&'a str>,
    pub(super) properties: HashMap<&'a str, NodeId>,
    pub(super) pattern_properties: Vec<(&'a str, NodeId)>,
    pub(super) additional_properties: Option<NodeId>,
    pub(super) property_names: Option<NodeId>,
    pub(super) required: Vec<&'a str>,
    pub(super) property_count: Count,
}

impl Node<'_> {
    pub(super) fn limits_arrays(&self) -> bool {
        !self.prefix_items.is_empty() || !self.later_items.is_empty() || self.item_count != Count::default()
    }

    pub(super) fn limits_objects(&self) -> bool {
        !(self.names.is_empty() && self.pattern_properties.is_empty() && self.required.is_empty())
            || self.additional_properties.or(self.property_names).is_some()
            || self.property_count != Count::default()
    }
}

#[derive(PartialEq)]
pub(super) enum Term {
    /// The node's own fields.
    Own,
    /// The target of `$ref`, a `const`, or a member of `allOf`.
    Also(NodeId),
    AnyOf(Vec<NodeId>),
    OneOf(Vec<NodeId>),
}

/// Bounds on a length.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Count {
    pub(super) min: usize,
    pub(super) max: Option<usize>,
}

impl Count {
    pub(super) fn and(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.into_iter().chain(other.max).min() }
    }

    pub(super) fn contains(self, count: usize) -> bool {
        self.min <= count && self.max.is_none_or(|max| count <= max)
    }

    pub(super) fn is_empty(self) -> bool {
        !self.contains(self.min)
    }

    /// The bounds on what is left after `count` are taken.
    pub(super) fn after(self, count: usize) -> Self {
        Self { min: self.min.saturating_sub(count), max: self.max.map(|max| max.saturating_sub(count)) }
    }
}

/// A set of JSON types. The default is all of them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const NULL: Self = Self(1);
    pub(super) const BOOLEAN: Self = Self(1 << 1);
    pub(super) const INTEGER: Self = Self(1 << 2);
    /// The numbers that are not integers.
    pub(super) const FRACTION: Self = Self(1 << 3);
    pub(super) const STRING: Self = Self(1 << 4);
    pub(super) const ARRAY: Self = Self(1 << 5);
    pub(super) const OBJECT: Self = Self(1 << 6);

    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "null" => Self::NULL,
            "boolean" => Self::BOOLEAN,
            "integer" => Self::INTEGER,
            "number" => Self::INTEGER | Self::FRACTION,
            "string" => Self::STRING,
            "array" => Self::ARRAY,
            "object" => Self::OBJECT,
            _ => return None,
        })
    }

    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if is_whole(number) => Self::INTEGER,
            Value::Number(_) => Self::FRACTION,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub(super) fn has(self, any_of: Self) -> bool {
        self & any_of != Self::NONE
    }
}

impl Default for Types {
    fn default() -> Self {
        Self(u8::MAX)
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
