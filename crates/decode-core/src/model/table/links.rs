//! The way down a forest of slots: each node's children, and the nodes that have none.

#[derive(Clone, Debug, Default)]
pub(super) struct Links {
    by_slot: Vec<Link>,
    first_root: Option<usize>,
    leaves: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Link {
    first_child: Option<usize>,
    previous_sibling: Option<usize>,
    next_sibling: Option<usize>,
    /// Its place among the leaves, while it is one.
    leaf: usize,
}

impl Links {
    pub(super) fn leaves(&self) -> &[usize] {
        &self.leaves
    }

    /// The children of `parent`, or with none the roots.
    pub(super) fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> + '_ {
        let first = parent.map_or(self.first_root, |parent| self.by_slot[parent].first_child);
        std::iter::successors(first, |&slot| self.by_slot[slot].next_sibling)
    }

    pub(super) fn add_leaf(&mut self, slot: usize, parent: Option<usize>) {
        let next_sibling = self.first_child(parent).replace(slot);
        match (next_sibling, parent) {
            (Some(sibling), _) => self.by_slot[sibling].previous_sibling = Some(slot),
            (None, Some(parent)) => self.unlist(parent),
            (None, None) => {}
        }
        self.by_slot.resize(self.by_slot.len().max(slot + 1), Link::default());
        self.by_slot[slot] = Link { next_sibling, ..Link::default() };
        self.list(slot);
    }

    /// The last of the leaves takes its place, and `parent` comes last if it becomes one.
    pub(super) fn remove_leaf(&mut self, slot: usize, parent: Option<usize>) {
        self.unlist(slot);
        let Link { previous_sibling, next_sibling, .. } = self.by_slot[slot];
        match previous_sibling {
            Some(sibling) => self.by_slot[sibling].next_sibling = next_sibling,
            None => *self.first_child(parent) = next_sibling,
        }
        if let Some(sibling) = next_sibling {
            self.by_slot[sibling].previous_sibling = previous_sibling;
        }
        if let Some(parent) = parent.filter(|&parent| self.by_slot[parent].first_child.is_none()) {
            self.list(parent);
        }
    }

    fn first_child(&mut self, parent: Option<usize>) -> &mut Option<usize> {
        match parent {
            Some(parent) => &mut self.by_slot[parent].first_child,
            None => &mut self.first_root,
        }
    }

    fn list(&mut self, slot: usize) {
        self.by_slot[slot].leaf = self.leaves.len();
        self.leaves.push(slot);
    }

    fn unlist(&mut self, slot: usize) {
        let place = self.by_slot[slot].leaf;
        self.leaves.swap_remove(place);
        if let Some(&moved) = self.leaves.get(place) {
            self.by_slot[moved].leaf = place;
        }
    }
}
