//! Where the host and the kernels find the parts of a weighing, in the table and in the answers.

/// The table has these words for each weighing.
pub(super) const WEIGHING_WORDS: usize = 13;
/// The job of the query's list, which has its row and its mask.
pub(super) const LIST: usize = 0;
/// Where its changes begin in the table, and how many there are.
pub(super) const CHANGES: usize = 1;
pub(super) const CHANGE_COUNT: usize = 2;
pub(super) const TEMPERATURE: usize = 3;
/// A zero that the compiler cannot see.
pub(super) const ZERO: usize = 4;
/// How many draws may be made, which is 0 if none is wanted.
pub(super) const DRAWS: usize = 5;
pub(super) const DRAW_TEMPERATURE: usize = 6;
/// The fields of `decode_core::row::Heights`.
pub(super) const SLOPE: usize = 7;
pub(super) const TOP: usize = 8;
pub(super) const UNIT: usize = 9;
pub(super) const TOP_P: usize = 10;
pub(super) const HAS_TOP_P: usize = 11;
/// Where its random numbers begin in the table. Each has 64 bits, with the low word first.
pub(super) const RANDOM: usize = 12;

/// A draw takes 34 on average, and more than these less than once in a million.
pub(super) const RANDOM_NUMBERS: usize = 512;

/// A token, its `repeat` and its `loss`.
pub(super) const CHANGE_WORDS: usize = 3;

/// The largest logit, the sum, the drawn token and its logit.
pub(super) const ANSWER_WORDS: usize = 4;
pub(super) const NO_TOKEN: u32 = u32::MAX;

/// A draw's groups are the lanes of blocks, as `decode_core::row::Heights` describes them.
pub(super) const LANES: usize = 16;
pub(super) const BLOCK: usize = LANES * LANES;
