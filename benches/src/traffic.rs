//! Made-up text for drafters.

use decode_core::{Rng, TokenId};

const VOCAB_SIZE: f64 = 50_000.0;

/// Text with the shape of a language: Zipf's law for tokens and for each token's followers, and phrases that recur.
/// Seeds give different texts in the same language.
pub fn language(seed: u64, len: usize) -> Vec<TokenId> {
    let mut rng = Rng::new(seed);
    let mut text: Vec<TokenId> = vec![1];
    while text.len() < len {
        let (kind, last) = (rng.uniform(), text[text.len() - 1]);
        if kind < 0.05 {
            let start = text.len() - (text.len() as f64).powf(rng.uniform()) as usize;
            text.extend_from_within(start..text.len().min(start + 32_f64.powf(rng.uniform()) as usize));
        } else {
            let follower = u64::from(last) << 32 | 200_f64.powf(rng.uniform().powi(2)) as u64;
            let draw = if kind < 0.75 { Rng::new(follower).uniform() } else { rng.uniform() };
            text.push(VOCAB_SIZE.powf(draw) as TokenId);
        }
    }
    text.truncate(len);
    text
}
