//! Each quantised kernel against the numbers that its blocks stand for.

use decode_checkpoint::BlockType;
use decode_core::Rng;
use half::f16;

use super::quantise::quantise_row;
use super::{Input, blocks, rewrite};
use crate::activations::{Activations, Line};
use crate::kernels::quantised::{BlockFormat, COLUMNS, GROUP, Product, multiply_blocks};
use crate::stripes::{self, Place, STRIPES};
use crate::{InstructionSet, Quantization};

/// Two blocks of the K types.
const INPUTS: usize = 512;

/// A panel of weights, and the same as plain numbers by column.
struct Panel {
    format: BlockFormat,
    place: Place,
    memory: Vec<Line>,
    columns: Vec<Vec<f32>>,
}

impl Panel {
    /// Takes every byte from `byte`, but for the floating-point scales, which are finite and of either sign.
    fn new(format: BlockFormat, rng: &mut Rng, byte: impl Fn(&mut Rng) -> u8) -> Self {
        Self::with_scales(format, rng, byte, |rng, _| f16::from_f32(between(rng, -1.0, 1.0)))
    }

    /// Takes the 16-bit scales from `scale`, which is told the place of the block in its column.
    fn with_scales(
        format: BlockFormat,
        rng: &mut Rng,
        byte: impl Fn(&mut Rng) -> u8,
        scale: impl Fn(&mut Rng, usize) -> f16,
    ) -> Self {
        let (kind, blocks) = (format.block_type(), INPUTS / format.block_type().numbers());
        let mut rows: Vec<u8> = (0..COLUMNS * blocks * kind.bytes()).map(|_| byte(rng)).collect();
        for (index, block) in rows.chunks_exact_mut(kind.bytes()).enumerate() {
            if format == BlockFormat::Mxfp4 {
                block[0] = between(rng, 120.0, 135.0) as u8;
                continue;
            }
            for half in block[format.halves_and_words().0].as_chunks_mut().0 {
                *half = scale(rng, index % blocks).to_le_bytes();
            }
        }
        Self::of_rows(format, &rows)
    }

    fn of_rows(format: BlockFormat, rows: &[u8]) -> Self {
        let kind = format.block_type();
        let steps = INPUTS / kind.numbers();
        let mut packed = vec![Line::default(); steps * COLUMNS * format.bytes() / size_of::<Line>()];
        blocks::pack(format, rewrite::for_kernel(format, rows, &mut Vec::new()), bytemuck::cast_slice_mut(&mut packed));
        let place = Place::new(0, COLUMNS * format.bytes(), steps);
        let mut memory = vec![Line::default(); STRIPES * place.end() / size_of::<Line>()];
        let mut pieces = place.pieces(bytemuck::cast_slice_mut(&mut memory), steps.next_multiple_of(STRIPES));
        pieces[0].append(bytemuck::cast_slice(&packed));
        Self { format, place, memory, columns: dequantised(kind, rows).chunks(INPUTS).map(<[f32]>::to_vec).collect() }
    }

    fn packed(&self) -> stripes::Panel<'_> {
        self.place.panel(bytemuck::cast_slice(&self.memory), 0..INPUTS / self.format.block_type().numbers())
    }

    fn random(format: BlockFormat, rng: &mut Rng) -> Self {
        Self::new(format, rng, |rng| rng.next_u64() as u8)
    }

    fn multiply(&self, set: InstructionSet, rows: &[f32]) -> Vec<[f32; COLUMNS]> {
        let (mut input, mut output) = (Input::new(set, true), Activations::default());
        input.write(|input| input.write_rows(rows, INPUTS));
        output.reshape(input.rows(), COLUMNS);
        let panel = self.packed();
        let product = Product { format: self.format, panel, inputs: input.groups(), output: output.lines_mut() };
        multiply_blocks(set.vectors(), product);
        let mut products = vec![[0.0; COLUMNS]; input.rows()];
        products.iter_mut().enumerate().for_each(|(row, products)| output.read_row(row, products));
        products
    }

    /// `slack` is the error allowed in each input, as a share of the greatest.
    fn check(&self, rows: &[f32], slack: f64) {
        for set in InstructionSet::available() {
            for (row, products) in rows.chunks(INPUTS).zip(self.multiply(set, rows)) {
                for (weights, got) in self.columns.iter().zip(products) {
                    let want: f64 = weights.iter().zip(row).map(|(&w, &x)| f64::from(w) * f64::from(x)).sum();
                    let reach = weights.iter().map(|&w| f64::from(w.abs())).sum::<f64>() * f64::from(peak(row));
                    let (format, set) = (self.format, set.name());
                    assert!((f64::from(got) - want).abs() <= slack * reach, "{format:?} on {set}: {got}, not {want}");
                }
            }
        }
    }
}

