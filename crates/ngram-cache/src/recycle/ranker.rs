//! Each candidate's chance: a network with two small hidden layers, whose weights `cargo xtask fit` finds.
//!
//! It scores one candidate at a time, so it can reward a token on which several sources agree, as no weighted sum of
//! the sources could. The chances are a softmax over the candidates and "none of them", whose score is 0.

use decode_core::SimdLevel;
use fearless_simd::{Level, dispatch};

use super::candidates::{CANDIDATE_FEATURES, Candidates, NODE_FEATURES};
use crate::network::{add_products, dot, exp2, layer, relu};

/// The widths of the hidden layers. At these, drafting and learning take under 1% of a step of a small model.
pub(crate) const FIRST: usize = 32;
pub(crate) const SECOND: usize = 16;

/// The first layer is in two parts, since all of a node's candidates share one. A spare last row is a bias.
pub(crate) struct Ranker {
    pub(crate) node: [[f32; FIRST]; NODE_FEATURES + 1],
    pub(crate) candidate: [[f32; FIRST]; CANDIDATE_FEATURES],
    pub(crate) hidden: [[f32; SECOND]; FIRST + 1],
    pub(crate) output: [[f32; SECOND]; 1],
}

/// The two hidden layers' values for one candidate, and its odds against "none of them".
pub(crate) type Activations = ([f32; FIRST], [f32; SECOND], f32);

impl Ranker {
    /// Replaces `out` with each candidate's chance.
    pub(crate) fn chances(&self, candidates: &Candidates, out: &mut Vec<f32>) {
        out.clear();
        // The plain loops below are compiled once for each SIMD width. Every width adds in the same order.
        dispatch!(Level::from(SimdLevel::current()), _simd => {
            let node = layer(&self.node, &candidates.node);
            for features in &candidates.features {
                let (_, _, odds) = self.activations(node, features);
                out.push(odds);
            }
        });
        let total = 1.0 + out.iter().sum::<f32>();
        for odds in out {
            *odds /= total;
        }
    }

    #[inline(always)]
    pub(crate) fn activations(&self, node: [f32; FIRST], features: &[f32; CANDIDATE_FEATURES]) -> Activations {
        let first = relu(add_products(node, &self.candidate, features));
        let second = relu(layer(&self.hidden, &first));
        (first, second, exp2(dot(&self.output[0], &second)))
    }
}
