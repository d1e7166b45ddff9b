//! How stored weights lie in a panel, and how they widen to f32.

use super::lanes::Lanes;

/// A panel is `[input][column]`, except that bf16 keeps two inputs in each 32-bit element, `[input / 2][column]`:
/// a shift widens one and a mask the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F32,
    F16,
    Bf16,
}

impl Format {
    pub(crate) fn bytes_per_weight(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// A [`Format`] as a type, so that each gets its own inner loop.
pub(super) trait Widen {
    /// The 32-bit words that hold two inputs' weights for one column.
    const WORDS: usize;

    /// From the words of two inputs in a panel of `width` columns, the weights of one input from `column` on.
    fn widen<L: Lanes>(lanes: L, words: &[u32], width: usize, input: usize, column: usize) -> L::Floats;
}

pub(super) struct F32;
pub(super) struct F16;
pub(super) struct Bf16;

impl Widen for F32 {
    const WORDS: usize = 2;

    #[inline(always)]
    fn widen<L: Lanes>(lanes: L, words: &[u32], width: usize, input: usize, column: usize) -> L::Floats {
        lanes.cast_to_floats(lanes.load(&words[input * width + column..]))
    }
}

impl Widen for Bf16 {
    const WORDS: usize = 1;

    #[inline(always)]
    fn widen<L: Lanes>(lanes: L, words: &[u32], _width: usize, input: usize, column: usize) -> L::Floats {
        let pair = lanes.load(&words[column..]);
        lanes.cast_to_floats(if input == 0 {
            lanes.shift_left(pair, 16)
        } else {
            lanes.and(pair, lanes.splat(!0xFFFF))
        })
    }
}

impl Widen for F16 {
    const WORDS: usize = 1;

    #[inline(always)]
    fn widen<L: Lanes>(lanes: L, words: &[u32], width: usize, input: usize, column: usize) -> L::Floats {
        lanes.load_halves(&bytemuck::cast_slice(words)[input * width + column..])
    }
}