fn between(rng: &mut Rng, low: f32, high: f32) -> f32 {
    low + (high - low) * (rng.next_u64() >> 40) as f32 / (1 << 24) as f32
}

fn random_values(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| between(rng, -3.0, 3.0)).collect()
}

fn peak(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |peak, value| peak.max(value.abs()))
}

fn dequantised(kind: BlockType, blocks: &[u8]) -> Vec<f32> {
    let mut values = Vec::new();
    kind.dequantize(blocks, &mut values);
    values
}

#[test]
fn products_are_exact_for_inputs_that_8_bits_hold() {
    let mut rng = Rng::new(1);
    for format in BlockFormat::ALL {
        for rows in [1, 2, 5] {
            let mut inputs: Vec<f32> = (0..rows * INPUTS).map(|_| between(&mut rng, -127.0, 127.0).round()).collect();
            for (index, group) in inputs.chunks_mut(GROUP).enumerate() {
                group[index % GROUP] = 127.0;
                group.iter_mut().for_each(|input| *input *= [1.0, -0.5, 0.25][index % 3]);
            }
            Panel::random(format, &mut rng).check(&inputs, 1e-7);
        }
    }
}

#[test]
fn the_greatest_codes_and_inputs_do_not_saturate() {
    let mut rng = Rng::new(2);
    let inputs = [[127.0; INPUTS], [-127.0; INPUTS], [0.0; INPUTS]];
    for format in BlockFormat::ALL {
        for byte in [0x00, 0x7F, 0x80, 0xFF] {
            Panel::new(format, &mut rng, |_| byte).check(inputs.as_flattened(), 1e-6);
        }
    }
}

#[test]
fn blocks_whose_scales_are_zero_or_far_apart_are_exact_too() {
    let mut rng = Rng::new(6);
    let inputs: Vec<f32> = (0..3 * INPUTS).map(|index| [127.0, -3.0, 50.0][index % 3]).collect();
    let scales =
        [f16::ZERO, f16::NEG_ZERO, f16::MIN_POSITIVE_SUBNORMAL, -f16::MIN_POSITIVE_SUBNORMAL, f16::ONE, f16::MAX];
    // Each column's first block is not zero, so that there is something to measure an error by.
    let scale = |rng: &mut Rng, block: usize| {
        let allowed = &scales[if block == 0 { 2 } else { 0 }..];
        allowed[rng.next_u64() as usize % allowed.len()]
    };
    for format in BlockFormat::ALL {
        Panel::with_scales(format, &mut rng, |rng| rng.next_u64() as u8, scale).check(&inputs, 1e-6);
    }
}

#[test]
fn inputs_are_rounded_to_the_nearest_code() {
    let mut rng = Rng::new(3);
    // Column c picks input c, so a product is that input as it was quantised.
    let mut rows = vec![0; COLUMNS * INPUTS / GROUP * 34];
    for (column, row) in rows.chunks_mut(INPUTS / GROUP * 34).enumerate() {
        row[..2].copy_from_slice(&f16::ONE.to_le_bytes());
        row[2 + column] = 1;
    }
    let picker = Panel::of_rows(BlockFormat::Q8_0, &rows);
    for size in [1e-20, 1.0, 1e20] {
        let inputs: Vec<f32> = random_values(&mut rng, INPUTS).iter().map(|input| input * size).collect();
        let step = peak(&inputs[..GROUP]) / 127.0;
        for set in InstructionSet::available() {
            let picked = picker.multiply(set, &inputs)[0];
            assert!(picked.iter().zip(&inputs).all(|(got, want)| (got - want).abs() < 0.501 * step), "{}", set.name());
        }
    }
}

