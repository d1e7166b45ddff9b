//! Makes a call's heads ready for attention: it normalises and turns queries and keys, and caches keys and values.

#![allow(clippy::collapsible_if, reason = "the outer conditions are settled when a kernel is compiled")]

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::buffer;
use super::numbers::{Format, Quad, pack};
use crate::fused::call::{self, DeviceCall};
use crate::fused::store::Store;

/// Small cubes spread a single node over the device.
const UNITS: usize = 64;

/// Queries, keys or values in `f32`, as `[nodes, heads, head_dim]`.
pub(crate) struct Heads<'a> {
    pub(crate) numbers: &'a Handle,
    pub(crate) count: usize,
    pub(crate) offset: usize,
    pub(crate) strides: [usize; 3],
}

/// A root-mean-square norm for each query head and each key head.
pub(crate) struct HeadNorms {
    /// `head_dim` factors for queries, and as many for keys.
    pub(crate) scales: Handle,
    pub(crate) epsilon: f32,
}

/// Writes the keys and values of `heads` to `store`, and its queries to `queries`, in whole quads and divided by
/// `sqrt(head_dim)`.
pub(crate) fn prepare(
    client: &Client,
    call: &DeviceCall,
    heads: &[Heads<'_>; 3],
    norms: Option<&HeadNorms>,
    store: &Store,
    queries: &Handle,
) {
    let (nodes, head_dim, quads) = (call.nodes(), store.head_dim(), store.head_quads());
    let (query_heads, kv_heads) = (heads[0].count, store.kv_heads());
    assert!(heads[1].count == kv_heads && heads[2].count == kv_heads && call.fits(store));
    let [query_source, key_source, value_source] = heads.each_ref().map(|heads| {
        let [node_stride, head_stride, stride] = heads.strides;
        let last = heads.offset + (nodes - 1) * node_stride + (heads.count - 1) * head_stride + (head_dim - 1) * stride;
        SourceLaunch::new(buffer(heads.numbers, last + 1), heads.offset, node_stride, head_stride, stride)
    });
    let norm = match norms {
        Some(norms) => NormLaunch::new(buffer(&norms.scales, 2 * head_dim), norms.epsilon, 1),
        None => NormLaunch::new(buffer(call.words(), 0), 0.0, 0),
    };
    // SAFETY: each source reaches its last number, and the store has the call's slots and the width of its turns.
    unsafe {
        prepare_heads::launch_unchecked(
            client,
            CubeCount::Static(((query_heads + 2 * kv_heads) * quads).div_ceil(UNITS) as u32, nodes as u32, 1),
            CubeDim::new_1d(UNITS as u32),
            store.format().size(),
            buffer(call.words(), 0),
            query_source,
            key_source,
            value_source,
            norm,
            buffer(queries, nodes * query_heads * quads * 4),
            buffer(store.entries(), store.bytes() / 4),
            ShapeLaunch::new(query_heads, kv_heads, head_dim, quads),
            store.format(),
        );
    }
}

#[derive(CubeLaunch, CubeType)]
struct Source {
    numbers: Box<[f32]>,
    offset: usize,
    node_stride: usize,
    head_stride: usize,
    stride: usize,
}

#[derive(CubeLaunch, CubeType)]
struct Norm {
    scales: Box<[f32]>,
    epsilon: f32,
    /// 0 or 1.
    exists: u32,
}

#[derive(CubeLaunch, CubeType)]
struct Shape {
    query_heads: usize,
    kv_heads: usize,
    head_dim: usize,
    quads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Query,
    Key,
    Value,
}

/// A unit takes one quad of one head. A node's heads are its queries, then its keys, then its values.
#[cube(launch_unchecked)]
fn prepare_heads<N: Size>(
    call: &[u32],
    query_source: &Source,
    key_source: &Source,
    value_source: &Source,
    norm: &Norm,
    queries: &mut [Quad],
    entries: &mut [Vector<u32, N>],
    shape: &Shape,
    #[comptime] format: Format,
) {
    let node = CUBE_POS_Y as usize;
    let item = ABSOLUTE_POS_X as usize;
    let (head, quad) = (item / shape.quads, item % shape.quads);
    if node >= call[call::NODES] as usize || head >= shape.query_heads + 2 * shape.kv_heads {
        terminate!();
    }
    if head < shape.query_heads {
        let query = read_quad(query_source, call, norm, head, quad, shape, Kind::Query);
        queries[node * shape.query_heads * shape.quads + item] =
            query / Quad::new(f32::cast_from(shape.head_dim).sqrt());
    } else {
        let head = head - shape.query_heads;
        let entry = if head < shape.kv_heads {
            read_quad(key_source, call, norm, head, quad, shape, Kind::Key)
        } else {
            read_quad(value_source, call, norm, head - shape.kv_heads, quad, shape, Kind::Value)
        };
        let slot = call::field(call, node, call::SLOT);
        entries[(slot * 2 * shape.kv_heads + head) * shape.quads + quad] = pack::<N>(entry, format);
    }
}

/// Four numbers of a head of this cube's node, normalised and turned. Those past the head's end are zero.
#[cube]
fn read_quad(
    source: &Source,
    call: &[u32],
    norm: &Norm,
    head: usize,
    quad: usize,
    shape: &Shape,
    #[comptime] kind: Kind,
) -> Quad {
    let node = CUBE_POS_Y as usize;
    let start = source.offset + node * source.node_stride + head * source.head_stride;
    let mut spread = 1.0f32;
    if comptime!(kind != Kind::Value) {
        if norm.exists == 1 {
            let mut squares = 0.0f32;
            for dim in 0..shape.head_dim {
                let number = source.numbers[start + dim * source.stride];
                squares += number * number;
            }
            spread = (squares / f32::cast_from(shape.head_dim) + norm.epsilon).sqrt();
        }
    }
    let mut numbers = Quad::new(0.0f32);
    #[unroll]
    for lane in 0..4usize {
        let dim = 4 * quad + lane;
        if dim < shape.head_dim {
            let mut number = read_scaled(source, norm, start, dim, shape, kind);
            if comptime!(kind != Kind::Value) {
                if call[call::COSINES] != 0 {
                    let partner =
                        read_scaled(source, norm, start, (dim + shape.head_dim / 2) % shape.head_dim, shape, kind);
                    let turn = node * shape.head_dim + dim;
                    let cos = f32::reinterpret(call[call[call::COSINES] as usize + turn]);
                    let sin = f32::reinterpret(call[call[call::SINES] as usize + turn]);
                    number = number * cos + partner * sin;
                }
            }
            numbers.insert(lane, number / spread);
        }
    }
    numbers
}

#[cube]
fn read_scaled(source: &Source, norm: &Norm, start: usize, dim: usize, shape: &Shape, #[comptime] kind: Kind) -> f32 {
    let mut number = source.numbers[start + dim * source.stride];
    if comptime!(kind != Kind::Value) {
        if norm.exists == 1 {
            number *= norm.scales[comptime!(usize::from(kind == Kind::Key)) * shape.head_dim + dim];
        }
    }
    number
}
