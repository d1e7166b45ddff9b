//! The order of logits, on their bits. Devices may flush subnormal numbers and assume that no number is NaN, so their
//! own comparisons of floats can differ from the host's.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

pub const SIGN: u32 = 0x8000_0000;
pub const MAGNITUDE: u32 = 0x7fff_ffff;
/// The bits of plus infinity. Any larger magnitude is NaN.
pub const INFINITY: u32 = 0x7f80_0000;
/// The bits of minus infinity, which stands for every token that cannot be picked.
pub const NOTHING: u32 = SIGN | INFINITY;
/// The key of [`NOTHING`].
pub const NOTHING_KEY: u32 = SIGN - INFINITY;
/// A gap between two logits at which the lower one's weight is 0 in `f32`.
const WIDEST_GAP: f32 = 128.0;

/// An integer that rises with the `f32` that has these bits. The two zeros have the same key.
#[cube]
pub fn key_of(bits: u32) -> u32 {
    let magnitude = bits & MAGNITUDE;
    select(bits >= SIGN, SIGN - magnitude, SIGN + magnitude)
}

/// Whether the first token ranks above the second. A tie goes to the lower id.
#[cube]
pub fn beats(key: u32, token: u32, other_key: u32, other_token: u32) -> bool {
    (key > other_key) | ((key == other_key) & (token < other_token))
}

/// The weight of the lower of two logits, if the higher weighs 1.
#[cube]
pub fn weight(bits: u32, other_bits: u32, temperature: f32) -> f32 {
    // The gap is clamped on its bits, because it is infinite or NaN where a logit is infinite.
    let gap = u32::reinterpret(f32::reinterpret(bits) - f32::reinterpret(other_bits)) & MAGNITUDE;
    (-f32::reinterpret(gap.min(u32::reinterpret(WIDEST_GAP * temperature))) / temperature).exp()
}
