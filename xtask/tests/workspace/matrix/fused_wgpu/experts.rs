//! The mixtures of experts that the tiny families lack.

use decode_burn::{Backend, Error, Transformer};
use decode_checkpoint::{
    Activation, Architecture, Block, Experts, Mlp, Norm, NormKind, Projection, Residual, Router, Routing, SharedExpert,
};
use decode_core::Rng;

use super::exact::assert_follows_the_oracle;
use crate::matrix::models::family;

/// Makes random experts out of the rows of a tiny model's embedding.
struct Maker {
    model: Architecture,
    rng: Rng,
}

impl Maker {
    fn new() -> Self {
        let mut model = family("qwen3_moe").architecture().clone();
        model.blocks.truncate(1);
        Self { model, rng: Rng::new(1) }
    }

    fn numbers(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| 0.5 + self.rng.uniform() as f32).collect()
    }

    fn norm(&mut self, epsilon: f32) -> Option<Norm> {
        Some(Norm { kind: NormKind::Rms, weight: self.numbers(self.model.hidden), bias: None, epsilon })
    }

    fn projection(&mut self, outputs: usize) -> Projection {
        let first = self.rng.next_u64() as usize % (self.model.vocab_size - outputs);
        Projection { weight: self.model.embedding.some_rows(first..first + outputs), bias: Some(self.numbers(outputs)) }
    }

    fn mlp(&mut self) -> Mlp {
        let [gate, up, down] = [self.model.hidden; 3].map(|outputs| self.projection(outputs));
        Mlp { gate: Some(gate), up, down, activation: Activation::Silu }
    }

    fn experts(&mut self, count: usize, active: usize, routing: Routing) -> Experts {
        let router =
            Router { norm: None, logits: self.projection(count), active, routing, scales: self.numbers(count) };
        Experts { router, before: None, experts: (0..count).map(|_| self.mlp()).collect(), after: None, shared: None }
    }

    fn shared(&mut self) -> SharedExpert {
        SharedExpert { before: None, mlp: self.mlp(), after: None, gate: None }
    }

    /// The model's first attention, and then `experts`.
    fn model(&self, before: Option<Norm>, experts: Experts, after: Option<Norm>) -> Architecture {
        let mut model = self.model.clone();
        model.blocks.push(Residual { before, block: Block::Experts(experts), after, scale: 0.7, state_scale: 1.3 });
        model
    }
}

#[test]
fn every_routing_follows_the_oracle() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut maker = Maker::new();
    for normalised in [false, true] {
        for routing in [Routing::Softmax { normalised }, Routing::Sigmoid { bias: maker.numbers(5), normalised }] {
            let (norm, experts) = (maker.norm(1e-6), maker.experts(5, 3, routing));
            // In the large call an expert has several jobs.
            assert_follows_the_oracle(&maker.model(norm, experts, None), &device, &[1, 37, 3, 6]);
        }
    }
}

#[test]
fn more_experts_than_a_cube_has_units_follow_the_oracle() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut maker = Maker::new();
    let shared = Some(SharedExpert { gate: Some(maker.projection(1)), ..maker.shared() });
    let (norm, experts) = (maker.norm(1e-6), maker.experts(300, 8, Routing::Softmax { normalised: true }));
    assert_follows_the_oracle(&maker.model(norm, Experts { shared, ..experts }, None), &device, &[1, 19]);
}

#[test]
fn each_norm_around_experts_follows_the_oracle() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut maker = Maker::new();
    let mut experts = maker.experts(4, 4, Routing::Softmax { normalised: true });
    (experts.router.norm, experts.before) = (maker.norm(0.1), maker.norm(0.2));
    for has_norm in [[true; 3], [false, true, false], [true, false, true]] {
        let [routed, shared, block] = [0, 1, 2].map(|at| maker.norm(0.3 + at as f32).filter(|_| has_norm[at]));
        let shared = Some(SharedExpert { before: maker.norm(0.2), after: shared, ..maker.shared() });
        let experts = Experts { after: routed, shared, ..experts.clone() };
        assert_follows_the_oracle(&maker.model(None, experts, block), &device, &[3, 1]);
    }
}

#[test]
fn a_tie_goes_to_the_lowest_experts() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut maker = Maker::new();
    let (norm, mut experts) = (maker.norm(1e-6), maker.experts(20, 3, Routing::Softmax { normalised: true }));
    // Beside so large a bias, the products round away in `f64` too.
    experts.router.routing = Routing::Sigmoid { bias: vec![1e30; 20], normalised: true };
    assert_follows_the_oracle(&maker.model(norm, experts, None), &device, &[3]);
}

#[test]
fn what_the_kernels_lack_is_refused_by_name() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut maker = Maker::new();
    let (norm, experts) = (maker.norm(1e-6), maker.experts(2, 1, Routing::Softmax { normalised: true }));
    let other = SharedExpert { mlp: Mlp { activation: Activation::GeluTanh, ..maker.mlp() }, ..maker.shared() };
    let centred = norm.clone().map(|norm| Norm { kind: NormKind::Layer, ..norm });
    for (experts, words) in [
        (Experts { before: norm.clone(), ..experts.clone() }, "two norms in a row"),
        (Experts { shared: Some(other), ..experts.clone() }, "differ in their activation"),
        (Experts { after: centred, ..experts }, "a norm with a mean"),
    ] {
        let refusal = Transformer::load(&maker.model(norm.clone(), experts, None), &device).unwrap_err();
        assert!(matches!(&refusal, Error::Unsupported { what } if what.contains(words)), "{refusal}");
    }
}
