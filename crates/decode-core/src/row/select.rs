//! Finds the best logits of a scanned row.

use std::cmp::Ordering;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::Scanned;
use super::lanes::{BLOCK, Line, level};
use crate::TokenId;

/// The longest list that is sorted by counting.
const SHORT: usize = 128;

impl Scanned<'_> {
    /// Replaces `out` with the tokens whose logit is at least `bound` and above minus infinity. Their order is
    /// arbitrary, but the same at every SIMD level.
    pub fn at_least(&self, bound: f32, out: &mut Vec<(TokenId, f32)>) {
        self.best(bound, usize::MAX, out);
    }

    /// A bound that the `k` best logits reach, and on most rows few others.
    pub fn floor(&self, k: usize) -> f32 {
        // Each maximum is a logit of its own, so at least `k` logits reach a bound that `k` maxima reach.
        let maxima = match k {
            ..=1 => return self.max,
            2..=128 => &self.peaks.summits,
            _ => &self.peaks.groups,
        };
        dispatch!(level(), simd => bound_for(simd, maxima, self.max, k))
    }

    /// Replaces `out` with the `k` best tokens and their logits, best first; with fewer if the rest are minus infinity.
    pub fn top_k(&mut self, k: usize, out: &mut Vec<(TokenId, f32)>) {
        let Some(last) = k.checked_sub(1) else { return out.clear() };
        self.best(self.floor(k), last, out);
        if out.len() > SHORT {
            keep_best(out, k);
        }
        out.truncate(k);
    }

    /// Replaces `out` with tokens that reach `bound`: all those up to rank `last` at least, and sorted if they are few.
    fn best(&self, bound: f32, last: usize, out: &mut Vec<(TokenId, f32)>) {
        out.clear();
        dispatch!(level(), simd => {
            collect(simd, self.row, &self.peaks.groups, bound.max(f32::MIN), last, out);
            // Most callers go on to sort, and a sort of what is already in order is one quick look.
            if (2..=SHORT).contains(&out.len()) {
                sort_short(simd, out);
            }
        });
    }
}

fn rank(a: &(TokenId, f32), b: &(TokenId, f32)) -> Ordering {
    // Adding zero makes -0 and +0 a tie.
    (b.1 + 0.0).total_cmp(&(a.1 + 0.0)).then(a.0.cmp(&b.0))
}

/// Leaves the `count` best of `tokens`, best first, with ties by rising id. None of their values may be NaN.
pub fn keep_best(tokens: &mut Vec<(TokenId, f32)>, count: usize) {
    let Some(last) = count.checked_sub(1) else { return tokens.clear() };
    drop_past(tokens, last);
    tokens.sort_unstable_by(rank);
}

/// Drops the tokens past rank `last`, leaving the one of that rank at the end.
fn drop_past(tokens: &mut Vec<(TokenId, f32)>, last: usize) {
    if last < tokens.len() {
        tokens.select_nth_unstable_by(last, rank);
        tokens.truncate(last + 1);
    }
}

/// Drops the tokens past rank `last`, keeping the order by id, and returns the least logit left.
#[cold]
fn prune(tokens: &mut Vec<(TokenId, f32)>, last: usize) -> f32 {
    drop_past(tokens, last);
    let least = tokens[last].1;
    tokens.sort_unstable_by_key(|&(token, _)| token);
    least
}

/// A bound that `k` of `maxima` reach, and at most an eighth more unless they are nearly tied.
#[inline(always)]
fn bound_for<S: Simd>(simd: S, maxima: &[Line<f32>], max: f32, k: usize) -> f32 {
    // Steps double until they pass the `k`-th, and from then on halve.
    let (mut low, mut high, mut step) = (f32::NEG_INFINITY, max.min(f32::MAX), 8.0);
    for _ in 0..24 {
        let bound = if low == f32::NEG_INFINITY { high - step } else { low / 2.0 + high / 2.0 };
        let mut count = 0;
        for lanes in maxima {
            count += lanes.load(simd).simd_ge(bound).to_bitmask().count_ones() as usize;
        }
        if count < k {
            (high, step) = (bound, step * 2.0);
        } else if count - k <= k / 8 {
            return bound;
        } else {
            low = bound;
        }
    }
    low
}

/// Appends the tokens that reach `bound`, by rising id, though those past rank `last` may be left out. Hits are
/// gathered as bits, since a branch on each would mispredict.
#[inline(always)]
fn collect<S: Simd>(
    simd: S,
    row: &[f32],
    groups: &[Line<f32>],
    mut bound: f32,
    last: usize,
    out: &mut Vec<(TokenId, f32)>,
) {
    let crowded = last.saturating_mul(4).max(SHORT);
    let (blocks, tail) = row.as_chunks::<BLOCK>();
    // Each run of 64 logits that has a hit, with its first token.
    let mut runs = [(0, 0); 32 * 4 + 1];
    for (batch, (blocks, groups)) in blocks.chunks(32).zip(groups.chunks(32)).enumerate() {
        let mut live = 0u64;
        for (index, maxima) in groups[..blocks.len()].iter().enumerate() {
            live |= u64::from(maxima.load(simd).simd_ge(bound).any_true()) << index;
        }
        let mut count = 0;
        for index in ones(live) {
            for (quarter, run) in blocks[index].as_chunks::<64>().0.iter().enumerate() {
                let hits = reaching(simd, run, bound);
                runs[count] = ((batch * 32 + index) * BLOCK + quarter * 64, hits);
                count += usize::from(hits != 0);
            }
        }
        let searched = bound;
        for &(first, hits) in &runs[..count] {
            let run = &row.as_chunks::<64>().0[first / 64];
            let hits = if bound == searched { hits } else { reaching(simd, run, bound) };
            ones(hits).for_each(|offset| out.push(((first + offset) as TokenId, run[offset])));
            // On a row full of ties, no bound from the maxima keeps the list short. Later tokens lose ties.
            if out.len() > crowded {
                bound = prune(out, last).next_up();
            }
        }
    }
    let tail = (blocks.len() * BLOCK..).zip(tail).filter(|&(_, &logit)| logit >= bound);
    out.extend(tail.map(|(token, &logit)| (token as TokenId, logit)));
}

/// One bit for each logit that reaches `bound`.
#[inline(always)]
fn reaching<S: Simd>(simd: S, run: &[f32; 64], bound: f32) -> u64 {
    let mut hits = 0;
    for (vector, lanes) in run.as_chunks::<16>().0.iter().enumerate() {
        hits |= f32x16::load_array_ref(simd, lanes).simd_ge(bound).to_bitmask() << (16 * vector);
    }
    hits
}

/// The positions of the set bits, rising.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Sorts by falling logit, keeping ties in their order. A token's place is the count of logits above its own.
#[inline(always)]
fn sort_short<S: Simd>(simd: S, tokens: &mut [(TokenId, f32)]) {
    let (mut ids, mut logits, mut taken) = ([0; SHORT], [f32::NEG_INFINITY; SHORT], [0u8; SHORT]);
    for (index, &token) in tokens.iter().enumerate() {
        (ids[index], logits[index]) = token;
    }
    let vectors = &logits.as_chunks::<16>().0[..tokens.len().div_ceil(16)];
    for (&id, &logit) in ids.iter().zip(&logits[..tokens.len()]) {
        let mut above = 0;
        for lanes in vectors {
            above += f32x16::load_array_ref(simd, lanes).simd_gt(logit).to_bitmask().count_ones() as usize;
        }
        tokens[above + usize::from(taken[above])] = (id, logit);
        taken[above] += 1;
    }
}
