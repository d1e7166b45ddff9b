//! Picks each row's experts.

use decode_checkpoint::{self as source, Routing};

use crate::Error;
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::Packed;

/// Added to the sum that sigmoid weights are divided by.
const SUM_EPSILON: f32 = 1e-6;

#[derive(Debug)]
pub(super) struct Router {
    pub(super) norm: Option<Norm>,
    pub(super) logits: Packed,
    active: usize,
    routing: Routing,
    scales: Vec<f32>,
}

impl Router {
    pub(super) fn load(source: &source::Router, layout: &mut Layout) -> Result<Self, Error> {
        let source::Router { norm, logits, active, routing, scales } = source;
        let (norm, logits) = (Norm::optional(norm), layout.sensitive(logits)?);
        Ok(Self { norm, logits, active: *active, routing: routing.clone(), scales: scales.clone() })
    }

    /// The experts that one row's `logits` pick, rising, with their weights.
    pub(super) fn pick(&self, logits: &[f32]) -> Vec<(usize, f32)> {
        let ranks: Vec<f32> = match &self.routing {
            Routing::Softmax { .. } => logits.to_vec(),
            Routing::Sigmoid { bias, .. } => {
                logits.iter().zip(bias).map(|(&logit, bias)| sigmoid(logit) + bias).collect()
            }
        };
        let mut experts: Vec<usize> = (0..logits.len()).collect();
        experts.select_nth_unstable_by(self.active - 1, |&a, &b| ranks[b].total_cmp(&ranks[a]).then(a.cmp(&b)));
        experts.truncate(self.active);
        experts.sort_unstable();

        let greatest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let weigh = |logit: f32| match self.routing {
            Routing::Softmax { .. } => (logit - greatest).exp(),
            Routing::Sigmoid { .. } => sigmoid(logit),
        };
        let picked = || experts.iter().map(|&expert| weigh(logits[expert]));
        let total: f32 = match self.routing {
            Routing::Softmax { normalised: true } => picked().sum(),
            Routing::Softmax { normalised: false } => logits.iter().copied().map(weigh).sum(),
            Routing::Sigmoid { normalised: true, .. } => picked().sum::<f32>() + SUM_EPSILON,
            Routing::Sigmoid { normalised: false, .. } => 1.0,
        };
        experts.iter().zip(picked()).map(|(&expert, weight)| (expert, weight / total * self.scales[expert])).collect()
    }
}

pub(super) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}
