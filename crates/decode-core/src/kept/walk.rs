//! The order in which a recurrence takes some nodes, worked out once for all its layers and heads.

use super::states::Form;

/// A node whose state is computed, or at least read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Visit {
    pub(super) slot: usize,
    /// Its row, if it is new. An old node's update is in its log.
    pub(super) row: Option<usize>,
    /// The visit of its parent, if that has one.
    pub(super) parent: Option<usize>,
    pub(super) has_new_child: bool,
    /// What was kept for its parent and for itself, and what is kept for it from now on.
    pub(super) above: Form,
    pub(super) before: Form,
    pub(super) after: Form,
}

/// A walk through trees, depth first, so that a state is copied only where a tree forks.
#[derive(Debug, Default)]
pub struct Walk {
    /// Parents come before children.
    pub steps: Vec<Step>,
    /// The places of the states that it reads or writes, rising. Steps give an index into this.
    pub states: Vec<usize>,
    /// The same for logs.
    pub logs: Vec<usize>,
    /// How many states it needs on the way, which nobody keeps.
    pub scratches: usize,
}

/// From a parent's state to its child's.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Whether it starts a tree of the walk. Two trees share only states that they read, and the scratches.
    pub is_root: bool,
    /// What the node does to the state.
    pub update: Update,
    /// The parent's state. A sequence starts from zeros.
    pub from: Option<Buffer>,
    /// Where the node's own state goes, if anything needs it.
    pub to: Option<Buffer>,
}

/// Where a step finds a node's update.
#[derive(Clone, Copy, Debug)]
pub enum Update {
    /// It was worked out in an earlier pass, and is in this log.
    Logged(usize),
    /// It is worked out now, and perhaps written to a log.
    New {
        /// The node's place in its band.
        row: usize,
        /// The log that is to keep it.
        log: Option<usize>,
    },
}

/// Where a state is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// An index into [`Walk::states`].
    State(usize),
    /// One of the [`Walk::scratches`].
    Scratch(usize),
}

impl Walk {
    pub(super) fn new(visits: &[Visit]) -> Self {
        let mut walk = Self::default();
        let mut children = vec![Vec::new(); visits.len()];
        for (index, visit) in visits.iter().enumerate() {
            match visit.parent {
                Some(parent) => children[parent].push(index),
                None => walk.note(visit.above),
            }
            walk.note(visit.before);
            walk.note(visit.after);
        }
        for places in [&mut walk.states, &mut walk.logs] {
            places.sort_unstable();
            places.dedup();
        }

        // Each entry is a visit, its parent's state, and how many scratches its later siblings and uncles still need.
        let roots = visits.iter().enumerate().filter(|(_, visit)| visit.parent.is_none());
        let mut stack: Vec<_> = roots.rev().map(|(index, visit)| (index, walk.state(visit.above), 0)).collect();
        while let Some((index, from, busy)) = stack.pop() {
            let (visit, children) = (visits[index], &children[index]);
            let kept = walk.state(visit.after);
            let needs_scratch = kept.is_none() && !children.is_empty();
            let to = if needs_scratch { Some(Buffer::Scratch(busy)) } else { kept };
            let update = match visit.row {
                Some(row) => Update::New { row, log: walk.log(visit.after) },
                None => Update::Logged(walk.log(visit.before).expect("only logged nodes are visited again")),
            };
            walk.steps.push(Step { is_root: visit.parent.is_none(), update, from, to });
            walk.scratches = walk.scratches.max(busy + usize::from(needs_scratch));
            for (later_siblings, &child) in children.iter().rev().enumerate() {
                // The last child may overwrite its parent's scratch.
                stack.push((child, to, busy + usize::from(needs_scratch && later_siblings > 0)));
            }
        }
        walk
    }

    fn note(&mut self, form: Form) {
        match form {
            Form::Nothing => (),
            Form::Log(place) => self.logs.push(place),
            Form::State(place) => self.states.push(place),
        }
    }

    fn state(&self, form: Form) -> Option<Buffer> {
        let Form::State(place) = form else { return None };
        self.states.binary_search(&place).ok().map(Buffer::State)
    }

    fn log(&self, form: Form) -> Option<usize> {
        let Form::Log(place) = form else { return None };
        self.logs.binary_search(&place).ok()
    }
}
