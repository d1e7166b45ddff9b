//! Projections and norms.

use super::Weights;
use crate::weights::Order;
use crate::{Norm, NormKind, Projection, Result};

impl Weights<'_> {
    /// A GGUF file has no key for biases, so there the tensor decides, and not `bias`.
    pub(crate) fn projection(&self, name: &str, outputs: usize, inputs: usize, bias: bool) -> Result<Projection> {
        let module = self.at(name);
        Ok(Projection { weight: module.matrix("weight", outputs, inputs)?, bias: module.bias(outputs, bias)? })
    }

    pub(super) fn bias(&self, len: usize, is_expected: bool) -> Result<Option<Vec<f32>>> {
        let is_there = if self.are_gguf() { self.has("bias") } else { is_expected };
        is_there.then(|| self.vector("bias", len)).transpose()
    }

    /// Projections of the state, given by name and outputs. They are stored apart, or one above another as `fused`.
    pub(crate) fn projections<const N: usize>(
        &self,
        fused: &str,
        parts: [(&str, usize); N],
        bias: bool,
    ) -> Result<[Projection; N]> {
        let outputs = parts.map(|(_, outputs)| outputs);
        if self.has_module(fused) {
            return Ok(self.projection(fused, outputs.iter().sum(), self.hidden, bias)?.split(outputs));
        }
        let apart = parts.iter().map(|&(name, outputs)| self.projection(name, outputs, self.hidden, bias));
        let apart = apart.collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| apart[index].clone()))
    }

    /// An RMS norm of the state.
    pub(crate) fn norm(&self, name: &str) -> Result<Norm> {
        self.norm_of_width(name, self.hidden)
    }

    pub(crate) fn norm_of_width(&self, name: &str, width: usize) -> Result<Norm> {
        let stored = self.at(name).vector("weight", width)?;
        Ok(self.norm_with(stored.into_iter().map(|weight| weight + self.norm_offset).collect()))
    }

    /// An RMS norm with these factors.
    pub(crate) fn norm_with(&self, weight: Vec<f32>) -> Norm {
        Norm { kind: NormKind::Rms, weight, bias: None, epsilon: self.epsilon }
    }
}

impl Projection {
    /// `count` of its outputs, from `first` on.
    pub(super) fn view(&self, first: usize, count: usize, order: Order) -> Self {
        let bias = self.bias.as_ref().map(|bias| (0..count).map(|row| bias[first + order.place(row)]).collect());
        Self { weight: self.weight.view(first, count, order), bias }
    }

    /// Its parts, which have these many outputs.
    pub(crate) fn split<const N: usize>(&self, outputs: [usize; N]) -> [Self; N] {
        std::array::from_fn(|index| self.view(outputs[..index].iter().sum(), outputs[index], Order::Plain))
    }

    /// The two projections whose outputs take turns in this one, `run` at a time.
    pub(crate) fn deinterleave(&self, run: usize) -> [Self; 2] {
        [0, run].map(|first| self.view(first, self.weight.rows() / 2, Order::Alternating { run }))
    }

    /// With `more` added to its outputs.
    pub(super) fn plus(self, more: Vec<f32>) -> Self {
        let bias = match self.bias {
            Some(bias) => bias.iter().zip(more).map(|(bias, more)| bias + more).collect(),
            None => more,
        };
        Self { bias: Some(bias), ..self }
    }
}
