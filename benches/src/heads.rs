//! The input of greedy-multi's benchmarks.

use decode_core::TokenId;
use decode_core::testing::HashLogits;
use greedy_multi::Prior;

/// Rows, slots and tokens.
pub const SHAPE: [usize; 3] = [8, 4, 49_152];

/// Logits of `shape`, each head's different.
pub fn logits(shape: [usize; 3]) -> Vec<f32> {
    let model = HashLogits::new(1, shape[2]).scale(3.0);
    (0..shape[0] * shape[1]).flat_map(|head| model.row(&[head as TokenId])).collect()
}

/// `count` distinct tokens for each row of [`SHAPE`], spread over the vocabulary.
pub fn prior(count: usize) -> Prior {
    let tokens = |row| (0..count).map(|index| ((row + index * 769) % SHAPE[2]) as TokenId).collect::<Vec<_>>();
    Prior::default().tokens((0..SHAPE[0]).map(tokens))
}
