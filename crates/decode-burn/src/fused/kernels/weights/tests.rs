//! Each type of block against the numbers that decode-checkpoint gives for it.

use decode_checkpoint::{BlockType, Factors};
use decode_core::Rng;

use super::pack::pack;
use super::*;
use crate::fused::Gpu;

const ROWS: usize = 2 * GROUP_ROWS;

#[cube(launch)]
fn unpack_rows(weights: &[Words], target: &mut [Quad], #[comptime] encodings: Encodings) {
    let (run, row, octet) = (run_at(weights, 0usize), CUBE_POS_X as usize, UNIT_POS as usize);
    let levels = levels(encodings);
    let halves = octet_of_row(weights, &levels, &run, row, octet, encodings);
    target[2 * (row * run.octets + octet)] = halves[0];
    target[2 * (row * run.octets + octet) + 1] = halves[1];
}

/// Random bytes, whose units are finite and far from the ends of `f32`. Some are subnormal in `f16`.
fn random_block(block_type: BlockType, rng: &mut Rng) -> Vec<u8> {
    loop {
        let (block, mut factors): (Vec<_>, _) =
            ((0..block_type.bytes()).map(|_| rng.next_u64() as u8).collect(), Factors::default());
        block_type.factor(&block, &mut factors);
        if (1e-30..1e30).contains(&factors.unit.abs()) && factors.offset_unit.is_finite() {
            return block;
        }
    }
}

fn unpacked(gpu: &Gpu, block_type: BlockType, blocks: &[u8], inputs: usize) -> Vec<f32> {
    let encoding = Encoding::Blocks(block_type);
    let lines = encoding.lines(inputs);
    let strips = [0, lines].map(|start| Strip { start: RUN_LINES + start, stride: 2 * lines, encoding, first_row: 0 });
    let run = Run { strips, groups: ROWS / GROUP_ROWS, outputs: ROWS, first_output: 0, inputs };
    let bytes: Vec<_> = run.bytes().chain(pack(block_type, blocks, inputs)).collect();

    let client = gpu.client();
    let (weights, target) = (client.create_from_slice(&bytes), client.empty(4 * ROWS * inputs));
    let (cubes, units) = (CubeCount::Static(ROWS as u32, 1, 1), CubeDim::new_1d((inputs / OCTET) as u32));
    let (weights, numbers) = (buffer(&weights, bytes.len() / 4), buffer(&target, ROWS * inputs));
    unpack_rows::launch(client, cubes, units, weights, numbers, [encoding].into_iter().collect());
    f32::from_bytes(&client.read_one(target).unwrap()).to_vec()
}

#[test]
fn every_type_of_block_gives_the_numbers_of_its_file() {
    let Some(gpu) = Gpu::for_tests() else { return };
    let mut rng = Rng::new(1);
    for &block_type in BlockType::ALL {
        // With an odd number of blocks, some planes end within a word.
        let inputs = block_type.numbers() * if block_type.numbers() == 32 { 9 } else { 3 };
        let count = ROWS * inputs / block_type.numbers();
        let blocks: Vec<_> = (0..count).flat_map(|_| random_block(block_type, &mut rng)).collect();
        let mut expected = Vec::new();
        block_type.dequantize(&blocks, &mut expected);
        let actual = unpacked(&gpu, block_type, &blocks, inputs);
        for (actual, expected) in actual.chunks(16).zip(expected.chunks(16)) {
            // A driver may round before it adds the offset, or not.
            let tolerance = 1e-6 * expected.iter().fold(0.0, |peak: f32, number| peak.max(number.abs()));
            let is_close = actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance);
            assert!(is_close, "{block_type}: {actual:?}, not {expected:?}");
        }
    }
}

#[test]
fn blocks_stay_about_as_small_as_in_their_file() {
    const INPUTS: usize = 4096;
    for &block_type in BlockType::ALL {
        let file_bytes = 4 * INPUTS / block_type.numbers() * block_type.bytes();
        let ratio = (Encoding::Blocks(block_type).lines(INPUTS) * LINE_BYTES) as f64 / file_bytes as f64;
        // The points of a grid are spelled out.
        let most = match block_type {
            BlockType::Iq3S | BlockType::Iq3Xxs => 1.45,
            BlockType::Iq2S | BlockType::Iq2Xs | BlockType::Iq2Xxs => 1.65,
            BlockType::Iq1S | BlockType::Iq1M => 2.1,
            _ => 1.06,
        };
        assert!((1.0..=most).contains(&ratio), "{block_type}: {ratio}");
    }
}
