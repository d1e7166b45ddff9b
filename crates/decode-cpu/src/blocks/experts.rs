//! A mixture of experts. The rows of a whole pass are sorted by expert, so that each expert's weights are read once.
//! A row then adds its experts in rising order, whatever else is in the pass.

use decode_checkpoint as source;
use rayon::prelude::*;

use super::mlp::Mlp;
use super::router::{Router, sigmoid};
use super::{Pass, Scratch};
use crate::activations::{Activations, BAND_ROWS, Line};
use crate::band::Band;
use crate::layout::Layout;
use crate::norm::{Norm, write_input};
use crate::packed::{Input, Packed, Panels};
use crate::{Error, kernels};

/// How many jobs run before their results are added up. It bounds their buffers, and each can use many threads.
const JOBS_PER_WAVE: usize = 16;

#[derive(Debug)]
pub(super) struct Experts {
    router: Router,
    before: Option<Norm>,
    experts: Vec<Mlp>,
    after: Option<Norm>,
    shared: Option<Shared>,
    hidden: usize,
}

/// The MLP that every row takes.
#[derive(Debug)]
struct Shared {
    before: Option<Norm>,
    mlp: Mlp,
    after: Option<Norm>,
    gate: Option<Packed>,
}

/// A row that takes an expert.
#[derive(Clone, Copy, Debug)]
struct Pick {
    expert: usize,
    band: usize,
    row: usize,
    weight: f32,
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    picks: Vec<Pick>,
    /// By band: the input of the routed experts, and the block's result.
    inputs: Vec<Input>,
    results: Vec<Activations>,
    jobs: Vec<Job>,
}

/// Room for one expert on at most a band's worth of rows.
#[derive(Debug)]
struct Job {
    input: Input,
    inner: Input,
    output: Activations,
}

impl Buffers {
    /// The block's result for each band.
    pub(super) fn results(&mut self) -> &mut [Activations] {
        &mut self.results
    }

    fn reset(&mut self, panels: &Panels, bands: usize) {
        self.picks.clear();
        self.inputs.resize_with(self.inputs.len().max(bands), || panels.input());
        self.results.resize_with(self.inputs.len(), Activations::default);
        let job = || Job { input: panels.input(), inner: panels.input(), output: Activations::default() };
        self.jobs.resize_with(JOBS_PER_WAVE, job);
    }
}

impl Experts {
    pub(super) fn load(source: &source::Experts, layout: &mut Layout) -> Result<Self, Error> {
        let source::Experts { router, before, experts, after, shared } = source;
        Ok(Self {
            hidden: router.logits.weight.cols(),
            router: Router::load(router, layout)?,
            before: Norm::optional(before),
            experts: experts.iter().map(|expert| Mlp::load(expert, layout)).collect::<Result<_, _>>()?,
            after: Norm::optional(after),
            shared: shared.as_ref().map(|shared| Shared::load(shared, layout)).transpose()?,
        })
    }

    /// Leaves each band's result in the buffers. `norm` is the one before the whole block.
    pub(super) fn run(&self, pass: &mut Pass<'_>, norm: Option<&Norm>, bands: &[&mut Band]) {
        let (panels, level) = (pass.panels, pass.panels.level());
        pass.scratch.experts.reset(panels, bands.len());
        for (index, band) in bands.iter().enumerate() {
            write_input(level, norm, &band.state, &mut pass.scratch.input);
            self.route(panels, index, pass.scratch);
        }
        self.run_routed(panels, bands.len(), &mut pass.scratch.experts);
        for (index, band) in bands.iter().enumerate() {
            if let Some(after) = &self.after {
                after.apply_in_place(level, &mut pass.scratch.experts.results[index], &mut pass.scratch.outputs[0]);
            }
            if let Some(shared) = &self.shared {
                write_input(level, norm, &band.state, &mut pass.scratch.input);
                shared.add(panels, index, pass.scratch);
            }
        }
    }

