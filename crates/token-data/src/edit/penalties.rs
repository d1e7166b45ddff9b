use super::{Table, latest};
use crate::History;

/// Settings for [`Stage::penalties`](crate::Stage::penalties). All three penalties are off by default.
///
/// ```
/// use token_data::{Penalties, Stage};
///
/// let stage = Stage::penalties(Penalties::new().repeat(1.1).last_n(256));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Penalties {
    pub(crate) last_n: usize,
    pub(crate) repeat: f32,
    pub(crate) frequency: f32,
    pub(crate) presence: f32,
    pub(crate) count_prompt: bool,
}

impl Penalties {
    /// No penalty, over the last 64 tokens.
    pub fn new() -> Self {
        Self { last_n: 64, repeat: 1.0, frequency: 0.0, presence: 0.0, count_prompt: true }
    }

    /// Looks at the last `count` tokens; `usize::MAX` means all. The default is 64.
    #[must_use]
    pub fn last_n(self, count: usize) -> Self {
        Self { last_n: count, ..self }
    }

    /// Divides a seen token's logit by `penalty` if it is positive, and multiplies it otherwise. The default is 1.
    #[must_use]
    pub fn repeat(self, penalty: f32) -> Self {
        Self { repeat: penalty, ..self }
    }

    /// Subtracts `penalty` for each time that a token was seen. The default is 0.
    #[must_use]
    pub fn frequency(self, penalty: f32) -> Self {
        Self { frequency: penalty, ..self }
    }

    /// Subtracts `penalty` once from each token that was seen. The default is 0.
    #[must_use]
    pub fn presence(self, penalty: f32) -> Self {
        Self { presence: penalty, ..self }
    }

    /// Whether the prompt's tokens count as seen. The default is true.
    #[must_use]
    pub fn count_prompt(self, counts: bool) -> Self {
        Self { count_prompt: counts, ..self }
    }

    pub(super) fn find(&self, history: History<'_>, changes: &mut Table) {
        let seen = latest(if self.count_prompt { history.tokens() } else { history.generated() }, self.last_n);
        for &token in seen {
            changes.entry(token).tally += 1;
        }
        for (_, change) in changes.iter_mut() {
            change.of_logit.repeat = self.repeat;
            change.of_logit.loss = (change.tally as f32 * self.frequency + self.presence).clamp(f32::MIN, f32::MAX);
        }
    }
}

impl Default for Penalties {
    fn default() -> Self {
        Self::new()
    }
}
