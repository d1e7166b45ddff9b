//! The contexts under which a model's predictions are filed, and looked up again.

use decode_core::TokenId;

/// The most tokens in a context.
const SPAN: usize = 4;
/// Stands for what lies before the start of a text.
const NO_TOKEN: TokenId = TokenId::MAX;

/// The last tokens of a text, the newest first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tail(pub(super) [TokenId; SPAN]);

impl Tail {
    pub(super) fn of(tokens: &[TokenId]) -> Self {
        let last = &tokens[tokens.len().saturating_sub(SPAN)..];
        last.iter().fold(Self([NO_TOKEN; SPAN]), |tail, &token| tail.then(token))
    }

    pub(super) fn then(self, token: TokenId) -> Self {
        let [a, b, c, _] = self.0;
        Self([token, a, b, c])
    }

    /// The tail as it was one token earlier.
    pub(super) fn before_last(self) -> Self {
        let [_, b, c, d] = self.0;
        Self([b, c, d, NO_TOKEN])
    }
}

/// A kind of context.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pattern {
    /// Bit i is set if the token i places before the newest must be the same.
    tokens: u8,
    /// The most that older rows weigh together, against a new one's 1. The fit changes little within a factor of 3.
    pub(super) memory: f32,
}

impl Pattern {
    /// Saved files hold these keys, so changing the hash needs a new format version.
    #[inline]
    pub(super) fn key(self, scope: u64, tail: Tail) -> u64 {
        let mut key = mix(mix(scope) ^ u64::from(self.tokens));
        for (back, token) in tail.0.into_iter().enumerate() {
            if self.tokens >> back & 1 == 1 {
                key = mix(key ^ u64::from(token));
            }
        }
        key
    }
}

/// For the table that a scope's requests share. Its means are slow, and say what usually follows.
pub(super) const SHARED_PATTERNS: [Pattern; 4] = [
    Pattern { tokens: 0b0001, memory: 32.0 },
    Pattern { tokens: 0b0011, memory: 12.0 },
    Pattern { tokens: 0b0111, memory: 6.0 },
    Pattern { tokens: 0b0101, memory: 12.0 },
];

/// For a request's own table. Its means are quick, and say what follows on this subject.
pub(super) const OWN_PATTERNS: [Pattern; 7] = [
    Pattern { tokens: 0b0001, memory: 1.5 },
    Pattern { tokens: 0b0011, memory: 1.0 },
    LAST_THREE,
    // A rejected guess is often a near synonym of the true token, and is followed by the same. These leave out the
    // place where they differ.
    Pattern { tokens: 0b0010, memory: 3.0 },
    Pattern { tokens: 0b0110, memory: 2.0 },
    Pattern { tokens: 0b1101, memory: 2.0 },
    // With no context at all there is always something to guess.
    Pattern { tokens: 0b0000, memory: 30.0 },
];

/// Also looked up one token back: the runners-up for one place often come at the next.
pub(super) const LAST_THREE: Pattern = Pattern { tokens: 0b0111, memory: 0.5 };

/// One round of SplitMix64.
#[inline]
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}
