use super::Weights;
use crate::config::MlpShape;
use crate::{Activation, Experts, Matrix, Mlp, Projection, Result, Router, Routing, SharedExpert};

impl Weights<'_> {
    pub(crate) fn mlp(&self, shape: MlpShape) -> Result<Mlp> {
        self.mlp_fused_as("gate_up_proj", shape)
    }

    /// An MLP whose gate and up projections may be stored one above the other as `fused`.
    pub(crate) fn mlp_fused_as(&self, fused: &str, shape: MlpShape) -> Result<Mlp> {
        let MlpShape { width, activation, bias, names: [gate, up, down] } = shape;
        let inputs = self.projections(fused, [(gate, width), (up, width)], bias)?;
        Ok(Mlp::gated(inputs, self.projection(down, self.hidden, width, bias)?, activation))
    }

    /// `count` experts without biases. They are stored one by one, or in a stack for each projection, or fused.
    pub(crate) fn experts(&self, count: usize, shape: MlpShape) -> Result<Vec<Mlp>> {
        if self.has("gate_up_proj") {
            return self.fused_experts(["gate_up_proj", "down_proj"], count, shape);
        } else if !self.are_gguf() {
            return (0..count).map(|index| self.at(&index.to_string()).mlp(shape)).collect();
        }
        let stack = |name| self.stack(name, count, shape.width, self.hidden);
        let inputs = stack("gate_proj")?.into_iter().zip(stack("up_proj")?);
        self.with_downs(inputs.map(|(gate, up)| [gate, up].map(without_bias)), "down_proj", count, shape)
    }

    /// Experts in two stacks: one in which each has its gate above its up projection, and one of down projections.
    pub(crate) fn fused_experts(&self, [fused, down]: [&str; 2], count: usize, shape: MlpShape) -> Result<Vec<Mlp>> {
        let inputs = self.stack(fused, count, 2 * shape.width, self.hidden)?.into_iter();
        self.with_downs(inputs.map(|both| without_bias(both).split([shape.width; 2])), down, count, shape)
    }

    fn with_downs(
        &self,
        inputs: impl Iterator<Item = [Projection; 2]>,
        name: &str,
        count: usize,
        shape: MlpShape,
    ) -> Result<Vec<Mlp>> {
        let downs = self.stack(name, count, self.hidden, shape.width)?;
        Ok(inputs.zip(downs).map(|(inputs, down)| Mlp::gated(inputs, without_bias(down), shape.activation)).collect())
    }

    /// A router whose weights are a softmax over the experts that it picks.
    pub(crate) fn router(&self, name: &str, (count, active): (usize, usize), bias: bool) -> Result<Router> {
        let logits = self.projection(name, count, self.hidden, bias)?;
        Ok(Router {
            norm: None,
            logits,
            active,
            routing: Routing::Softmax { normalised: true },
            scales: vec![1.0; count],
        })
    }
}

fn without_bias(weight: Matrix) -> Projection {
    Projection { weight, bias: None }
}

impl Mlp {
    pub(crate) fn gated([gate, up]: [Projection; 2], down: Projection, activation: Activation) -> Self {
        Self { gate: Some(gate), up, down, activation }
    }
}

impl Experts {
    pub(crate) fn new(router: Router, experts: Vec<Mlp>) -> Self {
        Self { router, before: None, experts, after: None, shared: None }
    }
}

impl SharedExpert {
    pub(crate) fn new(mlp: Mlp) -> Self {
        Self { before: None, mlp, after: None, gate: None }
    }
}
