use crate::TokenId;

/// The set of tokens that may come next, one bit each. Ids past its length are never allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenMask {
    words: Vec<u32>,
    vocab_size: usize,
}

impl TokenMask {
    /// A mask over `vocab_size` tokens that allows none.
    pub fn new(vocab_size: usize) -> Self {
        Self { words: vec![0; vocab_size.div_ceil(32)], vocab_size }
    }

    /// Makes this a mask over `vocab_size` tokens that allows none, keeping its storage.
    pub fn reset(&mut self, vocab_size: usize) {
        self.words.clear();
        self.words.resize(vocab_size.div_ceil(32), 0);
        self.vocab_size = vocab_size;
    }

    /// How many tokens the mask covers.
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    /// Allows or bans one token. An id that the mask does not cover stays banned.
    pub fn set(&mut self, token: TokenId, allowed: bool) {
        if (token as usize) < self.vocab_size {
            let (word, bit) = (&mut self.words[token as usize / 32], 1 << (token % 32));
            *word = if allowed { *word | bit } else { *word & !bit };
        }
    }

    /// Allows every token.
    pub fn allow_all(&mut self) {
        self.words.fill(u32::MAX);
        self.trim();
    }

    /// Allows exactly the tokens whose bit is set in `words`, laid out as in [`words`](Self::words).
    pub fn copy_from_words(&mut self, words: &[u32]) {
        let shared = words.len().min(self.words.len());
        self.words[..shared].copy_from_slice(&words[..shared]);
        self.words[shared..].fill(0);
        self.trim();
    }

    /// Whether `token` may come next.
    pub fn allows(&self, token: TokenId) -> bool {
        self.words.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
    }

    /// Whether no token may come next.
    pub fn allows_none(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    /// The allowed tokens, by rising id.
    pub fn iter(&self) -> impl Iterator<Item = TokenId> + '_ {
        (0..).step_by(32).zip(&self.words).flat_map(|(base, &word)| {
            let lowest_cleared = |&bits: &u32| Some(bits & bits.wrapping_sub(1));
            std::iter::successors(Some(word), lowest_cleared)
                .take_while(|&bits| bits != 0)
                .map(move |bits| base + bits.trailing_zeros())
        })
    }

    /// The bits: token `t` is bit `t % 32` of word `t / 32`.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// Sets the logit of every banned token to minus infinity.
    pub fn apply(&self, row: &mut [f32]) {
        for (index, chunk) in row.chunks_mut(32).enumerate() {
            match self.words.get(index).copied().unwrap_or(0) {
                u32::MAX => {}
                0 => chunk.fill(f32::NEG_INFINITY),
                word => {
                    for (bit, logit) in chunk.iter_mut().enumerate() {
                        *logit = if word >> bit & 1 == 1 { *logit } else { f32::NEG_INFINITY };
                    }
                }
            }
        }
    }

    /// Whether it allows every token that `other` does.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let own_words = self.words.iter().chain(std::iter::repeat(&0));
        other.words.iter().zip(own_words).all(|(wanted, own)| wanted & !own == 0)
    }

    fn trim(&mut self) {
        if let (Some(last), used @ 1..) = (self.words.last_mut(), self.vocab_size % 32) {
            *last &= (1 << used) - 1;
        }
    }
}
