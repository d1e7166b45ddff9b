/// How many tokens Mirostat 1 keeps, from a Zipf law fitted to the `best` logits, which fall.
pub(crate) fn count(best: impl Iterator<Item = f32> + Clone, mu: f32, vocab_size: usize) -> usize {
    let finite = best.map(f64::from).take_while(|logit| logit.is_finite());
    let (mut product, mut square) = (0.0, 0.0);
    for (rank, (logit, next)) in (1..).map(f64::from).zip(finite.clone().zip(finite.skip(1))) {
        let step = ((rank + 1.0) / rank).ln();
        product += step * (logit - next);
        square += step * step;
    }
    let (slope, log_size) = (product / square, (vocab_size as f64).ln());
    // (s - 1) / (1 - V^(1 - s)), and its limit at s = 1.
    let ratio = if slope == 1.0 { log_size.recip() } else { (1.0 - slope) / ((1.0 - slope) * log_size).exp_m1() };
    // With fewer than two logits there is no slope, and NaN becomes 0.
    ((ratio * f64::from(mu).exp2()).powf(slope.recip()) as usize).max(1)
}
