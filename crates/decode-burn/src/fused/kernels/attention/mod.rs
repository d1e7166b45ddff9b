//! Attention along each node's path, in one launch or two.
//!
//! A cube takes one head of one node. Its units form *teams*, with a unit for each quad of the head, and each team
//! keeps a running softmax over positions of its own. In a small call, a long path is split over several cubes, and a
//! second kernel joins their results.
//!
//! Each cube of such a call first caches those of its keys and values that it will read, which saves a launch.
//! Several cubes then write the same words to a place, and none relies on another's write.

mod heads;
mod kernel;
mod softmax;

use burn_cubecl::cubecl::prelude::{Client, CubeCount, CubeDim};
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::QueryGrowth;

use self::heads::GateLaunch;
pub(crate) use self::heads::{Gate, HeadNorm, Heads, Turn};
use self::kernel::{ScoringLaunch, ShapeLaunch, attend};
use self::softmax::{join_parts, part_len};
use super::call::{self, DeviceCall, Extent, Pool};
use super::numbers::Format;
use super::{UNITS, buffer};

/// A cube needs at least one team.
pub(crate) const LARGEST_HEAD: usize = 4 * UNITS;
/// A path is split only into parts of about this many positions or more, as joining them takes a launch.
const SHORTEST_SPLIT: usize = 256;
/// Splitting stops at this many cubes, which fill a large device.
const ENOUGH_CUBES: usize = 1024;
/// A call of more nodes caches its keys and values in a launch of its own, and has enough cubes without splitting.
const LARGEST_SMALL_CALL: usize = 16;

/// The most parts into which a path of `len` nodes is split. Powers of two keep the recordings of a growing context few.
pub(crate) fn most_splits(len: usize) -> usize {
    len.div_ceil(SHORTEST_SPLIT).next_power_of_two()
}

/// The bytes that the results of a split call take before they are joined.
pub(crate) fn parts_bytes(head_dim: usize) -> usize {
    ENOUGH_CUBES * part_len(head_dim) * 4
}

/// One block's keys and values, as `[places, 2, kv_heads, head_dim]`, with each head padded with zeros to whole quads.
#[derive(Clone, Copy)]
pub(crate) struct Entries<'a> {
    pub(crate) buffer: &'a Handle,
    /// [`Pool::Slots`] or [`Pool::Windowed`].
    pub(crate) pool: Pool,
    pub(crate) kv_heads: usize,
    pub(crate) head_dim: usize,
    pub(crate) format: Format,
}

/// Which positions a query sees, and how it scores them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scores {
    pub(crate) scale: f32,
    pub(crate) growth: Option<QueryGrowth>,
    pub(crate) window: Option<usize>,
    /// Earlier positions have no keys.
    pub(crate) first_position: usize,
    /// Where the heads' sinks start among the parameters.
    pub(crate) sinks: Option<usize>,
}

/// One block's attention for the nodes of a call.
pub(crate) struct Attention<'a> {
    pub(crate) heads: usize,
    pub(crate) queries: Heads<'a>,
    /// `None` if an earlier block has cached them.
    pub(crate) keys_and_values: Option<[Heads<'a>; 2]>,
    pub(crate) entries: Entries<'a>,
    pub(crate) scores: Scores,
    pub(crate) gate: Gate,
    /// The factors of norms, and sinks.
    pub(crate) parameters: Option<&'a Handle>,
    /// Room for [`parts_bytes`].
    pub(crate) parts: &'a Handle,
    /// It gets `[nodes, heads, head_dim]`.
    pub(crate) target: &'a Handle,
}

/// What one launch of the kernel does.
#[derive(Clone, Copy)]
enum Task {
    Cache,
    Attend { splits: usize, caches: bool },
}