    /// Notes the picks of the band numbered `band`, and keeps its input for them.
    fn route(&self, panels: &Panels, band: usize, scratch: &mut Scratch) {
        let Scratch { input, inner, outputs: [logits, ..], experts: buffers, .. } = scratch;
        panels.multiply(&self.router.logits, through(panels, self.router.norm.as_ref(), input, inner), logits);
        let mut row_logits = vec![0.0; self.experts.len()];
        for row in 0..input.rows() {
            logits.read_row(row, &mut row_logits);
            let picks = self.router.pick(&row_logits).into_iter();
            buffers.picks.extend(picks.map(|(expert, weight)| Pick { expert, band, row, weight }));
        }
        buffers.results[band].reshape(input.rows(), self.hidden);
        buffers.results[band].lines_mut().fill(Line::default());
        match &self.before {
            Some(before) => write_input(panels.level(), Some(before), input.values(), &mut buffers.inputs[band]),
            None => std::mem::swap(input, &mut buffers.inputs[band]),
        }
    }

    fn run_routed(&self, panels: &Panels, bands: usize, buffers: &mut Buffers) {
        let Buffers { picks, inputs, results, jobs } = buffers;
        picks.sort_by_key(|pick| pick.expert);
        let by_expert = picks.chunk_by(|a, b| a.expert == b.expert);
        let shares: Vec<&[Pick]> = by_expert.flat_map(|picks| picks.chunks(BAND_ROWS)).collect();
        for wave in shares.chunks(JOBS_PER_WAVE) {
            jobs.par_iter_mut().zip(wave).with_max_len(1).for_each(|(job, picks)| {
                let mlp = &self.experts[picks[0].expert];
                let rows = picks.iter().map(|pick| (&inputs[pick.band], pick.row));
                job.input.gather(rows, self.hidden, &[mlp.gate.as_ref().unwrap_or(&mlp.up), &mlp.up]);
                mlp.first_half(panels, &job.input, &mut job.output, &mut job.inner);
                panels.multiply(&mlp.down, &job.inner, &mut job.output);
            });
            results[..bands].par_iter_mut().enumerate().for_each(|(band, result)| {
                for (job, picks) in jobs.iter().zip(wave) {
                    for (row, pick) in picks.iter().enumerate().filter(|(_, pick)| pick.band == band) {
                        let terms = (job.output.row_lines(row), pick.weight);
                        kernels::add_scaled(panels.level(), (result.row_lines_mut(pick.row), 1.0), terms);
                    }
                }
            });
        }
    }
}

impl Shared {
    fn load(source: &source::SharedExpert, layout: &mut Layout) -> Result<Self, Error> {
        let source::SharedExpert { before, mlp, after, gate } = source;
        Ok(Self {
            gate: gate.as_ref().map(|gate| layout.sensitive(gate)).transpose()?,
            before: Norm::optional(before),
            mlp: Mlp::load(mlp, layout)?,
            after: Norm::optional(after),
        })
    }

    /// Adds its part to the result of the band numbered `band`.
    fn add(&self, panels: &Panels, band: usize, scratch: &mut Scratch) {
        let Scratch { input, inner, outputs: [output, gates, spare, _], experts: buffers, .. } = scratch;
        if let Some(gate) = &self.gate {
            panels.multiply(gate, input, gates);
        }
        let input = through(panels, self.before.as_ref(), input, &mut buffers.inputs[band]);
        self.mlp.first_half(panels, input, spare, inner);
        panels.multiply(&self.mlp.down, inner, output);
        if let Some(after) = &self.after {
            after.apply_in_place(panels.level(), output, spare);
        }
        for row in 0..output.rows() {
            let weight = if self.gate.is_some() { sigmoid(gates.value(row, 0)) } else { 1.0 };
            let sums = (buffers.results[band].row_lines_mut(row), 1.0);
            kernels::add_scaled(panels.level(), sums, (output.row_lines(row), weight));
        }
    }
}

/// `input` itself, or with a norm its normalised copy in `spare`.
fn through<'a>(panels: &Panels, norm: Option<&Norm>, input: &'a Input, spare: &'a mut Input) -> &'a Input {
    if norm.is_none() {
        return input;
    }
    write_input(panels.level(), norm, input.values(), spare);
    spare
}
