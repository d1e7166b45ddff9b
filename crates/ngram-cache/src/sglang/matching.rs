//! SGLang's two ways of growing a draft from the trie.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use decode_core::{TokenId, TokenTree};

use super::trie::{NodeId, Trie};
use super::{MatchType, Settings};

/// The draft for `context`, level by level and without padding.
pub(super) fn draft(trie: &Trie, settings: &Settings, context: &[TokenId]) -> TokenTree {
    let Some(&root) = context.last() else { return TokenTree::default() };
    let mut growth = Growth { trie, settings, tree: TokenTree::default() };
    push(&mut growth.tree, root, None);
    for window in (settings.min_match_window_size..=settings.max_match_window_size.min(context.len())).rev() {
        if growth.is_full() {
            break;
        }
        let Some(anchor) = trie.find(&context[context.len() - window..]) else { continue };
        match settings.match_type {
            MatchType::Bfs => growth.by_recency(anchor, window),
            MatchType::Prob => growth.by_count(anchor),
        }
    }
    by_level(&growth.tree)
}

struct Growth<'a> {
    trie: &'a Trie,
    settings: &'a Settings,
    tree: TokenTree,
}

impl Growth<'_> {
    fn is_full(&self) -> bool {
        self.tree.len() == self.settings.draft_token_num
    }

    /// The slot below `parent` with the token of `node`, which is added unless an earlier match brought it.
    fn slot(&mut self, parent: usize, node: NodeId) -> usize {
        let token = self.trie.node(node).token;
        self.tree.child(parent, token).unwrap_or_else(|| push(&mut self.tree, token, Some(parent)))
    }

    fn by_recency(&mut self, anchor: NodeId, window: usize) {
        let &Settings { min_bfs_breadth, max_bfs_breadth, min_match_window_size, max_match_window_size, .. } =
            self.settings;
        let windows = max_match_window_size - min_match_window_size + 1;
        let narrowing = (max_bfs_breadth - min_bfs_breadth) as f64 / windows as f64;
        let breadth = (max_match_window_size - window) as f64 * narrowing + min_bfs_breadth as f64;
        let mut queue = VecDeque::from([(anchor, 0, breadth)]);
        while let Some((node, slot, breadth)) = queue.pop_front() {
            for child in self.trie.recent_children(node).take((breadth as usize).max(1)) {
                if self.is_full() {
                    return;
                }
                queue.push_back((child, self.slot(slot, child), breadth - narrowing));
            }
        }
    }

    fn by_count(&mut self, anchor: NodeId) {
        let trie = self.trie;
        // Positive floats order as their bits do.
        let mut offers = BinaryHeap::new();
        let (mut node, mut slot, mut score) = (anchor, 0, 1.0);
        while !self.is_full() {
            let children = trie.common_children(node).take(self.settings.max_bfs_breadth);
            let total: u64 = children.clone().map(|child| trie.node(child).count).sum();
            offers.extend(children.map(|child| {
                let share = trie.node(child).count as f64 / total as f64;
                (f64::to_bits(share * score), Reverse((slot, trie.node(child).token)), child)
            }));
            let Some((bits, Reverse((parent, _)), best)) = offers.pop() else { return };
            (node, slot, score) = (best, self.slot(parent, best), f64::from_bits(bits));
        }
    }
}

fn by_level(tree: &TokenTree) -> TokenTree {
    let mut ordered = TokenTree::default();
    let mut queue = VecDeque::from([(0, None)]);
    while let Some((node, parent)) = queue.pop_front() {
        let slot = push(&mut ordered, tree.tokens()[node], parent);
        queue.extend(tree.children(node).map(|child| (child, Some(slot))));
    }
    ordered
}

pub(super) fn push(tree: &mut TokenTree, token: TokenId, parent: Option<usize>) -> usize {
    tree.push(token, parent).expect("a parent is added before its children")
}
