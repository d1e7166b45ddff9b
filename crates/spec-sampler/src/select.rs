use decode_core::{Draft, DraftLimits, Result, TokenTree};

use crate::verify::check_root;

/// Picks the best nodes of a draft that still form a tree within limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// The usable nodes, best first, each after its parent.
    order: Vec<usize>,
    /// By node: the chance of its path, which is never above its parent's.
    chances: Vec<f32>,
    /// By node: how many of its children are ranked, or `None` if it is not ranked itself.
    children: Vec<Option<usize>>,
    /// By node: its place in the last copy.
    places: Vec<usize>,
}

impl Selection {
    /// Ranks the nodes below the root. `chance` gives a node's own chance, from its parent's.
    pub(crate) fn rank(&mut self, draft: &Draft, limits: DraftLimits, mut chance: impl FnMut(usize, f32) -> f32) {
        let tree = draft.tree();
        self.chances.clear();
        for node in 0..tree.len() {
            let path_chance = match tree.parent(node) {
                None => 1.0,
                // `max` turns NaN into 0.
                Some(parent) => chance(node, self.chances[parent]).max(0.0).min(self.chances[parent]),
            };
            self.chances.push(path_chance);
        }
        self.order.clear();
        self.order.extend(1..tree.len());
        self.order.sort_unstable_by(|&a, &b| self.chances[b].total_cmp(&self.chances[a]).then(a.cmp(&b)));
        self.keep_within(tree, limits);
    }

    /// Leaves out of the order each node that breaks a limit, and all that lie below it.
    fn keep_within(&mut self, tree: &TokenTree, limits: DraftLimits) {
        self.children.clear();
        self.children.push(Some(0));
        self.children.resize(tree.len(), None);
        let mut kept = 0;
        for rank in 0..self.order.len() {
            let node = self.order[rank];
            if let Some(parent) = tree.parent(node)
                && let Some(siblings) = self.children[parent]
                && siblings < limits.branching
                && tree.depth(node) <= limits.depth
                && self.chances[node] >= limits.min_score
            {
                self.children[parent] = Some(siblings + 1);
                self.children[node] = Some(0);
                self.order[kept] = node;
                kept += 1;
            }
        }
        self.order.truncate(kept.min(limits.nodes));
    }

    /// Ranks by the draft's own scores.
    pub(crate) fn rank_by_score(&mut self, draft: &Draft, limits: DraftLimits) {
        self.rank(draft, limits, |node, _| draft.scores()[node]);
    }

    /// The chances of the ranked nodes, best first.
    pub(crate) fn chances(&self) -> impl ExactSizeIterator<Item = f32> + '_ {
        self.order.iter().map(|&node| self.chances[node])
    }

    /// The ranked nodes with their chances.
    pub(crate) fn ranked(&self) -> impl Iterator<Item = (usize, f32)> + '_ {
        self.order.iter().copied().zip(self.chances())
    }

    /// Makes `out` the root of `draft` and its `count` best nodes.
    pub(crate) fn copy(&mut self, draft: &Draft, count: usize, out: &mut Draft) -> Result<()> {
        let tree = draft.tree();
        check_root(tree)?;
        out.reset(tree.tokens()[0]);
        self.places.clear();
        self.places.resize(tree.len(), 0);
        for &node in self.order.iter().take(count) {
            let parent = tree.parent(node).map_or(0, |parent| self.places[parent]);
            self.places[node] = out.push(tree.tokens()[node], parent, self.chances[node])?;
        }
        Ok(())
    }
}
