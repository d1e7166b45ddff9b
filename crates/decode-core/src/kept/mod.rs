//! For runners: what a model's blocks keep of the nodes that they have seen, and from which nodes it can therefore go on.
//!
//! Each kind has a pool of its own. Full attention keeps every node. Windows and convolutions keep the last few before
//! each *resume point*, and recurrences what it takes to get its state. [`Kept`] hands out numbered places in those
//! pools, and the runner has the memory behind them.

mod anchors;
mod states;
mod trail;
mod walk;

use std::collections::{BTreeSet, HashSet};

use anchors::Anchors;
use states::Arrival;
pub use states::States;
pub use trail::Trail;
pub use walk::{Buffer, Step, Update, Walk};

use crate::{Node, NodeTable};

/// A pool of numbered places.
pub trait Places {
    /// Why there was no place.
    type Error;

    /// A place that is not in use.
    fn take(&mut self) -> Result<usize, Self::Error>;

    /// What is at the place must stay until it is taken again or trimmed, so a pass that is planned can still read it.
    fn give_back(&mut self, place: usize);

    /// Lets go of the memory behind unused places.
    fn trim(&mut self);
}

/// The places of all that a model keeps. A model that lacks a kind of block leaves its field `None`.
#[derive(Debug)]
pub struct Kept<P> {
    /// The keys and values of the blocks that see a whole sequence.
    pub full: Option<Trail<P>>,
    /// Those of the blocks with a window.
    pub windowed: Option<Trail<P>>,
    /// The inputs to convolutions.
    pub convolved: Option<Trail<P>>,
    /// The states of recurrences.
    pub states: Option<States<P>>,
    /// The slots that are held until the next `retain`, so that a call can go on from them.
    points: BTreeSet<usize>,
    anchors: Anchors,
    /// The nodes of the pass under way, and the parents that waited for a child in it.
    in_pass: Vec<usize>,
    awaited: Vec<usize>,
    /// The nodes that only a trained head has evaluated.
    guesses: Vec<usize>,
}

/// A node of a call.
#[derive(Clone, Copy, Debug)]
pub struct Newcomer {
    /// Its slot in the table.
    pub slot: usize,
    /// Whether it asks for a row.
    pub wants_row: bool,
    is_anchor: bool,
    /// Whether it stays a resume point after the call.
    is_point: bool,
    /// How many of its children are in a later band.
    later_children: usize,
    parent_waits: bool,
}

impl Newcomer {
    /// Those of a call, which is evaluated in bands of `band_rows` nodes. `slots` are the nodes' own.
    pub fn of_call(table: &NodeTable, nodes: &[Node], slots: &[usize], band_rows: usize) -> Vec<Self> {
        let mut by_slot: Vec<_> = slots.iter().copied().zip(0..).collect();
        by_slot.sort_unstable();
        let mut newcomers: Vec<Self> = Vec::with_capacity(nodes.len());
        for (index, (node, &slot)) in nodes.iter().zip(slots).enumerate() {
            let found = table.parent(slot).and_then(|parent| by_slot.binary_search_by_key(&parent, |pair| pair.0).ok());
            let mut parent_waits = false;
            if let Some(parent_index) = found.map(|found| by_slot[found].1) {
                let parent: &mut Self = &mut newcomers[parent_index];
                parent_waits = parent_index / band_rows != index / band_rows;
                parent.later_children += usize::from(parent_waits);
                parent.is_point = parent.wants_row || parent.is_anchor;
            }
            let (wants_row, is_anchor) = (node.wants_row(), node.is_anchor());
            newcomers.push(Self { slot, wants_row, is_anchor, is_point: true, later_children: 0, parent_waits });
        }
        newcomers
    }
}

impl<P: Places> Kept<P> {
    /// It has no pool yet, and each `retain` will keep at most this many `anchors`.
    pub fn new(anchors: usize) -> Self {
        Self {
            full: None,
            windowed: None,
            convolved: None,
            states: None,
            points: BTreeSet::new(),
            anchors: Anchors::new(anchors),
            in_pass: Vec::new(),
            awaited: Vec::new(),
            guesses: Vec::new(),
        }
    }

    /// The most anchors that it keeps.
    pub fn most_anchors(&self) -> usize {
        self.anchors.limit
    }

    /// Where a block with this `window` has its keys and values.
    pub fn keys_and_values(&mut self, window: Option<usize>) -> &mut Trail<P> {
        let trail = if window.is_some() { &mut self.windowed } else { &mut self.full };
        trail.as_mut().expect("loading an attention block made its pool")
    }

    /// Whether a call can go on from any node.
    fn forgets_nothing(&self) -> bool {
        self.windowed.is_none() && self.convolved.is_none() && self.states.is_none()
    }

    /// The nearest node at or before `slot` from which a call can go on.
    pub fn resume_point(&self, table: &NodeTable, mut slot: usize) -> Option<usize> {
        if self.states.is_some() {
            return table.ancestry(slot).find(|slot| self.points.contains(slot));
        }
        while !self.points.contains(&slot) {
            let mut trails = [&self.windowed, &self.convolved].into_iter().flatten();
            let Some(gap) = trails.find_map(|trail| trail.gap(table, slot)) else { break };
            slot = table.parent(gap)?;
        }
        Some(slot)
    }

    /// Whether all that a child of `slot` needs is held for it. With recurrences, only such a node is a resume point.
    pub fn is_point(&self, slot: usize) -> bool {
        self.points.contains(&slot)
    }

