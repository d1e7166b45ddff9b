//! The sequences of a closed set.
//!
//! An item's *index* is its place in the caller's list, and its *rank* is its place once the list is sorted. The items
//! below a node have consecutive ranks, so a few excluded ranks tell which nodes still lead somewhere.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use decode_core::TokenId;

use crate::{Error, Result};

/// Keeps every rank and every node's place within 32 bits.
const MAX_TOKENS: usize = (u32::MAX - 1) as usize;

#[derive(Debug)]
pub(crate) struct ItemTrie {
    /// Breadth first, so that a node's children lie together, by rising token.
    nodes: Vec<Node>,
    index_by_rank: Vec<u32>,
    rank_by_index: Vec<u32>,
    largest_token: TokenId,
    /// For each token that some item goes on after, the index of such an item.
    goes_on_after: HashMap<TokenId, usize>,
    begins_another: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub(crate) token: TokenId,
    children: (u32, u32),
    ranks: (u32, u32),
}

impl Node {
    /// The items that end here or below.
    pub(crate) fn ranks(self) -> Range<u32> {
        self.ranks.0..self.ranks.1
    }
}

impl ItemTrie {
    pub(crate) fn new(items: &[&[TokenId]]) -> Result<Self> {
        if let Some(index) = items.iter().position(|item| item.is_empty()) {
            return Err(Error::EmptySequence { index });
        }
        let tokens = items.iter().map(|item| item.len()).sum();
        if tokens > MAX_TOKENS {
            return Err(Error::SetTooLarge { tokens, limit: MAX_TOKENS });
        }
        let &largest_token = items.iter().copied().flatten().max().ok_or(Error::EmptySet)?;

        let mut sorted: Vec<(&[TokenId], u32)> = items.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut rank_by_index = vec![0; items.len()];
        for (&(_, index), rank) in sorted.iter().zip(0..) {
            rank_by_index[index as usize] = rank;
        }
        let index_by_rank = sorted.iter().map(|&(_, index)| index).collect();
        let nodes = nodes_of(&sorted);
        let inner_nodes = nodes[1..].iter().filter(|node| node.children.0 < node.children.1);
        // The last item below a node is one of those that go on.
        let goes_on_after =
            inner_nodes.map(|node| (node.token, sorted[node.ranks.1 as usize - 1].1 as usize)).collect();
        let begins_next =
            |pair: &&[(&[TokenId], u32)]| pair[0].0.len() < pair[1].0.len() && pair[1].0.starts_with(pair[0].0);
        let begins_another = sorted.windows(2).find(begins_next).map(|pair| pair[0].1 as usize);
        Ok(Self { nodes, index_by_rank, rank_by_index, largest_token, goes_on_after, begins_another })
    }

    pub(crate) fn root(&self) -> Node {
        self.nodes[0]
    }

    pub(crate) fn largest_token(&self) -> TokenId {
        self.largest_token
    }

    pub(crate) fn item_that_goes_on_after(&self, token: TokenId) -> Option<usize> {
        self.goes_on_after.get(&token).copied()
    }

    pub(crate) fn item_that_begins_another(&self) -> Option<usize> {
        self.begins_another
    }

    pub(crate) fn children(&self, node: Node) -> &[Node] {
        &self.nodes[node.children.0 as usize..node.children.1 as usize]
    }

    pub(crate) fn child(&self, node: Node, token: TokenId) -> Option<Node> {
        let children = self.children(node);
        children.binary_search_by_key(&token, |child| child.token).ok().map(|place| children[place])
    }

    /// The ranks of the items that end at `node`, by rising index.
    pub(crate) fn ending_at(&self, node: Node) -> Range<u32> {
        node.ranks.0..self.children(node).first().map_or(node.ranks.1, |first| first.ranks.0)
    }

    pub(crate) fn rank(&self, index: usize) -> Option<u32> {
        self.rank_by_index.get(index).copied()
    }

    pub(crate) fn index(&self, rank: u32) -> usize {
        self.index_by_rank[rank as usize] as usize
    }

    pub(crate) fn tokens(&self, rank: u32) -> Vec<TokenId> {
        let (mut node, mut tokens) = (self.root(), Vec::new());
        while !self.ending_at(node).contains(&rank) {
            let children = self.children(node);
            node = children[children.partition_point(|child| child.ranks.1 <= rank)];
            tokens.push(node.token);
        }
        tokens
    }
}

fn nodes_of(sorted: &[(&[TokenId], u32)]) -> Vec<Node> {
    let mut nodes = vec![Node { token: 0, children: (0, 0), ranks: (0, sorted.len() as u32) }];
    let mut unvisited = VecDeque::from([(0, 0)]);
    while let Some((node, depth)) = unvisited.pop_front() {
        let (first_child, (start, end)) = (nodes.len() as u32, nodes[node].ranks);
        let below = &sorted[start as usize..end as usize];
        let ending_here = below.partition_point(|(item, _)| item.len() == depth);
        let mut rank = start + ending_here as u32;
        for branch in below[ending_here..].chunk_by(|(a, _), (b, _)| a[depth] == b[depth]) {
            let ranks = (rank, rank + branch.len() as u32);
            unvisited.push_back((nodes.len(), depth + 1));
            nodes.push(Node { token: branch[0].0[depth], children: (0, 0), ranks });
            rank = ranks.1;
        }
        nodes[node].children = (first_child, nodes.len() as u32);
    }
    nodes.shrink_to_fit();
    nodes
}
