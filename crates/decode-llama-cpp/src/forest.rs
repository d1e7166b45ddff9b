use std::collections::HashMap;

use decode_core::{Error, Limits, Model, Node, NodeId, NodeTable, Result, Rows};

use crate::context::{Context, Sequence};

/// A forest of tokens in llama.cpp's unified cache.
///
/// Each leaf has a sequence id that holds exactly the path to it. A node is one cell of the cache, marked with the
/// ids of all the leaves below it.
#[derive(Debug)]
pub(crate) struct Forest {
    context: Context,
    table: NodeTable,
    /// The slot in which each sequence ends, by id.
    ends: Vec<Option<usize>>,
    /// The width of the model's sliding window, or 0.
    window: usize,
}

/// Where a new branch leaves the held nodes: after the first `len` tokens of `sequence`.
#[derive(Clone, Copy)]
struct Fork {
    sequence: Sequence,
    len: usize,
}

impl Forest {
    pub(crate) fn new(context: Context, window: usize) -> Self {
        Self { table: NodeTable::new(context.limits), ends: vec![None; context.limits.tips], context, window }
    }

    fn sequences(&self) -> impl Iterator<Item = (Sequence, usize)> {
        (0..).zip(&self.ends).filter_map(|(sequence, &end)| Some((sequence, end?)))
    }

    /// A sequence that holds an evaluated node: the one that ends there, if any does.
    fn fork_at(&self, slot: usize) -> Fork {
        let position = self.table.position(slot);
        let passes = |end| self.table.ancestry(end).find(|&above| self.table.position(above) <= position) == Some(slot);
        let found =
            self.sequences().find(|&(_, end)| end == slot).or_else(|| self.sequences().find(|&(_, end)| passes(end)));
        Fork { sequence: found.expect("every evaluated node lies on a sequence").0, len: position + 1 }
    }

    /// Evaluates nodes of the table, parents first, as one batch.
    fn evaluate(&mut self, slots: &[usize], wants_row: impl Fn(usize) -> bool) -> crate::Result<()> {
        let places: HashMap<usize, usize> = slots.iter().copied().zip(0..).collect();
        let mut is_leaf = vec![true; slots.len()];
        slots
            .iter()
            .filter_map(|&slot| places.get(&self.table.parent(slot)?))
            .for_each(|&place| is_leaf[place] = false);

        let (mut members, mut ends) = (vec![Vec::new(); slots.len()], self.ends.clone());
        for (&leaf, _) in slots.iter().zip(is_leaf).filter(|&(_, is_leaf)| is_leaf) {
            let held = self.table.ancestry(leaf).find(|slot| !places.contains_key(slot));
            let sequence = match held.map(|slot| self.fork_at(slot)) {
                // The first branch from an old leaf carries its sequence on.
                Some(Fork { sequence, .. }) if ends[sequence as usize] == held => sequence,
                fork => {
                    let free = ends.iter().position(Option::is_none).expect("the table limits the leaves") as Sequence;
                    fork.map_or(Ok(()), |fork| self.context.share(fork.sequence, free, fork.len))?;
                    free
                }
            };
            ends[sequence as usize] = Some(leaf);
            self.table
                .ancestry(leaf)
                .map_while(|slot| places.get(&slot))
                .for_each(|&place| members[place].push(sequence));
        }
        self.ends = ends;
        let table = &self.table;
        let entry = |(place, &slot): (usize, _)| {
            (table.token(slot), table.position(slot), &members[place][..], wants_row(place))
        };
        self.context.evaluate(slots.iter().enumerate().map(entry))
    }

    /// Whether a node after the evaluated one in `slot` would miss tokens that slid out of the window and were reused.
    fn has_lost_window(&self, slot: usize) -> bool {
        let Fork { sequence, len } = self.fork_at(slot);
        self.context.first_position(sequence).is_none_or(|first| first > (len + 1).saturating_sub(self.window))
    }

    /// The evaluated nodes, parents first.
    fn evaluated(&self) -> Vec<usize> {
        let mut slots: Vec<_> = self.sequences().flat_map(|(_, end)| self.table.ancestry(end)).collect();
        slots.sort_unstable_by_key(|&slot| (self.table.position(slot), slot));
        slots.dedup();
        slots
    }

    fn grow(&mut self, nodes: &[Node], slots: &[usize]) -> crate::Result<()> {
        let mut parents = slots.iter().filter_map(|&slot| self.table.parent(slot));
        if self.window > 0 && parents.any(|parent| !slots.contains(&parent) && self.has_lost_window(parent)) {
            let evaluated = self.evaluated();
            self.clear_cache();
            evaluated.chunks(self.limits().nodes_per_call).try_for_each(|piece| self.evaluate(piece, |_| false))?;
        }
        self.evaluate(slots, |place| nodes[place].wants_row())
    }

    fn clear_cache(&mut self) {
        self.context.clear();
        self.ends.fill(None);
    }

    /// Forgets everything, as llama.cpp may have kept a part of what failed.
    fn give_up(&mut self, cause: crate::Error) -> Error {
        self.clear_cache();
        self.table = NodeTable::new(self.limits());
        Error::MustClear { cause: Box::new(cause.into()) }
    }
}

impl Model for Forest {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        let slots = self.table.extend(nodes)?.to_vec();
        self.grow(nodes, &slots).map_err(|cause| self.give_up(cause))?;
        Ok(&mut self.context)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.table.retain(tips)?;
        for (sequence, end) in self.sequences().collect::<Vec<_>>() {
            // A freed slot keeps its entry until the next `extend`.
            let kept = self.table.ancestry(end).find(|&slot| self.table.slot(self.table.id(slot)).is_ok());
            if kept == Some(end) {
                continue;
            }
            // What is left may lie on another sequence already.
            let kept = kept.filter(|slot| self.table.leaves().contains(slot) && !self.ends.contains(&Some(*slot)));
            self.ends[sequence as usize] = kept;
            if !self.context.truncate(sequence, kept.map_or(0, |slot| self.table.position(slot) + 1)) {
                return Err(self.give_up(crate::Error::Evaluate { cause: "its cache refused to drop tokens".into() }));
            }
        }
        Ok(())
    }
}
