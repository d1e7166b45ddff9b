use crate::TokenDataArray;

// llama.cpp's shape for the new logits: a parabola around the target that falls off in a straight line far from it.
/// The distance in probability at which the parabola gives way to the line.
const WIDTH: f32 = 0.3;
/// The logit of a token whose probability is the target.
const PEAK: f32 = 5.0;
/// The line's fall in logits for each `WIDTH`.
const SLOPE: f32 = 10.0;

/// Gives each candidate that is not banned a logit by how near its probability is to `target`, and leaves that
/// probability in its `p`.
pub(super) fn apply(candidates: &mut TokenDataArray, target: f32) {
    candidates.softmax();
    // Logits of plus infinity keep all the probability, as in every other stage.
    if candidates.max_logit() == f32::INFINITY {
        return;
    }
    for candidate in candidates.as_mut_slice().iter_mut().filter(|candidate| candidate.logit > f32::NEG_INFINITY) {
        let distance = (candidate.p - target).abs() / WIDTH;
        candidate.logit = PEAK - SLOPE * distance * distance / (1.0 + distance);
    }
}
