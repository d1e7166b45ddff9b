use decode_core::TokenId;

/// Tokens that one [`Tile`] covers.
pub(crate) const TILE: usize = 512;

/// One bit per token, set if it is allowed. Each word is the mask of a vector of 16 logits, so that bans cost the
/// same however many there are.
pub(crate) type Tile = [u16; TILE / 16];

const ALL_ALLOWED: Tile = [u16::MAX; TILE / 16];

/// The tokens that one row may not pick.
#[derive(Clone, Debug)]
pub(crate) struct Bans(Vec<Tile>);

impl Bans {
    pub(crate) fn new(vocab_size: usize) -> Self {
        Self(vec![ALL_ALLOWED; vocab_size.div_ceil(TILE)])
    }

    pub(crate) fn clear(&mut self) {
        self.0.fill(ALL_ALLOWED);
    }

    pub(crate) fn insert(&mut self, token: TokenId) {
        self.0.as_flattened_mut()[token as usize / 16] &= !(1 << (token % 16));
    }

    pub(crate) fn tiles(&self) -> &[Tile] {
        &self.0
    }
}
