use decode_checkpoint::{Activation, Experts, Mlp, Router, Routing};

use super::numbers::{States, add, map, normalised, project, sigmoid, silu, times};

pub(super) fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Silu => silu(x),
        Activation::GeluTanh => {
            x / 2.0 * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::ClampedSwiglu { alpha, limit } => {
            x.min(limit.into()) * sigmoid(f64::from(alpha) * x.min(limit.into()))
        }
    }
}

pub(super) fn mlp(block: &Mlp, input: &States) -> States {
    let mut ups = project(&block.up, input);
    if let Activation::ClampedSwiglu { limit, .. } = block.activation {
        ups = map(&ups, |up| up.clamp(-f64::from(limit), limit.into()) + 1.0);
    }
    let inner = match &block.gate {
        Some(gate) => times(&map(&project(gate, input), |x| activate(block.activation, x)), &ups),
        None => map(&ups, |x| activate(block.activation, x)),
    };
    project(&block.down, &inner)
}

/// Every expert takes every position, and most get a weight of zero.
pub(super) fn experts(block: &Experts, input: &States) -> States {
    let logits = project(&block.router.logits, &normalised(&block.router.norm, input));
    let weights: States = logits.iter().map(|logits| weights(&block.router, logits)).collect();
    let mut sum = map(input, |_| 0.0);
    for (index, expert) in block.experts.iter().enumerate() {
        let output = mlp(expert, &normalised(&block.before, input));
        add(&mut sum, &weighed(output, weights.iter().map(|weights| weights[index])));
    }
    sum = normalised(&block.after, &sum);
    if let Some(shared) = &block.shared {
        let mut output = normalised(&shared.after, &mlp(&shared.mlp, &normalised(&shared.before, input)));
        if let Some(gate) = &shared.gate {
            output = weighed(output, project(gate, input).iter().map(|gate| sigmoid(gate[0])));
        }
        add(&mut sum, &output);
    }
    sum
}

fn weighed(mut states: States, weights: impl Iterator<Item = f64>) -> States {
    for (state, weight) in states.iter_mut().zip(weights) {
        state.iter_mut().for_each(|value| *value *= weight);
    }
    states
}

fn weights(router: &Router, logits: &[f64]) -> Vec<f64> {
    let (mut weights, ranks): (Vec<f64>, Vec<f64>) = match &router.routing {
        Routing::Softmax { .. } => logits.iter().map(|&logit| (logit.exp(), logit)).unzip(),
        Routing::Sigmoid { bias, .. } => {
            logits.iter().zip(bias).map(|(&x, &bias)| (sigmoid(x), sigmoid(x) + f64::from(bias))).unzip()
        }
    };
    let all: f64 = weights.iter().sum();
    let mut order: Vec<usize> = (0..logits.len()).collect();
    order.sort_by(|&a, &b| ranks[b].total_cmp(&ranks[a]));
    order[router.active..].iter().for_each(|&expert| weights[expert] = 0.0);
    let picked: f64 = weights.iter().sum();
    let total = match router.routing {
        Routing::Softmax { normalised: true } => picked,
        Routing::Softmax { normalised: false } => all,
        Routing::Sigmoid { normalised: true, .. } => picked + 1e-6,
        Routing::Sigmoid { normalised: false, .. } => 1.0,
    };
    weights.iter().zip(&router.scales).map(|(weight, &scale)| weight / total * f64::from(scale)).collect()
}
