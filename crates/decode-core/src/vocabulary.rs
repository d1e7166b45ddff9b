use crate::TokenId;

/// What each token id means, as bytes.
pub trait Vocabulary: Send + Sync {
    /// How many ids the tokenizer knows. A model's rows may be wider.
    fn vocab_size(&self) -> usize;

    /// The bytes that `token` adds in the middle of a text, which need not be whole characters. A special token gives
    /// its name, and an unknown id gives nothing.
    fn bytes(&self, token: TokenId) -> &[u8];

    /// Whether `token` is a control token, which text leaves out.
    fn is_special(&self, token: TokenId) -> bool {
        let _ = token;
        false
    }

    /// The tokenizer's own split of `text` in the middle of a sequence: no special tokens, no added space, so that the
    /// tokens' bytes are exactly `text`. `None` if that is not known.
    fn tokenize(&self, text: &str) -> Option<Vec<TokenId>> {
        let _ = text;
        None
    }

    /// Whether decoding drops the space that begins a sequence's text, as SentencePiece does.
    fn strips_leading_space(&self) -> bool {
        false
    }

    /// A hash that is equal when every id means the same bytes. Files store it, so it never changes: 64-bit FNV-1a
    /// over each token's length (4 bytes, little-endian) and bytes, by rising id. It reads the whole vocabulary.
    fn fingerprint(&self) -> u64 {
        let mut hash = 0xcbf2_9ce4_8422_2325_u64;
        for token in 0..self.vocab_size() as TokenId {
            let bytes = self.bytes(token);
            for &byte in (bytes.len() as u32).to_le_bytes().iter().chain(bytes) {
                hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
            }
        }
        hash
    }
}

/// A [`Vocabulary`] held as a list. Collect one from the tokens' bytes, in the order of their ids.
#[derive(Clone, Debug, Default)]
pub struct TokenTable {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    special: Vec<bool>,
}

impl TokenTable {
    /// Adds a text token with the next id.
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        self.add(bytes.as_ref(), false);
    }

    /// Adds a control token with the next id.
    pub fn push_special(&mut self, name: impl AsRef<[u8]>) {
        self.add(name.as_ref(), true);
    }

    fn add(&mut self, bytes: &[u8], special: bool) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
        self.special.push(special);
    }
}

impl<B: AsRef<[u8]>> FromIterator<B> for TokenTable {
    fn from_iter<I: IntoIterator<Item = B>>(tokens: I) -> Self {
        let mut table = Self::default();
        for bytes in tokens {
            table.push(bytes);
        }
        table
    }
}

impl Vocabulary for TokenTable {
    fn vocab_size(&self) -> usize {
        self.ends.len()
    }

    fn bytes(&self, token: TokenId) -> &[u8] {
        let index = token as usize;
        let Some(&end) = self.ends.get(index) else { return &[] };
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    fn is_special(&self, token: TokenId) -> bool {
        self.special.get(token as usize) == Some(&true)
    }
}
