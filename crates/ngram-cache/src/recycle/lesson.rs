//! Turns a verified draft into rows to learn: for each node, its context and its prediction.

use std::f32::consts::LOG2_E;

use decode_core::{TokenId, TokenTree};

use super::context::Tail;
use super::table::{KEPT, Prediction};
use crate::network::exp2;

/// The inverse of the temperature at which shares are taken. A context comes again in other surroundings, where
/// the runners-up often win, so flat shares predict better than sharp ones.
const SHARPNESS: f32 = 0.7;

#[derive(Clone, Copy, Debug)]
pub(super) struct LessonRow {
    /// The text up to and with the node.
    pub(super) tail: Tail,
    pub(super) prediction: Prediction,
    pub(super) is_accepted: bool,
}

/// The rows of one verified draft, by node.
#[derive(Clone, Debug, Default)]
pub(super) struct Lesson {
    rows: Vec<LessonRow>,
}

impl Lesson {
    pub(super) fn clear(&mut self) {
        self.rows.clear();
    }

    /// Adds the tree's next node. `root` is the text up to and with node 0.
    pub(super) fn push(&mut self, tree: &TokenTree, root: Tail, accepted: &[usize], prediction: Prediction) {
        let node = self.rows.len();
        let token = tree.tokens()[node];
        let row = match tree.parent(node).map(|parent| &self.rows[parent]) {
            None => LessonRow { tail: root, prediction, is_accepted: true },
            Some(parent) => {
                LessonRow { tail: parent.tail.then(token), prediction, is_accepted: accepted.contains(&node) }
            }
        };
        self.rows.push(row);
    }

    /// The rows of the text that came true, from the top down.
    pub(super) fn accepted(&self) -> impl Iterator<Item = &LessonRow> {
        self.rows.iter().filter(|row| row.is_accepted)
    }

    /// The rows that predict anything. Later rows count for more in a running mean, so the best come last.
    pub(super) fn in_learning_order(&self) -> impl Iterator<Item = &LessonRow> {
        let rejected = self.rows.iter().rev().filter(|row| !row.is_accepted);
        rejected.chain(self.accepted()).filter(|row| row.prediction.len > 0)
    }
}

/// The softmax of the best of `listed`, which are tokens with their logits in any order. NaN, minus infinity and ids
/// from `vocab_size` on are skipped. A row with plus infinity is broken, and predicts nothing.
pub(super) fn predict(listed: &[(TokenId, f32)], vocab_size: usize) -> Prediction {
    let mut best = Prediction::default();
    if listed.iter().any(|&(_, logit)| logit == f32::INFINITY) {
        return best;
    }
    for &(token, logit) in listed {
        let is_new = best.tokens().iter().all(|&(kept, _)| kept != token);
        let place = best.tokens().partition_point(|&(kept, above)| above > logit || (above == logit && kept < token));
        if logit.is_finite() && (token as usize) < vocab_size && is_new && place < KEPT {
            best.tokens.copy_within(place..KEPT - 1, place + 1);
            best.tokens[place] = (token, logit);
            best.len = KEPT.min(best.len + 1);
        }
    }
    let (max, mut total) = (best.tokens[0].1, 0.0);
    for (_, value) in &mut best.tokens[..best.len] {
        *value = exp2((*value - max) * (SHARPNESS * LOG2_E));
        total += *value;
    }
    for (_, value) in &mut best.tokens[..best.len] {
        *value /= total;
    }
    best
}
