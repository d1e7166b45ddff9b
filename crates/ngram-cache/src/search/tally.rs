//! Adds up chances by token.

use decode_core::TokenId;

/// More than the clues can name.
const CAPACITY: usize = 128;
/// Several times the capacity, so that two tokens seldom share a hint.
const HINTS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Tally {
    len: usize,
    tokens: [TokenId; CAPACITY],
    sums: [f32; CAPACITY],
    /// By a token's low bits, the entry of the first such token. It is never cleared, so it may be stale.
    hints: [u8; HINTS],
    /// A sum's bits above the inverted token, which orders by sum and then by falling id.
    ranking: [u64; CAPACITY],
}

impl Default for Tally {
    fn default() -> Self {
        Self { len: 0, tokens: [0; CAPACITY], sums: [0.0; CAPACITY], hints: [0; HINTS], ranking: [0; CAPACITY] }
    }
}

impl Tally {
    /// Whether a token is new is a coin toss, so this does not branch on it.
    #[inline]
    pub(crate) fn add(&mut self, token: TokenId, part: f32) {
        let hint = &mut self.hints[token as usize % HINTS];
        let hinted = usize::from(*hint) % CAPACITY;
        let difference = self.tokens[hinted] ^ token;
        let live = (hinted < self.len) & (difference as usize).is_multiple_of(HINTS);
        let mut entry = std::hint::select_unpredictable(live, hinted, self.len);
        *hint = entry as u8;
        if (entry < self.len) & (self.tokens[entry % CAPACITY] != token) {
            entry = self.tokens[..self.len].iter().position(|&known| known == token).unwrap_or(self.len);
        }
        self.tokens[entry] = token;
        self.sums[entry] += part;
        self.len = self.len.max(entry + 1);
    }

    /// Empties the tally, and gives the tokens with at least `floor`, the best first and then by id.
    #[inline]
    pub(crate) fn drain_ranked(&mut self, floor: f32) -> impl Iterator<Item = (TokenId, f32)> {
        let mut kept = 0;
        for (&token, sum) in self.tokens.iter().zip(&mut self.sums).take(std::mem::take(&mut self.len)) {
            self.ranking[kept] = u64::from(sum.to_bits()) << 32 | u64::from(!token);
            kept += usize::from(std::mem::take(sum) >= floor);
        }
        self.ranking[..kept].sort_unstable();
        self.ranking[..kept].iter().rev().map(|&key| (!(key as TokenId), f32::from_bits((key >> 32) as u32)))
    }
}
