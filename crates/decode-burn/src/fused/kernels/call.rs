//! A call as the kernels read it: a header, the fields of each node, and then the lists that those point to.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

// The header.
pub(crate) const NODES: usize = 0;
/// How many trees the recurrences walk.
pub(crate) const TREES: usize = 1;
/// Where a list starts that has the first step of each tree, and then the end of the last.
pub(crate) const TREE_STARTS: usize = 2;
pub(crate) const HEADER: usize = 3;

// A node's fields.
pub(crate) const TOKEN: usize = 0;
pub(crate) const POSITION: usize = 1;
/// How many nodes of its path are in this call, itself included.
pub(crate) const DEPTH: usize = 2;
/// Which node of the call its parent is, if its depth is more than 1.
pub(crate) const PARENT: usize = 3;
/// The slot of its parent, or its own if it has none.
pub(crate) const PARENT_SLOT: usize = 4;
/// Where its turns start: a cosine and a sine for each frequency of each rotary table.
pub(crate) const TURNS: usize = 5;
/// Where a list of [`Spot`]s starts: that which is to keep its inputs to convolutions, and then those of its ancestors.
pub(crate) const INPUTS: usize = 6;
/// The [`Spot`] that is to keep its update to the recurrences.
pub(crate) const LOG: usize = 7;
/// The first of the fields of its path in [`Pool::Slots`], and so its slot.
pub(crate) const SLOT: usize = 8;
/// The same in [`Pool::Windowed`].
pub(crate) const WINDOWED: usize = SLOT + PATH_FIELDS;
pub(crate) const FIELDS: usize = WINDOWED + PATH_FIELDS;

// The fields of a path, after the node's own place. It is `SHARED` positions of a trunk, which end at `TRUNK_END`, and
// then a tail.
pub(crate) const TRUNK_END: usize = 1;
pub(crate) const SHARED: usize = 2;
pub(crate) const TAIL: usize = 3;
const PATH_FIELDS: usize = 4;

// A step of a walk is three `Spot`s: the node's update, its parent's state, and where its own state goes.
pub(crate) const UPDATE: usize = 0;
pub(crate) const FROM: usize = 1;
pub(crate) const TO: usize = 2;
pub(crate) const STEP_FIELDS: usize = 3;

/// Where a kernel finds some numbers, or leaves them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spot {
    /// They are zeros, or nobody needs them.
    Nowhere,
    /// At a place of a store.
    Stored(usize),
    /// In a row of a buffer that lasts only for this call.
    Working(usize),
    /// In the registers, since the step before.
    AtHand,
}

// The remainder of a spot's word by `KINDS` is its kind, and the quotient its number.
pub(super) const NOWHERE: usize = 0;
pub(super) const STORED: usize = 1;
pub(super) const WORKING: usize = 2;
const AT_HAND: usize = 3;
pub(super) const KINDS: usize = 4;

impl Spot {
    pub(crate) fn word(self) -> usize {
        match self {
            Self::Nowhere => NOWHERE,
            Self::Stored(place) => place * KINDS + STORED,
            Self::Working(row) => row * KINDS + WORKING,
            Self::AtHand => AT_HAND,
        }
    }
}

/// The ways in which nodes are given places in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    /// Each held node has its slot in the node table.
    Slots,
    /// The nodes that a window can still see.
    Windowed,
    /// The nodes that a convolution can still see.
    Convolved,
    /// The nodes that have a recurrent state.
    States,
    /// The nodes that have only their update to it.
    Logs,
}

/// How far the numbers in a call go.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub(crate) longest_path: usize,
    /// The words of a node's turns.
    pub(crate) turns: usize,
    /// The spots in a node's list of [`INPUTS`].
    pub(crate) taps: usize,
    /// The states that a walk needs on its way.
    pub(crate) scratch_states: usize,
    /// For each [`Pool`], one more than the highest place.
    pub(crate) spans: [usize; 5],
}

impl Extent {
    pub(crate) fn span(&self, pool: Pool) -> usize {
        self.spans[pool as usize]
    }
}

/// A call that a buffer holds. Kernels trust that the places which they read from it are within its [`Extent`].
#[derive(Debug)]
pub(crate) struct DeviceCall {
    words: Handle,
    nodes: usize,
    extent: Extent,
}

impl DeviceCall {
    pub(crate) fn new(words: Handle, nodes: usize, extent: Extent) -> Self {
        Self { words, nodes, extent }
    }

    pub(crate) fn words(&self) -> &Handle {
        &self.words
    }

    /// The nodes that a launch has room for.
    pub(crate) fn nodes(&self) -> usize {
        self.nodes
    }

    pub(crate) fn extent(&self) -> &Extent {
        &self.extent
    }
}

#[cube]
pub(super) fn field(call: &[u32], node: usize, field: usize) -> usize {
    call[HEADER + node * FIELDS + field] as usize
}

/// Where a kernel finds the places of a node's ancestors and of the node itself.
#[derive(CubeType)]
pub(super) struct Path {
    pub(super) len: usize,
    trunk_end: usize,
    shared: usize,
    tail: usize,
}

/// `first_field` is [`SLOT`] or [`WINDOWED`].
#[cube]
pub(super) fn path(call: &[u32], node: usize, first_field: usize) -> Path {
    Path {
        len: field(call, node, POSITION) + 1,
        trunk_end: field(call, node, first_field + TRUNK_END),
        shared: field(call, node, first_field + SHARED),
        tail: field(call, node, first_field + TAIL),
    }
}

#[cube]
pub(super) fn place_at(call: &[u32], path: &Path, position: usize) -> usize {
    call[select(position < path.shared, path.trunk_end, path.tail) + position - path.shared] as usize
}
