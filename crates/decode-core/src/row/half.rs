//! Half-precision rows, as their bits. The loops are plain so that each SIMD level's compiler vectorises them.

use fearless_simd::dispatch;

use super::lanes::level;

/// Writes the values of IEEE half-precision `bits` to `out`, as far as the shorter of the two goes.
pub fn widen_f16(bits: &[u16], out: &mut [f32]) {
    widen(bits, out, |bits| {
        // From an exponent bias of 15 to one of 127.
        const REBIAS: u32 = 112 << 23;
        let (sign, magnitude) = (bits >> 15 << 31, bits & 0x7fff);
        let widened = match magnitude {
            ..0x0400 => (magnitude as i32 as f32 / (1 << 24) as f32).to_bits(),
            0x7c00.. => (magnitude << 13) + 2 * REBIAS,
            _ => (magnitude << 13) + REBIAS,
        };
        sign | widened
    });
}

/// Writes the values of bfloat16 `bits` to `out`, as far as the shorter of the two goes.
pub fn widen_bf16(bits: &[u16], out: &mut [f32]) {
    widen(bits, out, |bits| bits << 16);
}

fn widen(bits: &[u16], out: &mut [f32], convert: impl Fn(u32) -> u32) {
    dispatch!(level(), _simd => for (value, &bits) in out.iter_mut().zip(bits) {
        *value = f32::from_bits(convert(bits.into()));
    });
}
