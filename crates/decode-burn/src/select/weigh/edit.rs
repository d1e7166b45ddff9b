//! The first kernel of a weighing, which applies its mask and its changes.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_cube::order::{INFINITY, MAGNITUDE, NOTHING, SIGN};
use decode_cube::{Logits, Peak};

use super::exact::{divide, rounded};
use super::layout::{BLOCK, CHANGE_COUNT, CHANGE_WORDS, CHANGES, LANES, LIST, TEMPERATURE, WEIGHING_WORDS, ZERO};
use crate::select::jobs::{JOB_WORDS, MASK, ROW};
use crate::select::kernels::allows;

/// A change gives the host's bits for a logit between these, in magnitude.
const LEAST_CHANGED: u32 = 1e-18f32.to_bits();
const LARGEST_CHANGED: u32 = 1e18f32.to_bits();

/// Writes the changed row, filled up to whole blocks, with one thread for a group. For each group it also writes the
/// largest logit, and the total weight if that logit weighs 1.
#[cube(launch_unchecked)]
pub(super) fn edit_groups(
    logits: &Logits,
    table: &[u32],
    values: &mut [u32],
    peaks: &mut [u32],
    first: usize,
    jobs: usize,
) {
    let groups = logits.vocab_size.div_ceil(BLOCK) * LANES;
    let (job, group) = (ABSOLUTE_POS / groups, ABSOLUTE_POS % groups);
    if job < jobs {
        let weighing = first + job * WEIGHING_WORDS;
        let list = table[weighing + LIST] as usize * JOB_WORDS;
        let start = logits.start(table[list + ROW] as usize, 0usize);
        let temperature = f32::reinterpret(table[weighing + TEMPERATURE]);
        let mut peak = Peak::nothing();
        for member in 0..LANES {
            let token = group / LANES * BLOCK + member * LANES + group % LANES;
            let logit = logits.candidate(start, token, allows(table, table[list + MASK], token, logits.vocab_size));
            let bits = changed(table, weighing, token as u32, logit);
            values[job * groups * LANES + token] = bits;
            peak.merge_at(&Peak::new(bits, token as u32, 1.0), temperature);
        }
        peaks[2 * ABSOLUTE_POS] = peak.bits;
        peaks[2 * ABSOLUTE_POS + 1] = u32::reinterpret(peak.sum);
    }
}

/// A token's logit after all its changes.
#[cube]
fn changed(table: &[u32], weighing: usize, token: u32, logit: u32) -> u32 {
    let (changes, count) = (table[weighing + CHANGES] as usize, table[weighing + CHANGE_COUNT] as usize);
    let mut from = 0usize;
    let mut to = count;
    while from < to {
        let middle = (from + to) / 2;
        if table[changes + middle * CHANGE_WORDS] < token {
            from = middle + 1;
        } else {
            to = middle;
        }
    }
    let mut bits = logit;
    for index in from..count {
        let change = changes + index * CHANGE_WORDS;
        if table[change] != token {
            break;
        }
        bits = apply(bits, table[change + 1], table[change + 2], table[weighing + ZERO]);
    }
    bits
}

/// `LogitChange::apply`. An extreme logit becomes infinite, which leaves the weighing unanswered.
#[cube]
fn apply(logit: u32, repeat: u32, loss: u32, zero: u32) -> u32 {
    let magnitude = logit & MAGNITUDE;
    let mut bits = INFINITY.runtime();
    if (logit == NOTHING) | (loss == INFINITY) {
        bits = NOTHING;
    } else if (magnitude == 0) | (magnitude.clamp(LEAST_CHANGED, LARGEST_CHANGED) == magnitude) {
        let mut scaled = rounded(f32::reinterpret(logit) * f32::reinterpret(repeat), zero);
        if (logit > 0) & (logit < SIGN) {
            scaled = f32::reinterpret(divide(logit, repeat));
        }
        bits = u32::reinterpret(scaled - f32::reinterpret(loss));
    }
    bits
}
