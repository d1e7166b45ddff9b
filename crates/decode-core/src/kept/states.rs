//! Which nodes have a recurrent state, and which only the small update that leads to theirs.
//!
//! A state is too large to keep for each node. So a node that asks for a row, which may be a guess, gets a *log* of its
//! update, and depends on its parent. Once nothing else needs a state, it moves down to its only dependent, in place.

use std::collections::HashMap;

use super::Places;
use super::walk::{Visit, Walk};
use crate::NodeTable;

/// A parent with this many logs above it gets a state of its own, as a beam does. Going through them again costs about
/// as much as reading and writing a state.
const LONGEST_LOG: usize = 8;

/// What is kept for a node, and at which place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Form {
    #[default]
    Nothing,
    Log(usize),
    State(usize),
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    form: Form,
    /// The holds on the node, and the children that depend on it.
    holds: usize,
}

/// A node that is about to be evaluated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub(super) slot: usize,
    /// Whether it should have a state and not a log: it is an anchor, or part of a prompt.
    pub(super) is_settled: bool,
}

/// The places of the recurrent states, and of the logged updates that lead on from them.
#[derive(Debug)]
pub struct States<P> {
    /// Each place has a state of every recurrent block.
    pub states: P,
    /// Each place has one node's update to each of them.
    pub logs: P,
    /// By slot.
    entries: Vec<Entry>,
}

impl<P: Places> States<P> {
    /// It takes its places from these two pools.
    pub fn new(states: P, logs: P) -> Self {
        Self { states, logs, entries: Vec::new() }
    }

    pub(super) fn hold(&mut self, slot: usize) {
        self.entries.resize(self.entries.len().max(slot + 1), Entry::default());
        self.entries[slot].holds += 1;
    }

    /// Undoes a [`hold`](Self::hold), and frees all that only this needed.
    pub(super) fn release(&mut self, table: &NodeTable, slot: usize) {
        for slot in table.ancestry(slot) {
            let entry = &mut self.entries[slot];
            entry.holds -= 1;
            if entry.holds > 0 {
                return;
            }
            match std::mem::take(&mut entry.form) {
                Form::Log(place) => self.logs.give_back(place),
                Form::State(place) => return self.states.give_back(place),
                Form::Nothing => return,
            }
        }
    }

    /// Decides what is kept for `arrivals` and for the logs above them, and how their states are computed. Each arrival
    /// must already hold its parent, and be held itself.
    pub(super) fn plan(&mut self, table: &NodeTable, arrivals: &[Arrival]) -> Result<Walk, P::Error> {
        let mut visits = self.visits(table, arrivals);
        // How many logs lie between each visit and the state that it comes from.
        let mut depths = vec![0; visits.len()];
        // Parents let go last, so that no place which the walk reads is given out again for it to write.
        let mut independent = Vec::new();
        for index in 0..visits.len() {
            let Visit { slot, row, parent, has_new_child, .. } = visits[index];
            let depth = parent.map_or(0, |parent| depths[parent]) + 1;
            let wants_state = row.map_or(has_new_child && depth >= LONGEST_LOG, |row| arrivals[row].is_settled);
            let before = self.entries[slot].form;
            let after = match self.take_state_of(table.parent(slot)) {
                Some(place) => Form::State(place),
                None if wants_state => Form::State(self.states.take()?),
                None if row.is_some() => Form::Log(self.logs.take()?),
                None => before,
            };
            if let Form::State(_) = after {
                independent.push((slot, before));
            } else {
                depths[index] = depth;
            }
            (self.entries[slot].form, visits[index].after) = (after, after);
        }
        for (slot, before) in independent {
            if let Form::Log(place) = before {
                self.logs.give_back(place);
            }
            if let Some(parent) = table.parent(slot) {
                self.release(table, parent);
            }
        }
        Ok(Walk::new(&visits))
    }

    /// The state of `parent`, if only the child that asks needs it.
    fn take_state_of(&mut self, parent: Option<usize>) -> Option<usize> {
        let entry = &mut self.entries[parent?];
        let Entry { form: Form::State(place), holds: 1 } = *entry else { return None };
        entry.form = Form::Nothing;
        Some(place)
    }

    /// The arrivals, and the logged nodes between them and the nearest states, with parents before children.
    fn visits(&self, table: &NodeTable, arrivals: &[Arrival]) -> Vec<Visit> {
        let (mut visits, mut indices) = (Vec::<Visit>::new(), HashMap::<usize, usize>::new());
        for (row, arrival) in arrivals.iter().enumerate() {
            let is_due = |slot: &usize| !indices.contains_key(slot) && matches!(self.entries[*slot].form, Form::Log(_));
            let logged: Vec<usize> = table.ancestry(arrival.slot).skip(1).take_while(is_due).collect();
            let path = logged.into_iter().rev().map(|slot| (slot, None)).chain([(arrival.slot, Some(row))]);
            for (slot, row) in path {
                let parent = table.parent(slot).and_then(|parent| indices.get(&parent).copied());
                if let (Some(parent), Some(_)) = (parent, row) {
                    visits[parent].has_new_child = true;
                }
                let above = table.parent(slot).map_or(Form::Nothing, |parent| self.entries[parent].form);
                let before = self.entries[slot].form;
                indices.insert(slot, visits.len());
                visits.push(Visit { slot, row, parent, above, before, after: before, has_new_child: false });
            }
        }
        visits
    }
}
