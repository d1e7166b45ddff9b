//! One head of a linear recurrence over trees: `S = decay * S + outer(key, value)`, read as `query S`.
//!
//! The columns of a state never meet. So it is stored as *strips* of 16 columns, and the whole walk is done for one
//! strip at a time, which stays in the first-level cache. A node runs the same operations whether it is new or comes
//! from its log, and whichever buffer holds its parent's state, so its bits depend only on its path.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use crate::activations::Line;
use crate::kept::{Buffer, Step, Update, Walk};

/// Sums over a key's dimensions are kept in this many parts, so that no product waits for the one before.
const CHAINS: usize = 4;

/// The sizes of a head, in lines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) key: usize,
    pub(crate) value: usize,
    /// Whether the value is first corrected by the delta rule, to `(value - decay * key S) * strength`.
    pub(crate) corrects: bool,
}

/// What a new node gives a head, padded with zeros.
pub(crate) struct Inputs<'a> {
    pub(crate) key: &'a mut [f32],
    pub(crate) value: &'a mut [f32],
    pub(crate) query: &'a mut [f32],
    pub(crate) factors: &'a mut Factors,
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Factors {
    pub(crate) decay: f32,
    pub(crate) strength: f32,
    /// The product of the key and the query.
    pub(crate) overlap: f32,
}

impl Shape {
    pub(crate) fn state(self) -> usize {
        self.value * self.strip()
    }

    fn strip(self) -> usize {
        16 * self.key
    }

    /// A log is a line of factors, the key, and the corrected value.
    pub(crate) fn log(self) -> usize {
        1 + self.key + self.value
    }

    /// A new node's record is its log to be, and then its query.
    pub(crate) fn record(self) -> usize {
        self.log() + self.key
    }

    pub(crate) fn inputs(self, record: &mut [Line]) -> Inputs<'_> {
        let (factors, rest) = bytemuck::cast_slice_mut::<_, f32>(record).split_at_mut(16);
        let (key, rest) = rest.split_at_mut(16 * self.key);
        let (value, query) = rest.split_at_mut(16 * self.value);
        Inputs { key, value, query, factors: &mut bytemuck::cast_slice_mut(&mut factors[..3])[0] }
    }

    /// The room that a walk needs beside its states: its scratches, and a strip of zeros.
    pub(crate) fn scratch(self, walk: &Walk) -> usize {
        (walk.scratches + 1) * self.strip()
    }
}

/// One head's share of everything that a walk touches.
pub(crate) struct Head<'a, 'b> {
    pub(crate) states: Vec<&'a mut [Line]>,
    pub(crate) logs: Vec<&'a mut [Line]>,
    /// By row.
    pub(crate) records: &'b mut [Line],
    pub(crate) scratch: &'b mut [Line],
    /// `[row][strip]`.
    pub(crate) outputs: &'b mut [Line],
}

pub(crate) fn run(level: Level, shape: Shape, walk: &Walk, head: Head<'_, '_>) {
    let Head { mut states, mut logs, records, scratch, outputs } = head;
    let (zeros, scratch) = scratch.split_at_mut(shape.strip());
    zeros.fill(Line::default());
    let mut buffers: Vec<&mut [Line]> = states.iter_mut().map(|state| &mut **state).collect();
    let first_scratch = buffers.len();
    buffers.extend(scratch.chunks_exact_mut(shape.strip()).take(walk.scratches).chain([zeros]));

    dispatch!(level, simd => {
        for strip in 0..shape.value {
            let find = |buffer| match buffer {
                Some(Buffer::State(index)) => (index, strip * shape.strip()),
                Some(Buffer::Scratch(index)) => (first_scratch + index, 0),
                None => (first_scratch + walk.scratches, 0),
            };
            for &Step { update, from, to, .. } in &walk.steps {
                let (source, source_start) = find(from);
                let log: &[Line] = match update {
                    Update::Logged(log) => logs[log],
                    Update::New { row, .. } => {
                        let record = &mut records[row * shape.record()..][..shape.record()];
                        let state = &buffers[source][source_start..][..shape.strip()];
                        answer(simd, shape, state, record, strip).store_array(&mut outputs[row * shape.value + strip].0);
                        record
                    }
                };
                if to.is_some() {
                    let (target, target_start) = find(to);
                    match buffers.get_disjoint_mut([source, target]) {
                        Ok([from, to]) => advance(simd, shape, (log, strip), Some(&from[source_start..]), &mut to[target_start..]),
                        Err(_) => advance(simd, shape, (log, strip), None, &mut buffers[target][target_start..]),
                    }
                }
            }
        }
    });
    for step in &walk.steps {
        if let Update::New { row, log: Some(log) } = step.update {
            logs[log].copy_from_slice(&records[row * shape.record()..][..shape.log()]);
        }
    }
}

/// One strip of a new node's output, from its parent's `state`. It corrects that strip of the record's value.
///
/// The node's own state is not needed, as `query (decay * S + outer(key, value))` is `decay * query S + overlap * value`.
#[inline(always)]
fn answer<S: Simd>(simd: S, shape: Shape, state: &[Line], record: &mut [Line], strip: usize) -> f32x16<S> {
    let Inputs { key, value, query, factors } = shape.inputs(record);
    let value = &mut value.as_chunks_mut::<16>().0[strip];
    let mut corrected = f32x16::load_array_ref(simd, value);
    let read = if shape.corrects {
        let [read, recalled] = products(simd, state, [query, key]);
        corrected = (corrected - recalled * factors.decay) * factors.strength;
        corrected.store_array(value);
        read
    } else {
        products(simd, state, [query])[0]
    };
    read.mul_add(factors.decay, corrected * factors.overlap)
}

/// Each of `vectors` times a strip.
#[inline(always)]
fn products<S: Simd, const N: usize>(simd: S, strip: &[Line], vectors: [&[f32]; N]) -> [f32x16<S>; N] {
    let zero = f32x16::splat(simd, 0.0);
    let mut sums = [[zero; CHAINS]; N];
    let (strip, vectors) = (strip.as_chunks::<CHAINS>().0, vectors.map(|vector| vector.as_chunks::<CHAINS>().0));
    for (index, lines) in strip.iter().enumerate() {
        for (sums, vector) in sums.iter_mut().zip(&vectors) {
            for ((sum, line), &factor) in sums.iter_mut().zip(lines).zip(&vector[index]) {
                *sum = f32x16::load_array_ref(simd, &line.0).mul_add(factor, *sum);
            }
        }
    }
    let mut totals = [zero; N];
    for (total, [a, b, c, d]) in totals.iter_mut().zip(&sums) {
        *total = (*a + *b) + (*c + *d);
    }
    totals
}

/// Applies one strip of a log to the strip that starts `from`, or else `to`, and writes the result to `to`.
#[inline(always)]
fn advance<S: Simd>(simd: S, shape: Shape, (log, strip): (&[Line], usize), from: Option<&[Line]>, to: &mut [Line]) {
    let (decay, key): (f32, &[f32]) = (log[0].0[0], bytemuck::cast_slice(&log[1..][..shape.key]));
    let value = f32x16::load_array_ref(simd, &log[1 + shape.key + strip].0);
    match from {
        Some(from) => {
            for ((to, from), &key) in to.iter_mut().zip(from).zip(key) {
                value.mul_add(key, f32x16::load_array_ref(simd, &from.0) * decay).store_array(&mut to.0);
            }
        }
        None => {
            for (line, &key) in to.iter_mut().zip(key) {
                value.mul_add(key, f32x16::load_array_ref(simd, &line.0) * decay).store_array(&mut line.0);
            }
        }
    }
}
