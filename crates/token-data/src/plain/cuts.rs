//! The stages that remove candidates.

use decode_core::row::Spread;

use super::weigh;
use crate::{TokenData, TokenDataArray};

/// How many of the best tokens top-h looks at. transformers fixes this number.
pub(crate) const TOP_H_TOKENS: usize = 100;

/// How many candidates a cut by probability sorts at first. On most rows of a real model it keeps fewer.
const FIRST_SORTED: usize = 128;

/// Moves the `count` best candidates to the front, in order, and returns them.
pub(super) fn best(candidates: &mut TokenDataArray, count: usize) -> &[TokenData] {
    if count >= candidates.len() / 2 {
        candidates.sort();
    } else if !candidates.is_sorted() {
        sort_front(candidates.as_mut_slice(), count, TokenData::rank);
    }
    &candidates[..count.min(candidates.len())]
}

pub(super) fn top_k(candidates: &mut TokenDataArray, k: usize) {
    if k < candidates.len() / 2 && !candidates.is_sorted() {
        candidates.as_mut_slice().select_nth_unstable_by_key(k, TokenData::rank);
        candidates.truncate(k);
    }
    candidates.sort();
    candidates.truncate(k);
}

pub(super) fn top_k_ties(candidates: &mut TokenDataArray, k: usize) {
    let bound = best(candidates, k).last().map_or(f32::NEG_INFINITY, TokenData::logit);
    candidates.retain(|candidate| candidate.logit >= bound);
    candidates.sort();
}

pub(crate) fn top_p(candidates: &mut TokenDataArray, whole: Option<Spread>, p: f32, min_keep: usize) {
    let own_mass = candidates.weigh();
    let mass = whole.map_or(own_mass, |whole| whole.mass());
    let mut enough = until(mass, min_keep, |share| share >= p);
    let count = if candidates.is_sorted() {
        candidates.iter().position(&mut enough).map_or(candidates.len(), |last| last + 1)
    } else {
        sort_until(candidates.as_mut_slice(), TokenData::rank, enough)
    };
    candidates.truncate(count);
    candidates.sort();
}

pub(super) fn typical(candidates: &mut TokenDataArray, whole: Option<Spread>, p: f32, min_keep: usize) {
    let (spread, max) = (weigh(candidates, whole), candidates.max_logit());
    let centre = spread.mean_depth() as f32;
    let distance = |c: &TokenData| u64::from((c.depth(max) - centre).abs().to_bits()) << 32 | u64::from(c.id);
    let count = sort_until(candidates.as_mut_slice(), distance, until(spread.mass(), min_keep, |share| share > p));
    candidates.truncate(count);
}

pub(crate) fn min_p(candidates: &mut TokenDataArray, p: f32, min_keep: usize) {
    let bound = candidates.max_logit() + p.ln();
    if min_keep > 1 && candidates.iter().filter(|candidate| candidate.logit >= bound).count() < min_keep {
        top_k(candidates, min_keep);
    } else {
        candidates.retain(|candidate| candidate.logit >= bound);
    }
}

/// Keeps the weighed candidates that reach `least`, and those that reach the `min_keep`-th best.
pub(super) fn by_weight(candidates: &mut TokenDataArray, least: f64, min_keep: usize) {
    let stays = |candidate: &TokenData| f64::from(candidate.p) >= least;
    if candidates.iter().filter(|candidate| stays(candidate)).count() < min_keep.max(1) {
        top_k_ties(candidates, min_keep.max(1));
    } else {
        candidates.retain(stays);
    }
}

pub(super) fn top_n_sigma(candidates: &mut TokenDataArray, n: f32) {
    let finite = || candidates.iter().map(|candidate| f64::from(candidate.logit)).filter(|logit| logit.is_finite());
    let count = finite().count().max(1) as f64;
    let mean = finite().sum::<f64>() / count;
    let deviation = (finite().map(|logit| (logit - mean).powi(2)).sum::<f64>() / count).sqrt();
    let bound = (f64::from(candidates.max_logit()) - f64::from(n) * deviation) as f32;
    for candidate in candidates.as_mut_slice().iter_mut().filter(|candidate| candidate.logit < bound) {
        candidate.logit = f32::NEG_INFINITY;
    }
}

pub(super) fn top_h(candidates: &mut TokenDataArray, h: f32) {
    top_k(candidates, TOP_H_TOKENS);
    let (mass, max) = (candidates.weigh(), candidates.max_logit());
    let log_mass = mass.ln();
    // -p ln p, where ln p is a sum that needs no logarithm for each token.
    let terms = || {
        let likely = candidates.iter().take_while(|candidate| candidate.p > 0.0);
        likely.map(|candidate| f64::from(candidate.p) / mass * (f64::from(candidate.depth(max)) + log_mass))
    };
    let mut left = f64::from(h) * terms().sum::<f64>();
    let mut count = 0;
    for term in terms() {
        left -= term;
        // At 1 all stay, whatever rounding has left over.
        if left < 0.0 && h < 1.0 {
            break;
        }
        count += 1;
    }
    candidates.truncate(count.max(1));
}

pub(super) fn xtc(candidates: &mut TokenDataArray, threshold: f32, min_keep: usize) {
    candidates.softmax();
    let likely = || candidates.iter().filter(|candidate| candidate.p >= threshold && candidate.p > 0.0);
    let Some(least_likely) = likely().map(TokenData::rank).max() else { return };
    if candidates.len() - (likely().count() - 1) >= min_keep {
        candidates.retain(|candidate| candidate.rank() >= least_likely);
    }
}

/// A test to call on weighed candidates in turn: whether those so far are enough.
fn until(mass: f64, min_keep: usize, suffices: impl Fn(f32) -> bool) -> impl FnMut(&TokenData) -> bool {
    let (mut sum, mut count) = (0.0, 0);
    move |candidate| {
        sum += f64::from(candidate.p);
        count += 1;
        // Rounding the share as the setting was rounded lets three tokens in ten reach 0.3.
        count >= min_keep && suffices((sum / mass) as f32)
    }
}

/// Sorts by `key` only as far as needed to find the candidate that is `enough`, and counts up to and including it.
fn sort_until(
    candidates: &mut [TokenData],
    key: impl Fn(&TokenData) -> u64 + Copy,
    mut enough: impl FnMut(&TokenData) -> bool,
) -> usize {
    let mut done = 0;
    while done < candidates.len() {
        let rest = &mut candidates[done..];
        // The sorted part grows fourfold each time, so the selections cost little more than the last one.
        let batch = (3 * done).max(FIRST_SORTED).min(rest.len());
        sort_front(rest, batch, key);
        if let Some(last) = rest[..batch].iter().position(&mut enough) {
            return done + last + 1;
        }
        done += batch;
    }
    done
}

fn sort_front(candidates: &mut [TokenData], count: usize, key: impl Fn(&TokenData) -> u64 + Copy) {
    if count < candidates.len() {
        candidates.select_nth_unstable_by_key(count, key);
    }
    candidates[..count].sort_unstable_by_key(key);
}
