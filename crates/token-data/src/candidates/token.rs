use crate::TokenId;

/// One candidate token, laid out as llama.cpp's `llama_token_data`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct TokenData {
    pub(crate) id: TokenId,
    pub(crate) logit: f32,
    pub(crate) p: f32,
}

impl TokenData {
    /// A candidate with this id, logit and probability.
    pub const fn new(id: TokenId, logit: f32, p: f32) -> Self {
        Self { id, logit, p }
    }

    /// The token's id.
    pub const fn id(&self) -> TokenId {
        self.id
    }

    /// The token's logit.
    pub const fn logit(&self) -> f32 {
        self.logit
    }

    /// The token's probability, as of the last [`softmax`](crate::TokenDataArray::softmax).
    pub const fn p(&self) -> f32 {
        self.p
    }

    /// Sets the id.
    pub const fn set_id(&mut self, id: TokenId) {
        self.id = id;
    }

    /// Sets the logit.
    pub const fn set_logit(&mut self, logit: f32) {
        self.logit = logit;
    }

    /// Sets the probability.
    pub const fn set_p(&mut self, p: f32) {
        self.p = p;
    }

    /// A key that rises as the logit falls, with ties by id and NaN as minus infinity.
    #[inline]
    pub(crate) fn rank(&self) -> u64 {
        // Adding zero makes -0 and +0 a tie.
        let bits = (self.logit.max(f32::NEG_INFINITY) + 0.0).to_bits();
        let falling = if bits >> 31 == 0 { bits ^ (u32::MAX >> 1) } else { bits };
        u64::from(falling) << 32 | u64::from(self.id)
    }

    /// How far the logit lies below `max`, which may be infinite.
    #[inline]
    pub(crate) fn depth(&self, max: f32) -> f32 {
        if self.logit == max { 0.0 } else { max - self.logit }
    }
}