impl Attention<'_> {
    pub(crate) fn launch(&self, client: &Client, call: &DeviceCall) {
        if call.nodes() > LARGEST_SMALL_CALL {
            self.cache(client, call);
            return self.run(client, call, Task::Attend { splits: 1, caches: false });
        }
        let seen = call.extent().longest_path.min(self.scores.window.unwrap_or(usize::MAX));
        let splits = most_splits(seen).min(ENOUGH_CUBES / (call.nodes() * self.heads)).max(1);
        self.run(client, call, Task::Attend { splits, caches: self.keys_and_values.is_some() });
        if splits > 1 {
            let queries = self.queries.source(call, self.heads, self.entries.head_dim);
            let sizes = [call.nodes(), self.heads, splits, self.entries.head_dim];
            join(client, self.parts, self.target, queries, self.gate, sizes);
        }
    }

    /// Only caches the call's keys and values.
    pub(crate) fn cache(&self, client: &Client, call: &DeviceCall) {
        if self.keys_and_values.is_some() {
            self.run(client, call, Task::Cache);
        }
    }

    fn run(&self, client: &Client, call: &DeviceCall, task: Task) {
        let Entries { pool, kv_heads, head_dim, format, .. } = self.entries;
        let Scores { scale, growth, window, first_position, sinks } = self.scores;
        let (nodes, quads) = (call.nodes(), head_dim.div_ceil(4));
        assert!(self.heads.is_multiple_of(kv_heads) && head_dim <= LARGEST_HEAD);
        let (heads, splits, cached) = match task {
            Task::Cache => (kv_heads, 1, 1),
            Task::Attend { splits, caches } => (self.heads, splits, if caches { nodes } else { 0 }),
        };
        let results = match splits {
            1 => buffer(self.target, nodes * heads * head_dim),
            _ => buffer(self.parts, nodes * heads * splits * part_len(head_dim)),
        };
        let [keys, values] = self.keys_and_values.unwrap_or([self.queries; 2]);
        let norms = [self.queries, keys, values].into_iter().filter_map(|heads| Some(heads.norm?.scales + head_dim));
        let parameters = norms.chain(sinks.map(|start| start + self.heads)).max().unwrap_or(0);
        assert!(parameters == 0 || self.parameters.is_some());
        let QueryGrowth { beta, period } = growth.unwrap_or(QueryGrowth { beta: 0.0, period: 1 });
        let first_field = if pool == Pool::Windowed { call::WINDOWED } else { call::SLOT };
        let window = window.unwrap_or(usize::MAX).min(i32::MAX as usize);
        let attends = matches!(task, Task::Attend { .. }).into();
        // SAFETY: the store has every place on the call's paths, each source reaches its last number, the parameters
        // have their norms and sinks, and the results have a place for each cube.
        unsafe {
            attend::launch_unchecked(
                client,
                CubeCount::Static(heads as u32, nodes as u32, splits as u32),
                CubeDim::new_1d(UNITS as u32),
                format.size(),
                buffer(call.words(), 0),
                self.queries.source(call, self.heads, head_dim),
                keys.source(call, kv_heads, head_dim),
                values.source(call, kv_heads, head_dim),
                buffer(self.parameters.unwrap_or(call.words()), parameters),
                buffer(self.entries.buffer, call.extent().span(pool) * 2 * kv_heads * quads * format.size()),
                results,
                ShapeLaunch::new(kv_heads, head_dim, first_field, window, first_position, cached, attends),
                ScoringLaunch::new(scale, beta, period, sinks.is_some().into(), sinks.unwrap_or(0)),
                GateLaunch::new(self.gate.offset, self.gate.dims),
                quads,
                format,
            );
        }
    }
}

/// Compiles the kernel that joins, by launching it with nothing to do.
pub(crate) fn compile_join(client: &Client, source: &Handle, target: &Handle) {
    let queries = Heads { numbers: source, offset: 0, strides: [0; 3], norm: None, turn: Turn::default() };
    let queries = queries.source(&DeviceCall::new(source.clone(), 1, Extent::default()), 1, 1);
    join(client, source, target, queries, Gate::default(), [0, 1, 1, 1]);
}

fn join(client: &Client, parts: &Handle, target: &Handle, queries: heads::SourceLaunch, gate: Gate, sizes: [usize; 4]) {
    let [nodes, heads, splits, head_dim] = sizes;
    // SAFETY: the kernel stays within the sizes that are checked here, and a gate lies within the rows of the queries.
    unsafe {
        join_parts::launch_unchecked(
            client,
            CubeCount::Static((nodes * heads * head_dim).div_ceil(UNITS).max(1) as u32, 1, 1),
            CubeDim::new_1d(UNITS as u32),
            buffer(parts, nodes * heads * splits * part_len(head_dim)),
            buffer(target, nodes * heads * head_dim),
            queries,
            GateLaunch::new(gate.offset, gate.dims),
            nodes,
            heads * head_dim,
            splits,
            head_dim,
        );
    }
}
