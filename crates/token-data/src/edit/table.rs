use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use decode_core::LogitChange;

use crate::TokenId;

/// What happens to one logit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub(super) of_logit: LogitChange,
    /// A rule's own tally for the token, from which it works out the loss.
    pub(super) tally: usize,
}

/// One change per token.
#[derive(Clone, Debug, Default)]
pub(super) struct Table(HashMap<TokenId, Change, BuildHasherDefault<IdHasher>>);

impl Table {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn reserve(&mut self, tokens: usize) {
        self.0.reserve(tokens);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn entry(&mut self, token: TokenId) -> &mut Change {
        self.0.entry(token).or_insert(Change { of_logit: LogitChange { repeat: 1.0, loss: 0.0 }, tally: 0 })
    }

    pub(super) fn ban(&mut self, token: TokenId) {
        self.entry(token).of_logit.loss = f32::INFINITY;
    }

    pub(super) fn ban_all(&mut self, tokens: &[TokenId]) {
        for &token in tokens {
            self.ban(token);
        }
    }

    pub(super) fn get(&self, token: TokenId) -> Option<&Change> {
        self.0.get(&token)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (TokenId, &Change)> {
        self.0.iter().map(|(&token, change)| (token, change))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (TokenId, &mut Change)> {
        self.0.iter_mut().map(|(&token, change)| (token, change))
    }
}

/// One multiplication per id: the default hasher would cost more than the rest of a penalty.
#[derive(Clone, Copy, Debug, Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, id: u32) {
        self.0 = (self.0 ^ u64::from(id)).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
