/// A table of rotary positions.
///
/// With `n` frequencies, dimensions `i` and `i + n` of a head turn together, and those from `2 n` on stay as they are:
///
/// ```text
/// angle = position * frequencies_at(position)[i]
/// (x[i], x[i + n]) = amplitude * (x[i] cos(angle) - x[i + n] sin(angle), x[i + n] cos(angle) + x[i] sin(angle))
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Rotary {
    /// At most `head_dim / 2` inverse frequencies, with any fixed scaling applied. Some can be 0.
    pub frequencies: Vec<f32>,
    /// Multiplies the dimensions that turn, in queries and in keys.
    pub amplitude: f32,
    /// How the frequencies fall at late positions.
    pub dynamic: Option<DynamicScaling>,
}

/// Dynamic NTK scaling, in which the base of the frequencies grows past the context that the model was trained with.
///
/// Each token is turned as transformers turns it when it is the newest one in a cached run. So the two agree wherever
/// the prompt fits in `original_context`. transformers turns all of a longer prompt as it turns the last token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DynamicScaling {
    /// Positions below this one have the table's own frequencies.
    pub original_context: usize,
    /// How fast the base grows.
    pub factor: f32,
}

impl Rotary {
    /// The inverse frequencies for the query and the key of the token at `position`.
    pub fn frequencies_at(&self, position: usize) -> impl Iterator<Item = f32> {
        let stretch = self.dynamic.and_then(|dynamic| dynamic.stretch(position));
        let last = self.frequencies.len().saturating_sub(1).max(1) as f64;
        self.frequencies.iter().enumerate().map(move |(pair, &frequency)| match stretch {
            Some(stretch) => (f64::from(frequency) / stretch.powf(pair as f64 / last)) as f32,
            None => frequency,
        })
    }
}

impl DynamicScaling {
    /// How much longer the slowest wave is at `position`, if it is longer.
    fn stretch(self, position: usize) -> Option<f64> {
        let excess = position.checked_sub(self.original_context)? + 1;
        Some(1.0 + f64::from(self.factor) * excess as f64 / self.original_context as f64)
    }
}
