//! What the kernels know of a call: its nodes, and the slots on each node's path. It goes to the device in one write.
//!
//! The words are a header, the fields of each node, lists of slots, and the cosines and sines of a rotation. A path is
//! the start of a *trunk*, which is a whole path that many nodes share, and then a short *tail* of its own. So a call
//! takes about as many words as its sequences have tokens, however many nodes it has.

#![allow(unreachable_pub, reason = "CubeCL's macros make public items")]

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;
use decode_core::NodeTable;

use super::gpu::Gpu;
use super::store::Store;
use crate::transformer::Turns;

// The header. `COSINES` and `SINES` say where those start, and are 0 without a rotation.
pub(super) const NODES: usize = 0;
pub(super) const COSINES: usize = 1;
pub(super) const SINES: usize = 2;
const HEADER: usize = 3;

// A node's fields. `TRUNK` and `TAIL` say where those lists start, and `SHARED` how much of the trunk is on the path.
pub(super) const TOKEN: usize = 0;
pub(super) const SLOT: usize = 1;
pub(super) const POSITION: usize = 2;
const TRUNK: usize = 3;
const SHARED: usize = 4;
const TAIL: usize = 5;
const FIELDS: usize = 6;

/// A node with a longer tail starts a trunk, as its ancestors in the call would each repeat most of that tail.
const LONGEST_TAIL: usize = 32;

/// A call, on the host.
#[derive(Debug)]
pub(super) struct Call {
    words: Vec<u32>,
    nodes: usize,
    longest_path: usize,
    /// One more than the highest slot on any path.
    span: usize,
    /// The width of a head, if there is a rotation.
    turned: Option<usize>,
}

#[derive(Clone, Copy)]
struct Trunk {
    start: usize,
    len: usize,
}

impl Call {
    /// The call that evaluates the nodes in `slots`, of which there is at least one.
    pub(super) fn new(table: &NodeTable, slots: &[usize], turns: Option<Turns>) -> Self {
        let nodes = slots.len();
        let mut words = vec![0; HEADER + nodes * FIELDS];
        words[NODES] = nodes as u32;
        let mut trunks = Vec::new();
        // Children come after their parents, so the last nodes make the longest trunks.
        for (node, &slot) in slots.iter().enumerate().rev() {
            let position = table.position(slot);
            let (trunk, shared) = find_trunk(table, slot, &trunks, &words).unwrap_or_else(|| {
                let trunk = Trunk { start: push_path(table, slot, position + 1, &mut words), len: position + 1 };
                trunks.push(trunk);
                (trunk, trunk.len)
            });
            let tail = push_path(table, slot, position + 1 - shared, &mut words);
            let fields = &mut words[HEADER + node * FIELDS..][..FIELDS];
            fields[TOKEN] = table.token(slot);
            fields[SLOT] = slot as u32;
            fields[POSITION] = position as u32;
            fields[TRUNK] = trunk.start as u32;
            fields[SHARED] = shared as u32;
            fields[TAIL] = tail as u32;
        }
        let span = words[HEADER + nodes * FIELDS..].iter().max().map_or(0, |&slot| slot as usize + 1);
        let longest_path = slots.iter().map(|&slot| table.position(slot) + 1).max().unwrap_or(0);
        if let Some(turns) = &turns {
            for (place, numbers) in [(COSINES, &turns.cos), (SINES, &turns.sin)] {
                words[place] = words.len() as u32;
                words.extend(numbers.iter().map(|number| number.to_bits()));
            }
        }
        Self { words, nodes, longest_path, span, turned: turns.map(|turns| turns.cos.len() / nodes) }
    }

    pub(super) fn bytes(&self) -> usize {
        4 * self.words.len()
    }

    pub(super) fn span(&self) -> usize {
        self.span
    }

    /// Writes it to `buffer`, for launches that have room for `nodes` nodes. Those beyond its own do nothing.
    pub(super) fn upload(&self, gpu: &Gpu, buffer: &Handle, nodes: usize) -> DeviceCall {
        assert!(self.nodes <= nodes);
        gpu.write(buffer, 0, u32::as_bytes(&self.words).to_vec());
        let Self { longest_path, span, turned, .. } = *self;
        DeviceCall { words: buffer.clone(), nodes, longest_path, span, turned }
    }
}

/// The first trunk that the path to `slot` meets within a tail's length, and how many slots they share.
fn find_trunk(table: &NodeTable, slot: usize, trunks: &[Trunk], words: &[u32]) -> Option<(Trunk, usize)> {
    for ancestor in table.ancestry(slot).take(LONGEST_TAIL + 1) {
        let position = table.position(ancestor);
        let has_it = |trunk: &&Trunk| position < trunk.len && words[trunk.start + position] as usize == ancestor;
        if let Some(&trunk) = trunks.iter().rfind(has_it) {
            return Some((trunk, position + 1));
        }
    }
    None
}

