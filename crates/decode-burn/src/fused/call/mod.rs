//! Writes down what the kernels know of a call, so that it goes to the device in one write.

mod paths;
mod walk;

use std::collections::HashMap;

use burn_cubecl::cubecl::prelude::CubeElement;
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::Rotary;
use decode_core::NodeTable;
use decode_core::kept::{Kept, Trail, Walk};

use super::gpu::Gpu;
use super::kernels::call::{self, DeviceCall, Extent, FIELDS, HEADER, Pool, Spot};
use super::places::FreeList;

/// A call, on the host.
#[derive(Debug)]
pub(super) struct Call<'a> {
    table: &'a NodeTable,
    slots: &'a [usize],
    /// Which node of the call has each of those slots.
    rows: HashMap<usize, usize>,
    words: Words,
    extent: Extent,
}

#[derive(Debug)]
struct Words(Vec<u32>);

impl Words {
    fn set(&mut self, node: usize, field: usize, value: usize) {
        self.0[HEADER + node * FIELDS + field] = value as u32;
    }

    fn get(&self, node: usize, field: usize) -> usize {
        self.0[HEADER + node * FIELDS + field] as usize
    }

    /// Appends a list, and returns where it starts.
    fn push(&mut self, list: impl IntoIterator<Item = usize>) -> usize {
        let start = self.0.len();
        self.0.extend(list.into_iter().map(|word| word as u32));
        start
    }
}

impl<'a> Call<'a> {
    /// The call that evaluates the nodes in `slots`, of which there is at least one.
    pub(super) fn new(table: &'a NodeTable, slots: &'a [usize]) -> Self {
        let mut words = Words(vec![0; HEADER + slots.len() * FIELDS]);
        words.0[call::NODES] = slots.len() as u32;
        let rows: HashMap<_, _> = slots.iter().copied().zip(0..).collect();
        let mut extent = Extent::default();
        for (node, &slot) in slots.iter().enumerate() {
            let parent = table.parent(slot).and_then(|parent| rows.get(&parent).copied());
            words.set(node, call::TOKEN, table.token(slot) as usize);
            words.set(node, call::POSITION, table.position(slot));
            words.set(node, call::DEPTH, 1 + parent.map_or(0, |parent| words.get(parent, call::DEPTH)));
            words.set(node, call::PARENT, parent.unwrap_or(node));
            words.set(node, call::PARENT_SLOT, table.parent(slot).unwrap_or(slot));
            extent.longest_path = extent.longest_path.max(table.position(slot) + 1);
        }
        extent.spans[Pool::Slots as usize] = paths::push(&mut words, table, slots, call::SLOT, usize::MAX, |slot| slot);
        Self { table, slots, rows, words, extent }
    }

    /// The sines are taken on the host, as a GPU's lose their accuracy at the angles of a long context.
    pub(super) fn add_turns(&mut self, rotaries: &[Rotary]) {
        for (node, &slot) in self.slots.iter().enumerate() {
            let position = self.table.position(slot);
            let turns = rotaries.iter().flat_map(|rotary| {
                let angles = rotary.frequencies_at(position).map(|frequency| position as f32 * frequency);
                angles.flat_map(|angle| [angle.cos(), angle.sin()]).map(|turn| rotary.amplitude * turn)
            });
            let start = self.words.push(turns.map(|turn| turn.to_bits() as usize));
            self.words.set(node, call::TURNS, start);
            self.extent.turns = self.words.0.len() - start;
        }
    }

    /// Adds the places that `kept` has for the nodes, which it has just admitted with this `walk`.
    pub(super) fn add_places(&mut self, kept: &Kept<FreeList>, walk: &Walk) {
        if let Some(trail) = &kept.windowed {
            // A node that has lost its place is out of every window.
            let place = |slot| trail.place(slot).unwrap_or(0);
            paths::push(&mut self.words, self.table, self.slots, call::WINDOWED, trail.reach, place);
        }
        if let Some(trail) = &kept.convolved {
            self.add_inputs(trail);
        }
        if kept.states.is_some() {
            self.extent.scratch_states = walk::push(&mut self.words, walk);
        }
        for (pool, places) in FreeList::each_of(kept) {
            self.extent.spans[pool as usize] = places.span();
        }
    }

    fn add_inputs(&mut self, trail: &Trail<FreeList>) {
        self.extent.taps = trail.reach + 1;
        for (node, &slot) in self.slots.iter().enumerate() {
            let own = trail.place(slot).map_or(Spot::Nowhere, Spot::Stored);
            let ancestors = self.table.ancestry(slot).skip(1).map(|ancestor| match self.rows.get(&ancestor) {
                Some(&row) => Spot::Working(row),
                None => {
                    Spot::Stored(trail.place(ancestor).expect("a call goes on only from where the inputs are kept"))
                }
            });
            let spots = [own].into_iter().chain(ancestors).chain(std::iter::repeat(Spot::Nowhere));
            let start = self.words.push(spots.take(self.extent.taps).map(Spot::word));
            self.words.set(node, call::INPUTS, start);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        4 * self.words.0.len()
    }

    pub(super) fn extent(&self) -> &Extent {
        &self.extent
    }

    /// Writes it to `buffer`, for launches that have room for `nodes` nodes. Those beyond its own do nothing.
    pub(super) fn upload(&self, gpu: &Gpu, buffer: &Handle, nodes: usize) -> DeviceCall {
        assert!(self.slots.len() <= nodes);
        gpu.write(buffer, 0, u32::as_bytes(&self.words.0).to_vec());
        DeviceCall::new(buffer.clone(), nodes, self.extent)
    }
}
