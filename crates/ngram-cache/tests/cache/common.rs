use decode_core::{Draft, DraftLimits, Rng, TokenId};
use ngram_cache::{CacheOptions, DraftCache};

pub(crate) fn bounded(max_bytes: usize) -> DraftCache {
    DraftCache::new(CacheOptions::default().max_bytes(max_bytes)).unwrap()
}

pub(crate) fn draft(cache: &DraftCache, context: &[TokenId], limits: DraftLimits) -> Draft {
    let mut draft = Draft::default();
    cache.draft(context, limits, &mut draft);
    draft
}

/// The likeliest path after `context`, of up to `len` tokens.
pub(crate) fn chain(cache: &DraftCache, context: &[TokenId], len: usize) -> Vec<TokenId> {
    draft(cache, context, DraftLimits::new(len).branching(1)).tree().tokens()[1..].to_vec()
}

/// Tokens below 200, some far commoner than others, with passages that come again.
pub(crate) fn text(rng: &mut Rng, len: usize) -> Vec<TokenId> {
    let mut tokens = Vec::new();
    while tokens.len() < len {
        tokens.extend((0..8).map(|_| (rng.uniform().powi(3) * 200.0) as TokenId));
        let start = rng.next_u64() as usize % tokens.len();
        tokens.extend_from_within(start..tokens.len().min(start + rng.next_u64() as usize % 12));
    }
    tokens.truncate(len);
    tokens
}
