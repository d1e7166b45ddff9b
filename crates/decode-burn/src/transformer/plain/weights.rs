//! A checkpoint's matrices and norms, on a device.

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use decode_checkpoint::{self as checkpoint, NormKind};

use crate::Result;

/// The `f32` numbers in 128 MiB, which is all that wgpu promises to bind at once. Most embeddings are larger.
const PIECE: usize = 32 << 20;

/// A checkpoint's matrix in pieces of whole rows. Each piece is stored transposed, as inputs x outputs, because the
/// ndarray backend copies a transposed operand at every product.
pub(super) struct Matrix(Vec<Tensor<2>>);

impl Matrix {
    pub(super) fn load(matrix: &checkpoint::Matrix, device: &Device) -> Result<Self> {
        Ok(Self::split(&matrix.to_f32()?, matrix.cols(), PIECE, device))
    }

    fn split(values: &[f32], cols: usize, piece: usize, device: &Device) -> Self {
        let pieces = values.chunks((piece / cols).max(1) * cols);
        Self(pieces.map(|piece| upload(transposed(piece, cols), [cols, piece.len() / cols], device)).collect())
    }

    /// From `[nodes, inputs]` to `[nodes, outputs]`.
    pub(super) fn apply(&self, x: &Tensor<2>) -> Tensor<2> {
        let product = |piece: &Tensor<2>| x.clone().matmul(piece.clone());
        match &self.0[..] {
            [whole] => product(whole),
            pieces => Tensor::cat(pieces.iter().map(product).collect(), 1),
        }
    }

    /// The rows with these numbers, as `[nodes, inputs]`.
    pub(super) fn lookup(&self, rows: Tensor<1, Int>) -> Tensor<2> {
        let nearest = |piece: &Tensor<2>, rows: Tensor<1, Int>| {
            piece.clone().select(1, rows.clamp(0, piece.dims()[1] as i64 - 1)).transpose()
        };
        let mut found = nearest(&self.0[0], rows.clone());
        for (index, piece) in self.0.iter().enumerate().skip(1) {
            let rows = rows.clone() - (index * self.0[0].dims()[1]) as i64;
            let here_or_later = rows.clone().greater_equal_elem(0).unsqueeze_dim::<2>(1).expand(found.dims());
            found = found.mask_where(here_or_later, nearest(piece, rows));
        }
        found
    }
}

fn transposed(values: &[f32], cols: usize) -> Vec<f32> {
    // A band of rows at a time, so that each line of the processor's cache is written once.
    const BAND: usize = 16;
    let (rows, mut out) = (values.len() / cols, vec![0.0; values.len()]);
    for first in (0..rows).step_by(BAND) {
        for col in 0..cols {
            for row in first..rows.min(first + BAND) {
                out[col * rows + row] = values[row * cols + col];
            }
        }
    }
    out
}

pub(super) struct Projection {
    weight: Matrix,
    bias: Option<Tensor<2>>,
}

impl Projection {
    pub(super) fn load(projection: &checkpoint::Projection, device: &Device) -> Result<Self> {
        let bias = projection.bias.as_deref().map(|bias| upload_row(bias, device));
        Ok(Self { weight: Matrix::load(&projection.weight, device)?, bias })
    }

    pub(super) fn apply(&self, x: &Tensor<2>) -> Tensor<2> {
        add_bias(self.weight.apply(x), self.bias.as_ref())
    }
}

pub(super) struct Norm {
    centres: bool,
    weight: Tensor<2>,
    bias: Option<Tensor<2>>,
    epsilon: f32,
}

impl Norm {
    pub(super) fn load(norm: &checkpoint::Norm, device: &Device) -> Self {
        let centres = match norm.kind {
            NormKind::Rms => false,
            NormKind::Layer => true,
        };
        let bias = norm.bias.as_deref().map(|bias| upload_row(bias, device));
        Self { centres, weight: upload_row(&norm.weight, device), bias, epsilon: norm.epsilon }
    }

    pub(super) fn apply(&self, x: Tensor<2>) -> Tensor<2> {
        let x = if self.centres { x.clone() - x.mean_dim(1) } else { x };
        let spread = ((x.clone() * x.clone()).mean_dim(1) + self.epsilon).sqrt();
        add_bias(x / spread * self.weight.clone(), self.bias.as_ref())
    }
}

pub(super) fn upload<const D: usize>(values: Vec<f32>, shape: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), (device, DType::F32))
}

pub(super) fn upload_row(values: &[f32], device: &Device) -> Tensor<2> {
    upload(values.to_vec(), [1, values.len()], device)
}

pub(super) fn add_bias(x: Tensor<2>, bias: Option<&Tensor<2>>) -> Tensor<2> {
    match bias {
        Some(bias) => x + bias.clone(),
        None => x,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_in_pieces_acts_as_the_whole() {
        for adapter in crate::Backend::ALL.iter().filter_map(|backend| backend.open().ok()) {
            let device = adapter.device();
            let matrix = Matrix::split(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0], 2, 5, device);
            assert_eq!(matrix.0.len(), 3);
            let values = |tensor: Tensor<2>| tensor.try_into_vec_as::<f32>().unwrap();
            assert_eq!(values(matrix.apply(&upload_row(&[10.0, 1.0], device))), [1.0, 23.0, 45.0, 67.0, 89.0]);
            let rows = Tensor::from_ints([4, 0, 2, 1, 3], device);
            assert_eq!(values(matrix.lookup(rows)), [8.0, 9.0, 0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]);
        }
    }
}
