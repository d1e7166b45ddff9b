//! What DeltaNet and Mamba2 share: heads that each keep a state, and that threads take one at a time.

use std::cell::RefCell;

use fearless_simd::Level;
use rayon::prelude::*;

use crate::activations::{Activations, Line};
use crate::band::Band;
use crate::kept::{Kept, Needs, Pool};
use crate::kernels::recur::{self, Head, Inputs, Shape};
use crate::kernels::{self, LEAST_EXPONENT};

thread_local! {
    /// A head's records, and the states on its way.
    static SCRATCH: RefCell<(Vec<Line>, Vec<Line>)> = RefCell::default();
}

#[derive(Debug)]
pub(super) struct Recurrence {
    heads: usize,
    pub(super) key_dim: usize,
    pub(super) value_dim: usize,
    shape: Shape,
    /// Where its lines start in a state, and in a log.
    state_start: usize,
    log_start: usize,
}

/// What a block does before and after the recurrence, for one row of one head.
pub(super) trait Steps: Sync {
    /// Fills in all but the overlap. The slices have the head's own sizes.
    fn prepare(&self, head: usize, row: usize, inputs: Inputs<'_>);
    fn finish(&self, head: usize, row: usize, output: &mut [f32]);
}

impl Recurrence {
    pub(super) fn new(heads: usize, (key_dim, value_dim): (usize, usize), corrects: bool, needs: &mut Needs) -> Self {
        let shape = Shape { key: key_dim.div_ceil(16), value: value_dim.div_ceil(16), corrects };
        let (state_start, log_start) = (needs.state, needs.log);
        needs.state += heads * shape.state();
        needs.log += heads * shape.log();
        Self { heads, key_dim, value_dim, shape, state_start, log_start }
    }

    /// Walks the band, and writes each row's heads to `output`. `results` is room for them on their way.
    pub(super) fn run(
        &self,
        (level, kept): (Level, &mut Kept),
        band: &Band,
        steps: &impl Steps,
        results: &mut Vec<Line>,
        output: &mut Activations,
    ) {
        let (kept, shape, rows) =
            (kept.states.as_mut().expect("loading a recurrence made a pool"), self.shape, band.rows());
        let states = self.by_head(&mut kept.states, &band.walk.states, self.state_start, shape.state());
        let logs = self.by_head(&mut kept.logs, &band.walk.logs, self.log_start, shape.log());
        results.resize(self.heads * rows * shape.value, Line::default());
        let heads = results.par_chunks_mut(rows * shape.value).zip(states).zip(logs).enumerate().with_max_len(1);
        heads.for_each(|(head, ((outputs, states), logs))| {
            SCRATCH.with_borrow_mut(|(records, scratch)| {
                records.clear();
                records.resize(rows * shape.record(), Line::default());
                for (row, record) in records.chunks_exact_mut(shape.record()).enumerate() {
                    self.prepare(level, record, |inputs| steps.prepare(head, row, inputs));
                }
                scratch.resize(scratch.len().max(shape.scratch(&band.walk)), Line::default());
                recur::run(level, shape, &band.walk, Head { states, logs, records, scratch, outputs });
            });
            for (row, output) in outputs.chunks_exact_mut(shape.value).enumerate() {
                steps.finish(head, row, &mut bytemuck::cast_slice_mut(output)[..self.value_dim]);
            }
        });

        output.reshape(rows, self.heads * self.value_dim);
        let mut values = Vec::with_capacity(self.heads * self.value_dim);
        for row in 0..rows {
            values.clear();
            for result in results.chunks_exact(shape.value).skip(row).step_by(rows) {
                values.extend_from_slice(&bytemuck::cast_slice(result)[..self.value_dim]);
            }
            output.write_row(row, &values);
        }
    }

    fn prepare(&self, level: Level, record: &mut [Line], fill: impl FnOnce(Inputs<'_>)) {
        let Inputs { key, value, query, factors } = self.shape.inputs(record);
        let (key, query) = (&mut key[..self.key_dim], &mut query[..self.key_dim]);
        fill(Inputs { key, value: &mut value[..self.value_dim], query, factors });
        factors.overlap = kernels::dot(level, key, query);
    }

    /// For each head, its `lines` lines of each of the buffers at `places`.
    fn by_head<'a>(
        &self,
        pool: &'a mut Pool,
        places: &'a [usize],
        start: usize,
        lines: usize,
    ) -> Vec<Vec<&'a mut [Line]>> {
        let mut heads: Vec<Vec<_>> = std::iter::repeat_with(Vec::new).take(self.heads).collect();
        for buffer in pool.pages_mut(places) {
            for (head, share) in heads.iter_mut().zip(bytemuck::cast_slice_mut(buffer)[start..].chunks_exact_mut(lines))
            {
                head.push(share);
            }
        }
        heads
    }
}

/// The length of a step, from its projection.
pub(super) fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// What is left of a state after a step. It stays clear of slow subnormal numbers.
pub(super) fn decay(rate: f32, step: f32) -> f32 {
    let exponent = rate * step;
    if exponent < LEAST_EXPONENT { 0.0 } else { exponent.exp() }
}
