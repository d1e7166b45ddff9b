//! What one launch of the product does for a layer.

#[cfg(test)]
mod tests;

use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, Norm, NormKind};

use super::gpu::Gpu;
use super::kernels::experts::Jobs;
use super::kernels::product::{After, Before, Columns, Form, Product, Rows};
use super::kernels::weights::GROUP_ROWS;
use super::matrix::{Joining, Matrix};
use crate::Result;

/// A matrix with the norm before it, and its bias and all else after it.
#[derive(Debug)]
pub(super) struct Projection {
    matrix: Matrix,
    before: Before,
    scales: Option<Handle>,
    epsilon: f32,
    bias: Option<Handle>,
    after: After,
    form: Form,
}

impl Projection {
    /// Joins projections that read the same inputs.
    pub(super) fn load(
        gpu: &Gpu,
        norm: Option<&Norm>,
        parts: &[&checkpoint::Projection],
        after: After,
    ) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|&part| (norm, part)).collect();
        let (matrix, bias) = join(gpu, &parts, Joining { is_gated: after.is_gated, are_experts: false })?;
        Self::new(gpu, norm, matrix, &bias, after)
    }

    /// `bias` has a number for each row, as [`whole_bias`] gives them.
    pub(super) fn new(gpu: &Gpu, norm: Option<&Norm>, matrix: Matrix, bias: &[f32], after: After) -> Result<Self> {
        Self::with_norms(gpu, norm.as_slice(), matrix, bias, after, 1)
    }

    /// The norms have one kind and one epsilon. A row meets the matrix `times` times.
    fn with_norms(
        gpu: &Gpu,
        norms: &[&Norm],
        matrix: Matrix,
        bias: &[f32],
        after: After,
        times: usize,
    ) -> Result<Self> {
        let before = match norms.first().map(|norm| norm.kind) {
            None => Before::Nothing,
            Some(NormKind::Rms) => Before::Scale,
            Some(NormKind::Layer) => Before::CentreAndScale,
        };
        let scales: Vec<_> = norms.iter().flat_map(|norm| norm.weight.iter().copied()).collect();
        let groups = times * matrix.rows() * (1 + usize::from(after.is_gated)) / GROUP_ROWS;
        Ok(Self {
            form: Form::new(gpu.is_software(), groups, matrix.cols()),
            matrix,
            before,
            scales: (!scales.is_empty()).then(|| gpu.upload(&scales)).transpose()?,
            epsilon: norms.first().map_or(0.0, |norm| norm.epsilon),
            bias: bias.iter().any(|&number| number != 0.0).then(|| gpu.upload(bias)).transpose()?,
            after,
        })
    }

    /// The numbers that it gives for each row.
    pub(super) fn width(&self) -> usize {
        self.matrix.rows()
    }

    pub(super) fn apply(&self, client: &Client, rows: usize, source: &Handle, target: &Handle) {
        self.apply_between(client, rows, Columns::all(source, self.matrix.cols()), Columns::all(target, self.width()));
    }

    /// Reads and writes parts of wider rows, in two different buffers.
    pub(super) fn apply_between(&self, client: &Client, rows: usize, source: Columns<'_>, target: Columns<'_>) {
        self.products().for_each(|product| product.launch(client, Rows::All(rows), source, target));
    }

    /// Compiles its kernel for each size of call.
    pub(super) fn compile(&self, client: &Client) {
        self.products().take(1).for_each(|product| product.compile(client, false));
    }

    fn products(&self) -> impl Iterator<Item = Product<'_>> {
        let Self { before, epsilon, after, form, .. } = *self;
        let (scales, bias) = (self.scales.as_ref(), self.bias.as_ref());
        self.matrix.pieces().iter().map(move |piece| Product { piece, before, scales, epsilon, bias, after, form })
    }
}

/// The same projection of many experts, of which each pick takes one.
#[derive(Debug)]
pub(super) struct ExpertProjections(Projection);

impl ExpertProjections {
    /// `parts` has those of the routed experts and then those of the shared one, each with the norm before it. If any
    /// has a norm then all have, of one kind and one epsilon, and the routed ones have the same.
    pub(super) fn load(
        gpu: &Gpu,
        parts: &[(Option<&Norm>, &checkpoint::Projection)],
        after: After,
        active: usize,
    ) -> Result<Self> {
        let (matrix, bias) = join(gpu, parts, Joining { is_gated: after.is_gated, are_experts: true })?;
        let norms: Vec<_> = [parts.first(), parts.last()].into_iter().filter_map(|part| part?.0).collect();
        Projection::with_norms(gpu, &norms, matrix, &bias, after, active).map(Self)
    }

    /// The numbers in a pick's row of the target, which the widest expert fills.
    pub(super) fn width(&self) -> usize {
        self.0.width()
    }

    /// `source` has a row for each `picks_per_row` picks.
    pub(super) fn apply(
        &self,
        client: &Client,
        jobs: Jobs<'_>,
        picks_per_row: usize,
        source: &Handle,
        target: &Handle,
    ) {
        let (source, target) = (Columns::all(source, self.0.matrix.cols()), Columns::all(target, self.width()));
        for product in self.0.products() {
            product.launch(client, Rows::Picked { jobs, picks_per_row }, source, target);
        }
    }

    /// Compiles its kernel for each size of call.
    pub(super) fn compile(&self, client: &Client) {
        self.0.products().take(1).for_each(|product| product.compile(client, true));
    }
}

/// The joined matrices of some projections, each with the norm before it, and the bias of all their rows.
fn join(gpu: &Gpu, parts: &[(Option<&Norm>, &checkpoint::Projection)], joining: Joining) -> Result<(Matrix, Vec<f32>)> {
    let matrices: Vec<_> = parts.iter().map(|(_, part)| &part.weight).collect();
    let biases = parts.iter().map(|&(norm, part)| whole_bias(&part.weight, part.bias.as_deref(), norm));
    Ok((Matrix::join(gpu, &matrices, joining, gpu.largest_buffer())?, biases.collect::<Result<Vec<_>>>()?.concat()))
}

/// The bias of each of a matrix's outputs, with what the bias of the norm before it adds. The kernel then needs none
/// for the norm.
pub(super) fn whole_bias(matrix: &checkpoint::Matrix, bias: Option<&[f32]>, norm: Option<&Norm>) -> Result<Vec<f32>> {
    /// The rows that are widened at a time.
    const BAND: usize = 512;
    let mut whole = bias.map_or_else(|| vec![0.0; matrix.rows()], <[f32]>::to_vec);
    let Some(shift) = norm.and_then(|norm| norm.bias.as_ref()) else { return Ok(whole) };
    for (first, biases) in (0..).step_by(BAND).zip(whole.chunks_mut(BAND)) {
        let rows = matrix.some_rows(first..first + biases.len()).to_f32()?;
        for (bias, row) in biases.iter_mut().zip(rows.chunks_exact(matrix.cols())) {
            *bias += row.iter().zip(shift).map(|(&weight, &shift)| f64::from(weight * shift)).sum::<f64>() as f32;
        }
    }
    Ok(whole)
}
