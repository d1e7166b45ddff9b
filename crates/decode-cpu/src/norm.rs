use decode_checkpoint::NormKind;

use crate::Error;

/// RMS or layer normalisation.
#[derive(Debug)]
pub(crate) struct Norm {
    centred: bool,
    weight: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    pub(crate) fn new(norm: &decode_checkpoint::Norm) -> Result<Self, Error> {
        let centred = match norm.kind {
            NormKind::Rms => false,
            NormKind::Layer => true,
            other => return Err(Error::unsupported(other)),
        };
        let bias = norm.bias.clone().unwrap_or_default();
        Ok(Self { centred, weight: norm.weight.clone(), bias, epsilon: norm.epsilon })
    }

    pub(crate) fn apply(&self, values: &mut [f32]) {
        if self.centred {
            let mean = mean(values, |value| value);
            values.iter_mut().for_each(|value| *value -= mean);
        }
        let scale = (mean(values, |value| value * value) + self.epsilon).sqrt().recip();
        values.iter_mut().zip(&self.weight).for_each(|(value, weight)| *value = *value * scale * weight);
        values.iter_mut().zip(&self.bias).for_each(|(value, bias)| *value += bias);
    }
}

/// Sums in 16 independent lanes, which the compiler can vectorise.
fn mean(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (lines, tail) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for line in lines {
        lanes.iter_mut().zip(line).for_each(|(lane, &value)| *lane += term(value));
    }
    lanes.into_iter().chain(tail.iter().map(|&value| term(value))).sum::<f32>() / values.len() as f32
}
