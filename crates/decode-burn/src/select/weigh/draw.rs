//! The second kernel of a weighing, which sums a changed row and draws from it.
//!
//! The host tries one random number after another. Here every number is tried at once, as if a try began with it, and
//! a short walk then follows the tries that the host would make. Where a try falls is exact. Whether it is accepted, and
//! whether top-p keeps its token, depend on exponentials, so a close call leaves the draw to the host.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_core::Weighing;
use decode_cube::groups::COLUMNS;
use decode_cube::order::{INFINITY, MAGNITUDE, NOTHING_KEY, key_of, weight};
use decode_cube::{Logits, Peak};

use super::envelope::Envelope;
use super::layout::{
    ANSWER_WORDS, BLOCK, DRAW_TEMPERATURE, DRAWS, HAS_TOP_P, LANES, LIST, NO_TOKEN, RANDOM, RANDOM_NUMBERS,
    TEMPERATURE, TOP_P, UNIT, WEIGHING_WORDS,
};
use crate::select::jobs::{JOB_WORDS, ROW};

/// What comes of a try, if not a token. One whose token is below the floor takes one random number, and any other two.
const BELOW_FLOOR: u32 = NO_TOKEN - 1;
const REJECTED: u32 = NO_TOKEN - 2;

/// More than the relative error of a weight that can matter, with Vulkan's bounds on a division and an exponential.
const WEIGHT_ERROR: f32 = 5e-5;
/// The step of a uniform number of 24 bits.
const UNIFORM_STEP: f32 = 1.0 / (1 << 24) as f32;

const TOLERANCE: f32 = Weighing::TOLERANCE[0];
const TOLERANCE_FOR_MAX: f32 = Weighing::TOLERANCE[1];

/// One changed row.
#[derive(CubeType)]
struct Row {
    /// Where its groups begin among the peaks, and how many it has.
    first: usize,
    groups: usize,
    max: u32,
    temperature: f32,
}

/// Writes each weighing's answer, with one cube for a weighing.
#[cube(launch_unchecked)]
pub(super) fn weigh_and_draw(
    logits: &Logits,
    table: &[u32],
    values: &[u32],
    peaks: &[u32],
    answers: &mut [u32],
    first: usize,
    first_answer: usize,
    jobs: usize,
) {
    let (job, unit) = (CUBE_POS, UNIT_POS as usize);
    if job >= jobs {
        terminate!();
    }
    let weighing = first + job * WEIGHING_WORDS;
    let groups = logits.vocab_size.div_ceil(BLOCK) * LANES;
    let temperature = f32::reinterpret(table[weighing + TEMPERATURE]);
    let mut column = Peak::nothing();
    for group in range_stepped(job * groups + unit, (job + 1) * groups, COLUMNS) {
        column.merge_at(&Peak::new(peaks[2 * group], 0u32, f32::reinterpret(peaks[2 * group + 1])), temperature);
    }
    let whole = column.of_cube_at(temperature);

    let row = Row { first: job * groups, groups, max: whole.bits, temperature };
    let token = draw(table, weighing, values, peaks, &row, whole.sum);
    if unit == 0 {
        let answer = first_answer + job * ANSWER_WORDS;
        let start = logits.start(table[table[weighing + LIST] as usize * JOB_WORDS + ROW] as usize, 0usize);
        answers[answer] = whole.bits;
        answers[answer + 1] = u32::reinterpret(whole.sum);
        answers[answer + 2] = token;
        answers[answer + 3] = logits.candidate(start, token as usize, true);
    }
}

