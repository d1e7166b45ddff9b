//! What one launch of the product does for a layer.

use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, NormKind};

use super::gpu::Gpu;
use super::kernels::numbers::Format;
use super::kernels::product::{After, Before, Product, TILE_ROWS};
use super::matrix::{Joining, Matrix};
use crate::Result;

/// A matrix with the norm before it, and its bias and all else after it.
pub(super) struct Projection {
    matrix: Matrix,
    before: Before,
    scales: Option<Handle>,
    epsilon: f32,
    bias: Option<Handle>,
    after: After,
    on_cpu: bool,
}

impl Projection {
    /// Joins projections that read the same inputs.
    pub(super) fn load(
        gpu: &Gpu,
        norm: Option<&checkpoint::Norm>,
        parts: &[&checkpoint::Projection],
        after: After,
    ) -> Result<Self> {
        let joining = if after.is_gated { Joining::Alternating } else { Joining::Stacked };
        let matrices: Vec<_> = parts.iter().map(|part| &part.weight).collect();
        let biases = parts.iter().map(|part| whole_bias(&part.weight, part.bias.as_deref(), norm));
        let bias = joining.join(biases.collect::<Result<_>>()?, 1);
        Self::new(gpu, norm, Matrix::join(gpu, &matrices, joining, gpu.largest_buffer())?, &bias, after)
    }

    /// `bias` has a number for each output, as [`whole_bias`] gives them.
    pub(super) fn new(
        gpu: &Gpu,
        norm: Option<&checkpoint::Norm>,
        matrix: Matrix,
        bias: &[f32],
        after: After,
    ) -> Result<Self> {
        let before = match norm.map(|norm| norm.kind) {
            None => Before::Nothing,
            Some(NormKind::Rms) => Before::Scale,
            Some(NormKind::Layer) => Before::CentreAndScale,
        };
        Ok(Self {
            matrix,
            before,
            scales: norm.map(|norm| gpu.upload(&norm.weight)).transpose()?,
            epsilon: norm.map_or(0.0, |norm| norm.epsilon),
            bias: bias.iter().any(|&number| number != 0.0).then(|| gpu.upload(bias)).transpose()?,
            after,
            on_cpu: gpu.is_software(),
        })
    }

    /// The numbers that it gives for each row.
    pub(super) fn width(&self) -> usize {
        if self.after.is_gated { self.matrix.rows() / 2 } else { self.matrix.rows() }
    }

    pub(super) fn apply(&self, client: &Client, rows: usize, source: &Handle, target: &Handle) {
        for product in self.products() {
            product.launch(client, rows, source, target, self.width());
        }
    }

    /// What sets its kernels apart from those of another projection.
    pub(super) fn kind(&self) -> (Format, Before) {
        (self.matrix.format(), self.before)
    }

    /// Compiles its kernel for each size of call, by launching them with nothing to do.
    pub(super) fn compile(&self, client: &Client) {
        let [source, target] = [client.create_from_slice(&[0; 16]), client.empty(16)];
        for product in self.products().take(1) {
            for rows in TILE_ROWS {
                Product { outputs: 0, inputs: 0, ..product }.launch(client, rows, &source, &target, 0);
            }
        }
    }

    fn products(&self) -> impl Iterator<Item = Product<'_>> {
        self.matrix.tables().map(|table| Product {
            weights: table.weights,
            format: table.format,
            first_output: table.first,
            outputs: table.rows,
            inputs: table.width,
            before: self.before,
            scales: self.scales.as_ref(),
            epsilon: self.epsilon,
            bias: self.bias.as_ref(),
            after: self.after,
            on_cpu: self.on_cpu,
        })
    }
}

/// The bias of each of a matrix's outputs, with what the bias of the norm before it adds. The kernel then needs none
/// for the norm.
pub(super) fn whole_bias(
    matrix: &checkpoint::Matrix,
    bias: Option<&[f32]>,
    norm: Option<&checkpoint::Norm>,
) -> Result<Vec<f32>> {
    let mut whole = bias.map_or_else(|| vec![0.0; matrix.rows()], <[f32]>::to_vec);
    if let Some(shift) = norm.and_then(|norm| norm.bias.as_ref()) {
        for (bias, row) in whole.iter_mut().zip(matrix.to_f32()?.chunks_exact(matrix.cols())) {
            *bias += row.iter().zip(shift).map(|(&weight, &shift)| f64::from(weight * shift)).sum::<f64>() as f32;
        }
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use burn_cubecl::cubecl::prelude::CubeElement;
    use decode_checkpoint::Checkpoint;
    use decode_core::{Limits, Node, NodeTable, Rng};

    use super::*;
    use crate::fused::call::Call;
    use crate::fused::kernels::rows::Key;

    fn read(gpu: &Gpu, buffer: Handle, len: usize) -> Vec<f32> {
        f32::from_bytes(&gpu.client().read_one(buffer).unwrap())[..len].to_vec()
    }

    /// Software Vulkan is given small cubes, so this asks for those of a GPU.
    #[test]
    fn a_matrix_in_pieces_acts_as_the_whole() {
        let Some(gpu) = Gpu::for_tests() else { return };
        let checkpoint = Checkpoint::open("../../xtask/tests/data/tiny/llama").unwrap();
        let checkpoint::Block::Mlp(mlp) = &checkpoint.architecture().blocks[1].block else { panic!("not an MLP") };
        let parts = [&mlp.gate.as_ref().unwrap().weight, &mlp.up.weight];
        let (outputs, inputs) = (2 * parts[0].rows(), parts[0].cols());
        let whole = Joining::Alternating.join(parts.map(|part| part.to_f32().unwrap()).to_vec(), inputs);
        let matrix = Matrix::join(&gpu, &parts, Joining::Alternating, 75 * 2 * inputs).unwrap();
        assert_eq!(matrix.tables().count(), 5);

        let tokens = [319, 0, 73, 74];
        let mut table = NodeTable::new(Limits::new(outputs));
        let slots = table.extend(&Node::chain(&tokens, None)).unwrap().to_vec();
        let call = Call::new(&table, &slots, None).upload(&gpu, &gpu.client().empty(1024), tokens.len());
        let states = gpu.client().empty(4 * tokens.len() * inputs);
        matrix.look_up(gpu.client(), Key::Token, &call, &states);
        let rows = tokens.map(|token| &whole[token as usize * inputs..][..inputs]);
        assert_eq!(read(&gpu, states, tokens.len() * inputs), rows.concat());

        let (projection, mut rng) = (Projection::new(&gpu, None, matrix, &[], After::default()).unwrap(), Rng::new(1));
        for rows in [1, 3, 7, 18] {
            let source: Vec<_> = (0..rows * inputs).map(|_| rng.uniform() as f32 - 0.5).collect();
            let (uploaded, target) = (gpu.upload(&source).unwrap(), gpu.client().empty(4 * rows * outputs));
            for product in projection.products() {
                Product { on_cpu: false, ..product }.launch(gpu.client(), rows, &uploaded, &target, outputs);
            }
            for (index, actual) in read(&gpu, target, rows * outputs).into_iter().enumerate() {
                let (row, weights) =
                    (&source[index / outputs * inputs..], &whole[index % outputs * inputs..][..inputs]);
                let expected: f32 = weights.iter().zip(row).map(|(weight, input)| weight * input).sum();
                assert!((actual - expected).abs() < 1e-4, "{rows} rows, at {index}: {actual}, not {expected}");
            }
        }
    }
}
