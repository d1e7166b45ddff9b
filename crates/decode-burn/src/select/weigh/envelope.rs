//! The groups of a changed row, laid end to end by their heights, as the host lays them for a draw.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_cube::groups::COLUMNS;
use decode_cube::order::key_of;

use super::exact::{Wide, rounded};
use super::layout::{LANES, SLOPE, TOP, ZERO};

const MANTISSA: f32 = (1 << 23) as f32;
const LEAST_POWER: f32 = 126.0;
/// This gives the least power from any top, and a deeper fall could overflow.
const DEEPEST_FALL: f32 = -64.0;

/// Each thread of the cube has a *part*: a sixteenth of the blocks of one lane. Parts lie in the order of the threads.
#[derive(CubeType)]
pub(super) struct Envelope {
    /// The sum of the heights of each part.
    parts: Shared<[u32]>,
    /// The sum of the heights of each lane.
    lanes: Shared<[u32]>,
    /// Where the row's groups begin among the peaks.
    first: usize,
    blocks: usize,
    half_max: f32,
    slope: f32,
    top: f32,
    zero: u32,
    /// Groups whose peak has a lower key have no height.
    floor: u32,
}

#[cube]
impl Envelope {
    pub(super) fn new(table: &[u32], weighing: usize, first: usize, blocks: usize, max: u32) -> Envelope {
        let zero = table[weighing + ZERO];
        Envelope {
            parts: Shared::<[u32]>::new_slice(COLUMNS),
            lanes: Shared::<[u32]>::new_slice(LANES),
            first,
            blocks,
            half_max: rounded(f32::reinterpret(max) * 0.5, zero),
            slope: f32::reinterpret(table[weighing + SLOPE]),
            top: f32::reinterpret(table[weighing + TOP]),
            zero,
            floor: 0u32,
        }
    }

    /// Measures the groups that reach the key `floor`, if `is_wanted`. Each thread of the cube must call it.
    pub(super) fn cover(&mut self, peaks: &[u32], floor: u32, is_wanted: bool) {
        self.floor = floor;
        let (unit, span) = (UNIT_POS as usize, self.blocks.div_ceil(LANES));
        if is_wanted {
            let mut sum = 0u32;
            for block in unit % LANES * span..self.blocks.min((unit % LANES + 1) * span) {
                sum += self.height(peaks, block * LANES + unit / LANES);
            }
            self.parts[unit] = sum;
        }
        sync_cube();
        if is_wanted & (unit < LANES) {
            let mut sum = 0u32;
            for part in 0..LANES {
                sum += self.parts[unit * LANES + part];
            }
            self.lanes[unit] = sum;
        }
        sync_cube();
    }

    /// See `decode_core::row::Heights`.
    pub(super) fn height(&self, peaks: &[u32], group: usize) -> u32 {
        let peak = peaks[2 * (self.first + group)];
        let mut height = 0u32;
        if key_of(peak) >= self.floor {
            let gap = rounded(rounded(f32::reinterpret(peak) * 0.5, self.zero) - self.half_max, self.zero);
            let fall = rounded(gap.max(DEEPEST_FALL / self.slope) * self.slope, self.zero);
            let power = rounded(fall + self.top, self.zero).max(LEAST_POWER);
            height = u32::cast_from(f32::reinterpret(u32::cast_from(power * MANTISSA))) + 1;
        }
        height
    }

    /// The group that the upper 60 of these random bits fall on.
    pub(super) fn pick(&self, peaks: &[u32], high: u32, low: u32) -> usize {
        let mut total = Wide::new(0u32, 0u32);
        for lane in 0..LANES {
            total.add_word(self.lanes[lane]);
        }
        let mut point = Wide::new(high, low >> 4 << 4).scaled_by(&total);
        let mut lane = 0usize;
        while lane + 1 < LANES {
            if !point.take(self.lanes[lane]) {
                break;
            }
            lane += 1;
        }
        let mut part = 0usize;
        while part + 1 < LANES {
            if !point.take(self.parts[lane * LANES + part]) {
                break;
            }
            part += 1;
        }
        let mut block = (part * self.blocks.div_ceil(LANES)).min(self.blocks - 1);
        while block + 1 < self.blocks {
            if !point.take(self.height(peaks, block * LANES + lane)) {
                break;
            }
            block += 1;
        }
        block * LANES + lane
    }
}