#[test]
fn a_row_has_the_same_bits_alone_and_on_every_set_that_fuses() {
    let mut rng = Rng::new(4);
    let (sets, inputs) = (InstructionSet::available(), random_values(&mut rng, 7 * INPUTS));
    for format in BlockFormat::ALL {
        let panel = Panel::random(format, &mut rng);
        let best = panel.multiply(sets[0], &inputs);
        for &set in &sets {
            let together = panel.multiply(set, &inputs);
            let alone: Vec<_> = inputs.chunks(INPUTS).flat_map(|row| panel.multiply(set, row)).collect();
            assert_eq!(alone, together, "{format:?} on {}", set.name());
            assert!(set.name() == "portable" || together == best, "{format:?} on {}", set.name());
        }
    }
}

#[test]
fn rows_that_several_threads_quantise_have_the_same_bits_as_alone() {
    let mut rng = Rng::new(8);
    let (set, panel) = (InstructionSet::current(), Panel::random(BlockFormat::Q4K, &mut rng));
    let inputs = random_values(&mut rng, 150 * INPUTS);
    let alone: Vec<_> = inputs.chunks(INPUTS).flat_map(|row| panel.multiply(set, row)).collect();
    assert_eq!(alone, panel.multiply(set, &inputs));
}

#[test]
fn an_input_that_is_not_finite_spoils_its_own_row_only() {
    let mut rng = Rng::new(5);
    for (format, bad) in BlockFormat::ALL.into_iter().zip([f32::NAN, f32::INFINITY].into_iter().cycle()) {
        let (panel, mut inputs) = (Panel::random(format, &mut rng), random_values(&mut rng, 2 * INPUTS));
        inputs[77] = bad;
        for set in InstructionSet::available() {
            let products = panel.multiply(set, &inputs);
            assert!(products[0].iter().all(|product| !product.is_finite()), "{format:?} on {}", set.name());
            assert!(products[1].iter().all(|product| product.is_finite()), "{format:?} on {}", set.name());
        }
    }
}

#[test]
fn quantised_weights_are_the_nearest_levels_and_zeros_fill_the_last_block() {
    let mut row = random_values(&mut Rng::new(7), 3 * GROUP + 5);
    row[GROUP..2 * GROUP].fill(0.0);
    for set in InstructionSet::available() {
        for (quantization, kind, steps) in
            [(Quantization::Q8_0, BlockType::Q8_0, 127.0), (Quantization::Q4_0, BlockType::Q4_0, 8.0)]
        {
            let mut blocks = Vec::new();
            quantise_row(set.level(), quantization, &row, &mut blocks);
            let values = dequantised(kind, &blocks);
            assert_eq!(values[row.len()..], [0.0; GROUP - 5]);
            for (got, want) in values.chunks(GROUP).zip(row.chunks(GROUP)) {
                // Q4_0 has no level opposite its peak, and a scale loses a little as f16.
                let step = peak(want) / steps;
                let allowed = |want: f32| if want.abs() > (steps - 0.5) * step { 1.01 * step } else { 0.57 * step };
                assert!(got.iter().zip(want).all(|(got, &want)| (got - want).abs() <= allowed(want)), "{kind}");
            }
        }
    }
}

#[test]
fn a_nan_weight_stays_nan() {
    let level = InstructionSet::current().level();
    for (quantization, kind) in [(Quantization::Q8_0, BlockType::Q8_0), (Quantization::Q4_0, BlockType::Q4_0)] {
        let mut blocks = Vec::new();
        quantise_row(level, quantization, &[1.0, f32::NAN, 2.0], &mut blocks);
        assert!(dequantised(kind, &blocks)[1].is_nan());
    }
}

#[test]
fn every_exponent_of_mxfp4_is_kept() {
    for exponent in 0..=254 {
        // The code 1 stands for one unit of the scale.
        let (mut block, mut buffer) = ([1; 17], Vec::new());
        block[0] = exponent;
        let rewritten = rewrite::for_kernel(BlockFormat::Mxfp4, &block, &mut buffer);
        let scale = half::bf16::from_le_bytes([rewritten[0], rewritten[1]]).to_f32();
        assert_eq!(scale, dequantised(BlockType::Mxfp4, &block)[0], "{exponent}");
    }
}
