//! The three kernels of a step. `decode-cube` explains groups, columns and peaks.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_cube::groups::{COLUMNS, group_of, member_of};
use decode_cube::order::{NOTHING_KEY, key_of};
use decode_cube::{Logits, Peak};

use super::record::{FILLED, FINISHED, LENGTH, column, record_width};

/// The shape of a step and the rules of the selection.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Step {
    pub(super) batch_size: usize,
    pub(super) slots: usize,
    /// The slots of the step before, whose record has each row's state.
    pub(super) last_slots: usize,
    pub(super) end_token: u32,
    pub(super) max_tokens: u32,
    /// 1 or 0.
    pub(super) no_repeat: u32,
    /// The bits of the loss threshold, and the first slot to which it applies: `slots` if there is none.
    pub(super) threshold: u32,
    pub(super) threshold_from: usize,
}

/// Finds the peak of each group of each head, under the bans from before this step, with one thread for a group.
///
/// It also copies the bans, because a clone of the selector may still need them as they were.
#[cube(launch_unchecked)]
pub(super) fn scan_heads(logits: &Logits, last_bans: &[u32], bans: &mut [u32], peaks: &mut [u32], step: &Step) {
    let (head, group) = (ABSOLUTE_POS / logits.groups, ABSOLUTE_POS % logits.groups);
    let (row, slot) = (head / step.slots, head % step.slots);
    if row < step.batch_size {
        let banned = last_bans[row * logits.groups + group];
        logits.scan(logits.start(row, slot), group, banned).store(peaks, ABSOLUTE_POS);
        if slot == 0 {
            bans[row * logits.groups + group] = banned;
        }
    }
}

/// Fills each row's slots in turn, with one cube for a row.
#[cube(launch_unchecked)]
pub(super) fn fill_rows(
    logits: &Logits,
    losses: &Logits,
    last_record: &[u32],
    record: &mut [u32],
    bans: &mut [u32],
    peaks: &mut [u32],
    step: &Step,
) {
    let row = CUBE_POS;
    if row >= step.batch_size {
        terminate!();
    }
    let last_length = last_record[column(row, step.last_slots, LENGTH)];
    let mut length = last_length;
    let mut finished = last_record[column(row, step.last_slots, FINISHED)] != 0;
    let mut going = !finished;
    for slot in 0..step.slots {
        let pick = Peak::of_column(&*peaks, (row * step.slots + slot) * logits.groups, logits.groups).of_cube();
        going = going & (length < step.max_tokens) & pick.is_something();
        let valid = going & !is_done(losses, row, slot, step);
        if UNIT_POS == 0 {
            let cell = row * record_width(step.slots) + slot;
            record[cell] = select(valid, pick.token, step.end_token);
            record[cell + step.slots] = u32::cast_from(valid);
            record[cell + 2 * step.slots] = select(valid, u32::reinterpret(1f32 / pick.sum), 0u32);
        }
        if step.no_repeat != 0 {
            ban(logits, bans, peaks, row, slot, pick.token as usize, going, step);
        }
        length += u32::cast_from(going);
        let ends = valid & (pick.token == step.end_token);
        finished = finished | ends | (going & !valid);
        going = going && !ends;
    }
    if UNIT_POS == 0 {
        record[column(row, step.slots, FILLED)] = length - last_length;
        record[column(row, step.slots, LENGTH)] = length;
        record[column(row, step.slots, FINISHED)] = u32::cast_from(finished);
    }
}

/// Finishes the rows that filled fewer slots than the longest, in one cube.
#[cube(launch_unchecked)]
pub(super) fn finish_short_rows(record: &mut [u32], batch_size: usize, slots: usize) {
    let longest = Shared::<[Atomic<u32>]>::new_slice(1usize);
    if UNIT_POS == 0 {
        longest[0].store(0u32);
    }
    sync_cube();
    for row in range_stepped(UNIT_POS as usize, batch_size, COLUMNS) {
        longest[0].fetch_max(record[column(row, slots, FILLED)]);
    }
    sync_cube();
    let width = longest[0].load();
    for row in range_stepped(UNIT_POS as usize, batch_size, COLUMNS) {
        if record[column(row, slots, FILLED)] < width {
            record[column(row, slots, FINISHED)] = 1u32;
        }
    }
}

/// Whether the threshold applies to a slot, and its loss is at or below it.
#[cube]
fn is_done(losses: &Logits, row: usize, slot: usize, step: &Step) -> bool {
    let mut done = false;
    if slot >= step.threshold_from {
        // The key of a NaN is below that of minus infinity, or above that of plus infinity.
        let loss = key_of(losses.bits(losses.start(row, 0usize), slot));
        done = (loss >= NOTHING_KEY) & (loss <= key_of(step.threshold));
    }
    done
}

/// If the row `took` the token, bans it, and scans its group again in each later head. Subtracting its weight from
/// their sums instead would leave only rounding error where it had nearly all the weight.
#[cube]
#[allow(clippy::too_many_arguments)]
fn ban(
    logits: &Logits,
    bans: &mut [u32],
    peaks: &mut [u32],
    row: usize,
    slot: usize,
    token: usize,
    took: bool,
    step: &Step,
) {
    let group = group_of(token);
    if took && UNIT_POS == 0 {
        bans[row * logits.groups + group] |= 1u32 << member_of(token) as u32;
    }
    sync_storage();
    if took {
        let banned = bans[row * logits.groups + group];
        for later in range_stepped(slot + 1 + UNIT_POS as usize, step.slots, COLUMNS) {
            let peak = logits.scan(logits.start(row, later), group, banned);
            peak.store(peaks, (row * step.slots + later) * logits.groups + group);
        }
    }
    sync_storage();
}