    /// Makes room for the keys and values of a [trained head's](crate::Model::guess) nodes, and for nothing else.
    pub fn admit_guesses(&mut self, table: &NodeTable, slots: &[usize]) -> Result<(), P::Error> {
        self.guesses.extend(slots);
        slots.iter().try_for_each(|&slot| self.hold_keys_and_values(table, slot))
    }

    /// Whether `slot` is one of those.
    pub fn is_guess(&self, slot: usize) -> bool {
        self.guesses.contains(&slot)
    }

    /// Frees that room, and returns their slots.
    pub fn drop_guesses(&mut self, table: &NodeTable) -> Vec<usize> {
        for trail in [&mut self.full, &mut self.windowed].into_iter().flatten() {
            self.guesses.iter().for_each(|&slot| trail.release(table, slot, 1));
        }
        std::mem::take(&mut self.guesses)
    }

    /// The first node outside the call that one of its nodes has as a parent, and that is no resume point.
    pub fn unresumable_parent(&mut self, table: &NodeTable, slots: &[usize]) -> Option<usize> {
        if self.forgets_nothing() {
            return None;
        }
        let mut known: HashSet<usize> = slots.iter().copied().collect();
        for parent in slots.iter().filter_map(|&slot| table.parent(slot)).filter(|&parent| known.insert(parent)) {
            if self.resume_point(table, parent) != Some(parent) {
                return Some(parent);
            }
            self.anchors.touch(table.id(parent));
        }
        None
    }

    /// Makes room for the next band of a pass, and plans its recurrences. After an error nothing here can be trusted.
    pub fn admit(&mut self, table: &NodeTable, band: &[Newcomer]) -> Result<Walk, P::Error> {
        for node in band {
            self.hold_keys_and_values(table, node.slot)?;
        }
        if self.forgets_nothing() {
            return Ok(Walk::default());
        }
        for node in band {
            self.in_pass.push(node.slot);
            for _ in 0..usize::from(node.is_point) + node.later_children {
                self.hold(table, node.slot)?;
            }
            if node.is_point {
                self.points.insert(node.slot);
            }
            if node.is_anchor {
                self.anchors.add(table, node.slot);
            }
            match table.parent(node.slot) {
                // The hold that kept it waiting now stands for this child.
                Some(parent) if node.parent_waits => self.awaited.push(parent),
                Some(parent) => self.states.iter_mut().for_each(|states| states.hold(parent)),
                None => (),
            }
        }
        let Some(states) = &mut self.states else { return Ok(Walk::default()) };
        let arrive = |node: &Newcomer| Arrival { slot: node.slot, is_settled: node.is_anchor || !node.wants_row };
        states.plan(table, &Vec::from_iter(band.iter().map(arrive)))
    }

    /// Frees what only the pass itself needed.
    pub fn finish_pass(&mut self, table: &NodeTable) {
        for slot in self.in_pass.drain(..) {
            if let Some(trail) = &mut self.windowed {
                trail.release(table, slot, 1);
            }
        }
        for slot in self.awaited.drain(..) {
            for trail in [&mut self.windowed, &mut self.convolved].into_iter().flatten() {
                trail.release(table, slot, trail.reach);
            }
        }
    }

    /// Keeps only what it takes to go on from `tips` and from the anchors. The table has just freed `freed`.
    pub fn retain(&mut self, table: &NodeTable, tips: &[usize], freed: &[usize]) -> Result<(), P::Error> {
        if !self.forgets_nothing() {
            let mut points: BTreeSet<usize> = tips.iter().filter_map(|&tip| self.resume_point(table, tip)).collect();
            points.extend(self.anchors.prune(table));
            let old_points = std::mem::take(&mut self.points);
            for &slot in points.difference(&old_points) {
                self.hold(table, slot)?;
            }
            for &slot in old_points.difference(&points) {
                self.release(table, slot);
            }
            self.points = points;
        }
        if let Some(trail) = &mut self.full {
            for &slot in freed {
                trail.release(table, slot, 1);
            }
        }
        let trails = [&mut self.full, &mut self.windowed, &mut self.convolved].into_iter().flatten();
        let recurrent = self.states.iter_mut().flat_map(|states| [&mut states.states, &mut states.logs]);
        trails.map(|trail| &mut trail.pool).chain(recurrent).for_each(P::trim);
        Ok(())
    }

    fn hold_keys_and_values(&mut self, table: &NodeTable, slot: usize) -> Result<(), P::Error> {
        [&mut self.full, &mut self.windowed].into_iter().flatten().try_for_each(|trail| trail.hold(table, slot, 1))
    }

    /// Keeps all that a child of `slot` would need.
    fn hold(&mut self, table: &NodeTable, slot: usize) -> Result<(), P::Error> {
        if let Some(states) = &mut self.states {
            states.hold(slot);
        }
        for trail in [&mut self.windowed, &mut self.convolved].into_iter().flatten() {
            trail.hold(table, slot, trail.reach)?;
        }
        Ok(())
    }

    fn release(&mut self, table: &NodeTable, slot: usize) {
        if let Some(states) = &mut self.states {
            states.release(table, slot);
        }
        for trail in [&mut self.windowed, &mut self.convolved].into_iter().flatten() {
            trail.release(table, slot, trail.reach);
        }
    }
}
