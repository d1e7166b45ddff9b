//! The two kernels of a selection. `decode-cube` explains groups, columns and peaks.
//!
//! The best k tokens of a row lie in the k columns with the best peaks, and within those in the k groups with the best
//! peaks. So after one pass over the logits, a list is found by looking into a few columns and then a few groups.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_cube::groups::{COLUMNS, MEMBERS, group_of, token_at};
use decode_cube::order::NOTHING;
use decode_cube::{Logits, Peak};

use super::jobs::{ANSWER, COUNT, ENTRY_WORDS, HEADER_WORDS, JOB_WORDS, MASK, NO_MASK, ROW};
use super::shortlist::Shortlist;

/// Finds the peak of each group of each job, with one thread for a group.
#[cube(launch_unchecked)]
pub(super) fn scan_groups(logits: &Logits, table: &[u32], peaks: &mut [u32], jobs: usize) {
    let (job, group) = (ABSOLUTE_POS / logits.groups, ABSOLUTE_POS % logits.groups);
    if job < jobs {
        let mask = table[job * JOB_WORDS + MASK];
        let mut banned = 0u32;
        if mask != NO_MASK {
            for member in 0..MEMBERS {
                let allowed = allows(table, mask, token_at(group, member), logits.vocab_size);
                banned |= u32::cast_from(!allowed) << member as u32;
            }
        }
        let start = logits.start(table[job * JOB_WORDS + ROW] as usize, 0usize);
        logits.scan(start, group, banned).store(peaks, ABSOLUTE_POS);
    }
}

/// Writes each job's answer, with one cube for a job.
#[cube(launch_unchecked)]
pub(super) fn list_best(logits: &Logits, table: &[u32], peaks: &[u32], answers: &mut [u32], jobs: usize) {
    let (job, unit) = (CUBE_POS, UNIT_POS as usize);
    if job >= jobs {
        terminate!();
    }
    let start = logits.start(table[job * JOB_WORDS + ROW] as usize, 0usize);
    let count = table[job * JOB_WORDS + COUNT] as usize;
    let answer = table[job * JOB_WORDS + ANSWER] as usize;

    let column = Peak::of_column(peaks, job * logits.groups, logits.groups);
    let whole = column.of_cube();
    if unit == 0 {
        answers[answer] = whole.bits;
        answers[answer + 1] = u32::reinterpret(whole.sum);
    }

    let mut list = Shortlist::new(count.max(1usize));
    list.offer(column.bits, column.token);
    open_columns(&mut list, peaks, job * logits.groups, logits.groups);
    open_groups(&mut list, logits, start, table, table[job * JOB_WORDS + MASK]);
    let len = list.sort();
    if unit < count {
        let entry = answer + HEADER_WORDS + unit * ENTRY_WORDS;
        let token = select(unit < len, list.token(unit), 0u32);
        answers[entry] = token;
        answers[entry + 1] = logits.candidate(start, token as usize, unit < len);
    }
}

/// Given a list of the peaks of columns, offers the peaks of their other groups.
#[cube]
fn open_columns(list: &mut Shortlist, peaks: &[u32], first: usize, groups: usize) {
    let mut leaders = Shared::<[u32]>::new_slice(COLUMNS);
    let tiles = groups.div_ceil(COLUMNS);
    let offers = list.copy_leaders(&mut leaders) * tiles;
    for round in range_stepped(0usize, offers, COLUMNS) {
        let offer = (round + UNIT_POS as usize).min(offers - 1);
        let leader = leaders[offer / tiles];
        let peak = Peak::load(peaks, first + offer % tiles * COLUMNS + leader as usize % COLUMNS);
        let is_new = (round + (UNIT_POS as usize) < offers) & (peak.token != leader);
        list.offer(select(is_new, peak.bits, NOTHING), peak.token);
    }
}

/// Given a list of the peaks of groups, offers their other tokens.
#[cube]
fn open_groups(list: &mut Shortlist, logits: &Logits, start: usize, table: &[u32], mask: u32) {
    let mut leaders = Shared::<[u32]>::new_slice(COLUMNS);
    let offers = list.copy_leaders(&mut leaders) * MEMBERS;
    for round in range_stepped(0usize, offers, COLUMNS) {
        let offer = (round + UNIT_POS as usize).min(offers - 1);
        let leader = leaders[offer / MEMBERS] as usize;
        let token = token_at(group_of(leader), offer % MEMBERS);
        let is_new = (round + (UNIT_POS as usize) < offers) & (token != leader);
        let allowed = allows(table, mask, token, logits.vocab_size);
        list.offer(logits.candidate(start, token, is_new & allowed), token as u32);
    }
}

/// Whether the mask that begins at `mask` in the table allows `token`. Past the end of the row it does not matter.
#[cube]
pub(super) fn allows(table: &[u32], mask: u32, token: usize, vocab_size: usize) -> bool {
    let mut allowed = true;
    if mask != NO_MASK && token < vocab_size {
        allowed = (table[mask as usize + token / 32] >> (token % 32) as u32) & 1 == 1;
    }
    allowed
}
