use decode_checkpoint::NormKind;
use fearless_simd::Level;

use crate::activations::{Activations, Line};
use crate::{Error, kernels};

/// RMS or layer normalisation.
#[derive(Debug)]
pub(crate) struct Norm {
    pub(crate) centred: bool,
    pub(crate) columns: usize,
    pub(crate) weight: Vec<Line>,
    pub(crate) bias: Vec<Line>,
    pub(crate) epsilon: f32,
}

impl Norm {
    pub(crate) fn new(norm: &decode_checkpoint::Norm) -> Result<Self, Error> {
        let centred = match norm.kind {
            NormKind::Rms => false,
            NormKind::Layer => true,
            other => return Err(Error::unsupported(other)),
        };
        let (columns, weight) = (norm.weight.len(), Line::split(&norm.weight));
        let mut bias = Line::split(norm.bias.as_deref().unwrap_or_default());
        bias.resize(weight.len(), Line::default());
        Ok(Self { centred, columns, weight, bias, epsilon: norm.epsilon })
    }

    pub(crate) fn apply(&self, level: Level, input: &Activations, output: &mut Activations) {
        output.reshape(input.rows(), self.columns);
        kernels::normalise(level, self, input, output.lines_mut());
    }

    /// The same for one head of a query or key, in place.
    pub(crate) fn apply_to_head(&self, head: &mut [f32]) {
        let mean = if self.centred { head.iter().sum::<f32>() / head.len() as f32 } else { 0.0 };
        let variance = head.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / head.len() as f32;
        let scale = (variance + self.epsilon).sqrt().recip();
        for ((values, weight), bias) in head.chunks_mut(16).zip(&self.weight).zip(&self.bias) {
            for ((value, weight), bias) in values.iter_mut().zip(weight.0).zip(bias.0) {
                *value = (*value - mean) * scale * weight + bias;
            }
        }
    }
}