/// Appends the last `len` slots of the path to `slot`, and returns where they start.
fn push_path(table: &NodeTable, slot: usize, len: usize, words: &mut Vec<u32>) -> usize {
    let start = words.len();
    words.extend(table.ancestry(slot).take(len).map(|slot| slot as u32));
    words[start..].reverse();
    start
}

/// A [`Call`] that a buffer holds. Kernels trust the places and slots that they read from it.
#[derive(Debug)]
pub(super) struct DeviceCall {
    words: Handle,
    nodes: usize,
    longest_path: usize,
    span: usize,
    turned: Option<usize>,
}

impl DeviceCall {
    pub(super) fn words(&self) -> &Handle {
        &self.words
    }

    /// The nodes that a launch has room for.
    pub(super) fn nodes(&self) -> usize {
        self.nodes
    }

    pub(super) fn longest_path(&self) -> usize {
        self.longest_path
    }

    /// Whether `store` has its slots, and heads as wide as its rotation.
    pub(super) fn fits(&self, store: &Store) -> bool {
        self.span <= store.slots() && self.turned.is_none_or(|head_dim| head_dim == store.head_dim())
    }
}

#[cube]
pub(super) fn field(call: &[u32], node: usize, #[comptime] field: usize) -> usize {
    call[HEADER + node * FIELDS + field] as usize
}

/// Where a kernel finds a node's ancestors and the node itself.
#[derive(CubeType)]
pub(super) struct Path {
    pub(super) len: usize,
    trunk: usize,
    shared: usize,
    tail: usize,
}

#[cube]
pub(super) fn path(call: &[u32], node: usize) -> Path {
    Path {
        len: field(call, node, POSITION) + 1,
        trunk: field(call, node, TRUNK),
        shared: field(call, node, SHARED),
        tail: field(call, node, TAIL),
    }
}

#[cube]
pub(super) fn slot_at(call: &[u32], path: &Path, position: usize) -> usize {
    call[select(position < path.shared, path.trunk + position, path.tail + position - path.shared)] as usize
}

#[cfg(test)]
mod tests {
    use decode_core::{Limits, Node, Rng};

    use super::*;

    fn path_of(call: &Call, node: usize) -> Vec<usize> {
        let field = |field: usize| call.words[HEADER + node * FIELDS + field] as usize;
        let trunk = &call.words[field(TRUNK)..][..field(SHARED)];
        let tail = &call.words[field(TAIL)..][..field(POSITION) + 1 - field(SHARED)];
        trunk.iter().chain(tail).map(|&slot| slot as usize).collect()
    }

    #[test]
    fn each_path_is_the_nodes_ancestry() {
        let (mut rng, mut table) = (Rng::new(1), NodeTable::new(Limits::new(1)));
        let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
        for _ in 0..200 {
            let mut parents: Vec<_> = table.leaves().iter().map(|&leaf| Some(table.id(leaf))).chain([None]).collect();
            let mut nodes = Vec::new();
            for _ in 0..1 + below(5) {
                let chain =
                    Node::chain(&vec![0; 1 + below(3 * LONGEST_TAIL) / (1 + below(9))], parents[below(parents.len())]);
                parents.extend(chain.iter().map(|node| Some(node.id())));
                nodes.extend(chain);
            }
            let slots = table.extend(&nodes).unwrap().to_vec();
            let call = Call::new(&table, &slots, None);
            for (node, &slot) in slots.iter().enumerate() {
                assert!(path_of(&call, node).into_iter().rev().eq(table.ancestry(slot)));
            }
            assert_eq!(Some(call.span - 1), slots.iter().flat_map(|&slot| table.ancestry(slot)).max());
            let tips: Vec<_> = (0..3).filter_map(|_| parents[below(parents.len())]).collect();
            table.retain(&tips).unwrap();
        }
    }

    #[test]
    fn a_draft_lists_its_context_once() {
        let mut table = NodeTable::new(Limits::new(1));
        let prompt = Node::chain(&[0; 1000], None);
        table.extend(&prompt).unwrap();
        let branches: Vec<_> = (0..8).flat_map(|_| Node::chain(&[0, 0], Some(prompt[999].id()))).collect();
        let slots = table.extend(&branches).unwrap().to_vec();
        assert!(Call::new(&table, &slots, None).words.len() < 1200);
    }
}
