//! A trie of bounded size that knows each node's most recent and commonest children.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use decode_core::TokenId;
use hashbrown::HashMap;

use super::{MatchType, Settings};

pub(super) type NodeId = u32;
/// No list holds the root, so its id also marks a list's end.
const ROOT: NodeId = 0;
/// A node's parent, count, token and id.
type CountKey = (NodeId, Reverse<u64>, TokenId, NodeId);

#[derive(Clone, Copy, Debug, Default)]
struct Links {
    newer: NodeId,
    older: NodeId,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Node {
    pub(super) token: TokenId,
    pub(super) count: u64,
    parent: NodeId,
    newest_child: NodeId,
    siblings: Links,
    /// A ring of all nodes by their last insertion. The root lies between the newest and the oldest.
    uses: Links,
}

#[derive(Debug)]
pub(super) struct Trie {
    capacity: usize,
    nodes: Vec<Node>,
    free: Vec<NodeId>,
    children: HashMap<(NodeId, TokenId), NodeId>,
    /// Only [`MatchType::Prob`] pays for it.
    by_count: Option<BTreeSet<CountKey>>,
}

impl Trie {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            capacity: settings.capacity,
            nodes: vec![Node::default()],
            free: Vec::new(),
            children: HashMap::new(),
            by_count: (settings.match_type == MatchType::Prob).then(BTreeSet::new),
        }
    }

    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub(super) fn find(&self, tokens: &[TokenId]) -> Option<NodeId> {
        tokens.iter().try_fold(ROOT, |parent, &token| self.children.get(&(parent, token)).copied())
    }

    pub(super) fn recent_children(&self, parent: NodeId) -> impl Iterator<Item = NodeId> {
        let older = |&child: &NodeId| Some(self.node(child).siblings.older);
        std::iter::successors(Some(self.node(parent).newest_child), older).take_while(|&child| child != ROOT)
    }

    /// By falling count, then by rising token.
    pub(super) fn common_children(&self, parent: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        let from_first = self.by_count.iter().flat_map(move |all| all.range((parent, Reverse(u64::MAX), 0, 0)..));
        from_first.take_while(move |entry| entry.0 == parent).map(|entry| entry.3)
    }

    /// Counts a path, which must be shorter than the capacity.
    pub(super) fn insert(&mut self, slice: &[TokenId]) {
        // Room is made for the whole slice even if it is stored already, as SGLang does.
        while self.capacity - (self.nodes.len() - self.free.len()) < slice.len() {
            self.evict_oldest();
        }
        let mut parent = ROOT;
        for &token in slice {
            let child = match self.children.get(&(parent, token)) {
                Some(&child) => {
                    self.unlist(child);
                    child
                }
                None => self.add(parent, token),
            };
            self.node_mut(child).count += 1;
            self.list(child);
            parent = child;
        }
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }

    fn add(&mut self, parent: NodeId, token: TokenId) -> NodeId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            (self.nodes.len() - 1) as NodeId
        });
        *self.node_mut(id) = Node { token, parent, ..Node::default() };
        self.children.insert((parent, token), id);
        id
    }

    fn evict_oldest(&mut self) {
        let oldest = self.node(ROOT).uses.newer;
        self.unlist(oldest);
        let &Node { parent, token, .. } = self.node(oldest);
        self.children.remove(&(parent, token));
        self.free.push(oldest);
    }

    /// Makes a node its parent's newest child, and just older than its parent, so that the oldest is always a leaf.
    fn list(&mut self, id: NodeId) {
        let &Node { parent, token, count, .. } = self.node(id);
        let sibling = std::mem::replace(&mut self.node_mut(parent).newest_child, id);
        self.node_mut(id).siblings = Links { newer: ROOT, older: sibling };
        self.node_mut(sibling).siblings.newer = id;
        let older = std::mem::replace(&mut self.node_mut(parent).uses.older, id);
        self.node_mut(id).uses = Links { newer: parent, older };
        self.node_mut(older).uses.newer = id;
        if let Some(by_count) = &mut self.by_count {
            by_count.insert((parent, Reverse(count), token, id));
        }
    }

    fn unlist(&mut self, id: NodeId) {
        let &Node { parent, token, count, siblings, uses, .. } = self.node(id);
        match siblings.newer {
            ROOT => self.node_mut(parent).newest_child = siblings.older,
            newer => self.node_mut(newer).siblings.older = siblings.older,
        }
        self.node_mut(siblings.older).siblings.newer = siblings.newer;
        self.node_mut(uses.newer).uses.older = uses.older;
        self.node_mut(uses.older).uses.newer = uses.newer;
        if let Some(by_count) = &mut self.by_count {
            by_count.remove(&(parent, Reverse(count), token, id));
        }
    }
}
