use decode_checkpoint::NormKind;
use fearless_simd::Level;

use crate::activations::{Activations, Line};
use crate::kernels::{self, Normalisation};
use crate::packed::Input;

/// RMS or layer normalisation.
#[derive(Debug)]
pub(crate) struct Norm(Normalisation);

impl Norm {
    pub(crate) fn new(norm: &decode_checkpoint::Norm) -> Self {
        let decode_checkpoint::Norm { kind, weight, bias, epsilon } = norm;
        let centred = match kind {
            NormKind::Rms => false,
            NormKind::Layer => true,
        };
        let (columns, weight) = (weight.len(), Line::split(weight));
        let mut bias = Line::split(bias.as_deref().unwrap_or_default());
        bias.resize(weight.len(), Line::default());
        Self(Normalisation { centred, columns, weight, bias, epsilon: *epsilon })
    }

    pub(crate) fn optional(norm: &Option<decode_checkpoint::Norm>) -> Option<Self> {
        norm.as_ref().map(Self::new)
    }

    pub(crate) fn apply(&self, level: Level, input: &Activations, output: &mut Activations) {
        output.reshape(input.rows(), self.0.columns);
        kernels::normalise(level, &self.0, input, output.lines_mut());
    }

    /// The same in place, with the help of a `spare` buffer.
    pub(crate) fn apply_in_place(&self, level: Level, values: &mut Activations, spare: &mut Activations) {
        self.apply(level, values, spare);
        std::mem::swap(values, spare);
    }

    /// The same for one head, in place.
    pub(crate) fn apply_to_head(&self, level: Level, head: &mut [f32]) {
        kernels::normalise_head(level, &self.0, head);
    }
}

/// Makes `values` the `input` of some products, through a norm if there is one.
pub(crate) fn write_input(level: Level, norm: Option<&Norm>, values: &Activations, input: &mut Input) {
    input.write(|input| match norm {
        Some(norm) => norm.apply(level, values, input),
        None => input.copy_from(values),
    });
}
