//! Holds a model to the slow oracle of decode-cpu's tests, which takes any architecture and rounds nothing.

use burn::tensor::Device;
use decode_burn::{BurnModel, Transformer};
use decode_checkpoint::Architecture;
use decode_core::{Model, Node, Rng};

use crate::oracle;

/// Evaluates one random sequence in calls of these sizes, and compares every row.
#[track_caller]
pub(super) fn assert_follows_the_oracle(architecture: &Architecture, device: &Device, call_sizes: &[usize]) {
    let (mut rng, vocab_size) = (Rng::new(1), architecture.vocab_size as u64);
    let tokens: Vec<_> = (0..call_sizes.iter().sum()).map(|_| (rng.next_u64() % vocab_size) as u32).collect();
    let mut nodes = Node::chain(&tokens, None).into_iter().map(|node| node.with_row(true));
    let mut model = BurnModel::new(Transformer::load(architecture, device).unwrap(), device);
    assert!(model.network().is_fused());
    let mut logits = Vec::new();
    for &size in call_sizes {
        let rows = model.extend(&nodes.by_ref().take(size).collect::<Vec<_>>()).unwrap();
        logits.extend((0..size).map(|row| rows.row(row).unwrap().to_vec()));
    }
    assert!(logits.iter().flatten().all(|logit| logit.is_finite()));
    let error = oracle::worst_error(&logits, &oracle::logits(architecture, &tokens));
    assert!(error < 1e-4, "{error}");
}