/// The token of a `decode_core::Draw`. All threads pass every barrier, even once the draw is over.
#[cube]
fn draw(table: &[u32], weighing: usize, values: &[u32], peaks: &[u32], row: &Row, sum: f32) -> u32 {
    let mut envelope = Envelope::new(table, weighing, row.first, row.groups / LANES, row.max);
    let mut tries = Shared::<[u32]>::new_slice(RANDOM_NUMBERS);
    let mut shares = Shared::<[f32]>::new_slice(comptime![2 * COLUMNS]);
    let tolerance = TOLERANCE + TOLERANCE_FOR_MAX * (f32::reinterpret(row.max) / row.temperature).abs();
    let p = f32::reinterpret(table[weighing + TOP_P]);

    let mut is_open = (row.max & MAGNITUDE) < INFINITY;
    let mut floor = comptime![NOTHING_KEY + 1].runtime();
    let mut next = 0usize;
    let mut drawn = NO_TOKEN.runtime();
    for _ in 0..table[weighing + DRAWS] {
        envelope.cover(peaks, floor, is_open);
        if is_open {
            for number in range_stepped(next + UNIT_POS as usize, comptime![RANDOM_NUMBERS - 1], COLUMNS) {
                tries[number] = attempt(table, weighing, values, peaks, row, &envelope, number, floor);
            }
        }
        sync_cube();
        let mut token = NO_TOKEN.runtime();
        while is_open & (next < RANDOM_NUMBERS - 1) {
            let outcome = tries[next];
            next += select(outcome == BELOW_FLOOR, 1usize, 2usize);
            if (outcome != BELOW_FLOOR) & (outcome != REJECTED) {
                token = outcome;
                break;
            }
        }
        is_open = token != NO_TOKEN;

        if table[weighing + HAS_TOP_P] == 0 {
            drawn = token;
        } else {
            if is_open {
                weigh_above(values, peaks, row, token as usize, tolerance * row.temperature, &mut shares);
            }
            sync_cube();
            if is_open {
                let mut surely = 0f32;
                let mut perhaps = 0f32;
                for unit in 0..row.groups.min(COLUMNS) {
                    surely += shares[2 * unit];
                    perhaps += shares[2 * unit + 1];
                }
                drawn = select(surely + perhaps < (p - tolerance) * sum, token, NO_TOKEN);
                is_open = surely > (p + tolerance) * sum;
                floor = key_of(values[row.first * LANES + token as usize]);
            }
        }
    }
    drawn
}

/// What comes of the try that begins with random number `number`. A close call gives `NO_TOKEN`.
#[cube]
#[allow(clippy::too_many_arguments, reason = "a kernel's buffers cannot be kept in a struct")]
fn attempt(
    table: &[u32],
    weighing: usize,
    values: &[u32],
    peaks: &[u32],
    row: &Row,
    envelope: &Envelope,
    number: usize,
    floor: u32,
) -> u32 {
    let random = table[weighing + RANDOM] as usize + 2 * number;
    let group = envelope.pick(peaks, table[random + 1], table[random]);
    let token = group / LANES * BLOCK + table[random] as usize % LANES * LANES + group % LANES;
    let logit = values[row.first * LANES + token];

    let height = f32::cast_from(envelope.height(peaks, group)) * f32::reinterpret(table[weighing + UNIT]);
    let uniform = f32::cast_from(table[random + 3] >> 8) * UNIFORM_STEP;
    let own = weight(logit, row.max, f32::reinterpret(table[weighing + DRAW_TEMPERATURE]));
    let mut outcome = NO_TOKEN.runtime();
    if key_of(logit) < floor {
        outcome = BELOW_FLOOR;
    } else if (uniform + UNIFORM_STEP) * height < own * (1.0 - WEIGHT_ERROR) {
        outcome = token as u32;
    } else if uniform * height > own * (1.0 + WEIGHT_ERROR) {
        outcome = REJECTED;
    }
    outcome
}

/// For this thread's groups, writes the weight of the tokens that surely rank above `token`, and of those that are
/// within `blur` of it.
#[cube]
fn weigh_above(values: &[u32], peaks: &[u32], row: &Row, token: usize, blur: f32, shares: &mut [f32]) {
    let own = values[row.first * LANES + token];
    let low = key_of(u32::reinterpret(f32::reinterpret(own) - blur));
    let high = key_of(u32::reinterpret(f32::reinterpret(own) + blur));
    let mut surely = 0f32;
    let mut perhaps = 0f32;
    for group in range_stepped(UNIT_POS as usize, row.groups, COLUMNS) {
        if key_of(peaks[2 * (row.first + group)]) >= low {
            for member in 0..LANES {
                let other = group / LANES * BLOCK + member * LANES + group % LANES;
                let logit = values[row.first * LANES + other];
                let (key, share) = (key_of(logit), weight(logit, row.max, row.temperature));
                if (key > high) | ((key == key_of(own)) & (other < token)) {
                    surely += share;
                } else if (key >= low) & (key != key_of(own)) {
                    perhaps += share;
                }
            }
        }
    }
    shares[2 * UNIT_POS as usize] = surely;
    shares[2 * UNIT_POS as usize + 1] = perhaps;
}
