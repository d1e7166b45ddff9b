//! Numbers as buffers hold them, to and from `f32`.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
pub(crate) use decode_cube::Format;

/// Four numbers, which a device loads at once.
pub(crate) type Quad = Vector<f32, Const<4>>;
/// Four 32-bit words.
pub(crate) type Words = Vector<u32, Const<4>>;

/// Moves an exponent from the bias of `f16`, 15, to that of `f32`, 127.
const REBIAS: u32 = (127 - 15) << 23;
const SMALLEST_NORMAL_F16: f32 = 1.0 / 16384.0;
const LARGEST_F16: u32 = 0x7bff;
const NAN_F16: u32 = 0x7e00;
const INFINITY_F32: u32 = 0x7f80_0000;

#[cube]
pub(crate) fn words(word: u32) -> Words {
    Words::new(word)
}

/// One of a quad's numbers. Indexing would take it through memory.
#[cube]
pub(crate) fn lane_of(quad: Quad, lane: usize) -> f32 {
    let early = select(lane == 0, quad.extract(0usize), quad.extract(1usize));
    let late = select(lane == 2, quad.extract(2usize), quad.extract(3usize));
    select(lane < 2, early, late)
}

#[cube]
pub(crate) fn sigmoid(x: f32) -> f32 {
    // A shader need not handle infinity, so the power stays finite.
    1.0f32 / (1.0f32 + (-x).min(80.0f32).exp())
}

/// The numbers in the low or the high halves of `packed`.
#[cube]
pub(crate) fn widen(packed: Words, #[comptime] high: bool, #[comptime] format: Format) -> Quad {
    if comptime!(format == Format::F32) {
        Quad::reinterpret(packed)
    } else if comptime!(format == Format::Bf16 && high) {
        Quad::reinterpret(packed & words(0xffff_0000u32))
    } else if comptime!(format == Format::Bf16) {
        Quad::reinterpret(packed << words(16u32))
    } else if high {
        widen_f16(packed >> words(16u32))
    } else {
        widen_f16(packed)
    }
}

/// The `f16` numbers in the low halves of `packed`, exactly.
#[cube]
pub(crate) fn widen_f16(packed: Words) -> Quad {
    let magnitude = packed & words(0x7fffu32);
    let normal = Quad::reinterpret((magnitude << words(13u32)) + words(REBIAS));
    // A subnormal number has no leading one, so it is less than it reads as above. For any other, this is more.
    let subnormal = fma(normal, Quad::new(2.0f32), Quad::new(comptime!(-SMALLEST_NORMAL_F16)));
    let finite = Words::reinterpret(normal.min(subnormal));
    let bits = select_many(magnitude.greater_than(&words(LARGEST_F16)), finite | words(INFINITY_F32), finite);
    Quad::reinterpret(bits | ((packed & words(0x8000u32)) << words(16u32)))
}

/// The nearest `f16` numbers, in the low halves. One that is too large becomes the largest, as infinity would spoil
/// every later token.
#[cube]
pub(crate) fn narrow_f16(numbers: Quad) -> Words {
    let bits = Words::reinterpret(numbers);
    let magnitude = bits & words(0x7fff_ffffu32);
    let to_even = words(0xfffu32) + ((magnitude >> words(13u32)) & words(1u32));
    let normal = ((magnitude - words(REBIAS) + to_even) >> words(13u32)).min(words(LARGEST_F16));
    // Beside one half, the last place of an `f32` is that of a subnormal `f16`, so the addition rounds.
    let subnormal = Words::reinterpret(Quad::reinterpret(magnitude) + Quad::new(0.5f32)) & words(0x7ffu32);
    let finite = select_many(magnitude.less_than(&words(comptime!(SMALLEST_NORMAL_F16.to_bits()))), subnormal, normal);
    let narrow = select_many(magnitude.greater_than(&words(INFINITY_F32)), words(NAN_F16), finite);
    narrow | ((bits >> words(16u32)) & words(0x8000u32))
}

/// Four neighbouring numbers of a buffer, from their four words or their two.
#[cube]
pub(crate) fn unpack<N: Size>(packed: Vector<u32, N>, #[comptime] format: Format) -> Quad {
    let mut spread = words(0u32);
    #[unroll]
    for index in 0..4usize {
        if comptime!(format == Format::F32) {
            spread.insert(index, packed.extract(index));
        } else {
            spread.insert(index, packed.extract(comptime!(index / 2)) >> comptime!(16 * (index as u32 % 2)));
        }
    }
    widen(spread, false, format)
}

/// The reverse of [`unpack`], for `F32` and `F16`.
#[cube]
pub(crate) fn pack<N: Size>(numbers: Quad, #[comptime] format: Format) -> Vector<u32, N> {
    let mut packed = Vector::<u32, N>::new(0u32);
    if comptime!(format == Format::F32) {
        #[unroll]
        for index in 0..4usize {
            packed.insert(index, u32::reinterpret(numbers.extract(index)));
        }
    } else {
        let halves = narrow_f16(numbers);
        packed.insert(0usize, halves.extract(0usize) | (halves.extract(1usize) << 16));
        packed.insert(1usize, halves.extract(2usize) | (halves.extract(3usize) << 16));
    }
    packed
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::super::buffer;
    use super::*;
    use crate::fused::Gpu;

    #[cube(launch)]
    fn convert(source: &[Words], target: &mut [Words], #[comptime] widens: bool) {
        if widens {
            target[ABSOLUTE_POS] = Words::reinterpret(widen_f16(source[ABSOLUTE_POS]));
        } else {
            target[ABSOLUTE_POS] = narrow_f16(Quad::reinterpret(source[ABSOLUTE_POS]));
        }
    }

    fn converted(gpu: &Gpu, words: &[u32], widens: bool) -> Vec<u32> {
        let client = gpu.client();
        let (source, target) = (client.create_from_slice(u32::as_bytes(words)), client.empty(4 * words.len()));
        let (cubes, units) = (CubeCount::Static(words.len() as u32 / 256, 1, 1), CubeDim::new_1d(64));
        convert::launch(client, cubes, units, buffer(&source, words.len()), buffer(&target, words.len()), widens);
        u32::from_bytes(&client.read_one(target).unwrap()).to_vec()
    }

    #[test]
    fn every_f16_widens_exactly() {
        let Some(gpu) = Gpu::for_tests() else { return };
        let halves: Vec<u32> = (0..=0xffff).collect();
        for (half, bits) in halves.iter().zip(converted(&gpu, &halves, true)) {
            let expected = f16::from_bits(*half as u16).to_f32();
            assert!(bits == expected.to_bits() || expected.is_nan() && f32::from_bits(bits).is_nan(), "{half:x}");
        }
    }

    #[test]
    fn narrowing_rounds_to_the_nearest_even_and_saturates() {
        let Some(gpu) = Gpu::for_tests() else { return };
        // Each tie between two normal numbers, and its neighbours.
        let numbers: Vec<u32> =
            (0..1 << 20).flat_map(|high: u32| [high << 12, (high << 12) + 1, (high << 12) | 0xfff]).collect();
        for (bits, half) in numbers.iter().zip(converted(&gpu, &numbers, false)) {
            let expected = f16::from_f32(f32::from_bits(*bits).clamp(f16::MIN.to_f32(), f16::MAX.to_f32()));
            let actual = f16::from_bits(half as u16);
            assert!(actual.to_bits() == expected.to_bits() || expected.is_nan() && actual.is_nan(), "{bits:x}");
        }
    }
}
