//! Finds what a `$ref` points to. Only the schema itself is searched: nothing is fetched.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use referencing::uri;
use serde_json::Value;

use super::node::NodeId;

/// The URI of a schema that has no `$id`.
const DEFAULT_URI: &str = "json-schema:///";

/// Each `$id` keeps a copy of the URI that it resolves to.
const MAX_URI_BYTES: usize = 2048;

/// The root, or a subschema with an `$id`: what the references inside it start from.
pub(super) struct Base<'a> {
    uri: String,
    value: &'a Value,
}

impl Base<'_> {
    pub(super) fn uri(&self) -> &str {
        &self.uri
    }

    fn join(&self, reference: &str) -> Result<String, referencing::Error> {
        Ok(uri::resolve_against(&uri::from_str(&self.uri)?.borrow(), reference)?.into_string())
    }
}

/// Values are told apart by their address.
type Address = *const Value;

pub(super) struct References<'a> {
    bases: HashMap<String, Rc<Base<'a>>>,
    /// By base and name.
    anchors: HashMap<(Address, String), &'a Value>,
    nodes: HashMap<Address, NodeId>,
    uses: VecDeque<(NodeId, Rc<Base<'a>>, &'a str)>,
}

impl<'a> References<'a> {
    pub(super) fn new(root: &'a Value) -> (Self, Rc<Base<'a>>) {
        let base = Rc::new(Base { uri: DEFAULT_URI.into(), value: root });
        let bases = HashMap::from([(base.uri.clone(), base.clone())]);
        (Self { bases, anchors: HashMap::new(), nodes: HashMap::new(), uses: VecDeque::new() }, base)
    }

    pub(super) fn note_node(&mut self, value: &Value, node: NodeId) {
        self.nodes.insert(value, node);
    }

    pub(super) fn node_of(&self, value: &Value) -> Option<NodeId> {
        self.nodes.get(&(value as Address)).copied()
    }

    /// Returns the base of what is inside `value`.
    pub(super) fn note_id(&mut self, base: &Rc<Base<'a>>, id: &str, value: &'a Value) -> Result<Rc<Base<'a>>, String> {
        let (address, fragment) = id.split_once('#').unwrap_or((id, ""));
        let mut base = base.clone();
        if !address.is_empty() {
            let uri = base.join(address).map_err(|_| "is not a valid URI")?;
            if uri.len() > MAX_URI_BYTES {
                return Err(format!("makes a URI of over {MAX_URI_BYTES} bytes"));
            }
            base = Rc::new(Base { uri, value });
            self.bases.insert(base.uri.clone(), base.clone());
        }
        // Before 2019, this was how an anchor was written.
        if !fragment.is_empty() {
            self.note_anchor(&base, fragment, value);
        }
        Ok(base)
    }

    pub(super) fn note_anchor(&mut self, base: &Base<'a>, name: &str, value: &'a Value) {
        self.anchors.insert((base.value, name.into()), value);
    }

    pub(super) fn note_use(&mut self, node: NodeId, base: &Rc<Base<'a>>, reference: &'a str) {
        self.uses.push_back((node, base.clone(), reference));
    }

    pub(super) fn next_use(&mut self) -> Option<(NodeId, Rc<Base<'a>>, &'a str)> {
        self.uses.pop_front()
    }

    /// The target of `reference`, and the base that it lies in.
    pub(super) fn resolve(&self, base: &Rc<Base<'a>>, reference: &str) -> Option<(&'a Value, Rc<Base<'a>>)> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = if address.is_empty() { base } else { self.bases.get(&base.join(address).ok()?)? };
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let target = if fragment.is_empty() || fragment.starts_with('/') {
            base.value.pointer(&fragment)?
        } else {
            *self.anchors.get(&(base.value as Address, fragment.into_owned()))?
        };
        Some((target, base.clone()))
    }
}
