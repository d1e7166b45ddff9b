use crate::{TokenData, TokenDataArray};

pub(crate) fn apply(candidates: &mut TokenDataArray, t: f32) {
    if t <= 0.0 {
        let best = candidates.iter().map(TokenData::rank).min();
        for candidate in candidates.as_mut_slice().iter_mut().filter(|candidate| Some(candidate.rank()) != best) {
            candidate.logit = f32::NEG_INFINITY;
        }
        return;
    }
    // A tiny temperature would send several logits to infinity, and so make them equal: measure from the best.
    let max = candidates.max_logit();
    let origin = if max.is_finite() && !(max / t).is_finite() { max } else { 0.0 };
    for candidate in candidates.as_mut_slice().iter_mut().filter(|candidate| candidate.logit.is_finite()) {
        candidate.logit = ((candidate.logit - origin) / t).min(f32::MAX);
    }
}

/// The temperature for a distribution over `count` candidates with this entropy.
pub(crate) fn dynamic(t: f32, delta: f32, exponent: f32, entropy: f64, count: usize) -> f32 {
    if count <= 1 {
        return 1.0;
    }
    let (low, high) = (f64::from(t - delta).max(0.0), f64::from(t) + f64::from(delta));
    let flatness = (entropy / (count as f64).ln()).clamp(0.0, 1.0);
    ((low + (high - low) * flatness.powf(exponent.into())) as f32).min(f32::MAX)
}
