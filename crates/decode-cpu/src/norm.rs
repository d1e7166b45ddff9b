use decode_checkpoint::NormKind;
use fearless_simd::Level;

use crate::Error;
use crate::activations::{Activations, Line};
use crate::kernels::{self, Normalisation};

/// RMS or layer normalisation.
#[derive(Debug)]
pub(crate) struct Norm(Normalisation);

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
        Ok(Self(Normalisation { centred, columns, weight, bias, epsilon: norm.epsilon }))
    }

    pub(crate) fn apply(&self, level: Level, input: &Activations, output: &mut Activations) {
        output.reshape(input.rows(), self.0.columns);
        kernels::normalise(level, &self.0, input, output.lines_mut());
    }

    /// The same for one head of a query or key, in place.
    pub(crate) fn apply_to_head(&self, head: &mut [f32]) {
        let Normalisation { centred, weight, bias, epsilon, .. } = &self.0;
        let mean = if *centred { head.iter().sum::<f32>() / head.len() as f32 } else { 0.0 };
        let variance = head.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / head.len() as f32;
        let scale = (variance + epsilon).sqrt().recip();
        for ((values, weight), bias) in head.chunks_mut(16).zip(weight).zip(bias) {
            for ((value, weight), bias) in values.iter_mut().zip(weight.0).zip(bias.0) {
                *value = (*value - mean) * scale * weight + bias;
            }
        }
    }
}
