use decode_core::{Draft, DraftLimits, Result};

/// Picks the best nodes of a draft that still form a tree within limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// The usable nodes, best first, each after its parent.
    order: Vec<usize>,
    /// By node: the chance of its path, which is never above its parent's.
    chances: Vec<f32>,
    /// By node: its children so far, or `None` if it is left out. Then, its place in the copy.
    marks: Vec<Option<usize>>,
}

impl Selection {
    /// Ranks the nodes below the root. `chance` gives a node's own chance, from its parent's.
    pub(crate) fn rank(&mut self, draft: &Draft, limits: DraftLimits, mut chance: impl FnMut(usize, f32) -> f32) {
        let (tree, Self { order, chances, marks }) = (draft.tree(), self);
        chances.clear();
        for node in 0..tree.len() {
            // `max` turns NaN into 0.
            chances.push(tree.parent(node).map_or(1.0, |up| chance(node, chances[up]).max(0.0).min(chances[up])));
        }
        order.clear();
        order.extend(1..tree.len());
        order.sort_unstable_by(|&a, &b| chances[b].total_cmp(&chances[a]).then(a.cmp(&b)));
        marks.clear();
        marks.push(Some(0));
        marks.resize(tree.len(), None);
        order.retain(|&node| {
            let fits = tree.depth(node) <= limits.depth && chances[node] >= limits.min_score;
            let siblings = tree.parent(node).and_then(|parent| marks[parent].as_mut());
            let Some(siblings) = siblings.filter(|siblings| fits && **siblings < limits.branching) else {
                return false;
            };
            *siblings += 1;
            marks[node] = Some(0);
            true
        });
        order.truncate(limits.nodes);
    }

    /// Ranks by the draft's own scores.
    pub(crate) fn rank_by_score(&mut self, draft: &Draft, limits: DraftLimits) {
        self.rank(draft, limits, |node, _| draft.scores()[node]);
    }

    /// The chances of the ranked nodes, best first.
    pub(crate) fn chances(&self) -> impl ExactSizeIterator<Item = f32> + '_ {
        self.order.iter().map(|&node| self.chances[node])
    }

    /// Makes `out` the root of `draft` and its `count` best nodes.
    pub(crate) fn copy(&mut self, draft: &Draft, count: usize, out: &mut Draft) -> Result<()> {
        let tree = draft.tree();
        crate::verify::check_root(tree)?;
        out.reset(tree.tokens()[0]);
        self.marks[0] = Some(0);
        for &node in self.order.iter().take(count) {
            let parent = tree.parent(node).and_then(|parent| self.marks[parent]).unwrap_or(0);
            self.marks[node] = Some(out.push(tree.tokens()[node], parent, self.chances[node])?);
        }
        Ok(())
    }
}
