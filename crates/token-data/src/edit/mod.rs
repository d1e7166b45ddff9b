//! The stages that change a few logits, chosen by the history.

mod dry;
mod penalties;
mod table;

use decode_core::LogitChange;
pub use dry::Dry;
pub use penalties::Penalties;
use table::Table;

use crate::stage::Rule;
use crate::{History, TokenDataArray, TokenId};

/// The changes that one rule makes to a row. Its storage is reused from row to row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    changes: Table,
    /// Scratch space for finding repeats.
    runs: Vec<usize>,
    /// Scratch space for a processor of the caller's, which edits a whole row.
    pub(crate) row: Vec<f32>,
}

impl Edits {
    /// Replaces the changes with those that `rule` makes after `history`.
    pub(crate) fn find(&mut self, rule: &Rule, history: History<'_>) -> &Self {
        let (changes, tokens) = (&mut self.changes, history.tokens());
        changes.clear();
        // Room comes before it is needed, so that a first repeat late in a sequence does not allocate.
        let room = rule.lookback().min(EXPECTED_TOKENS);
        changes.reserve(match rule {
            Rule::BadWords { words, .. } => words.len(),
            Rule::SequenceBias { bias } => bias.len(),
            _ => room,
        });
        self.runs.reserve(room.saturating_sub(self.runs.len()));
        let over_generated = Penalties::new().last_n(usize::MAX).count_prompt(false);
        match rule {
            _ if rule.is_neutral() => {}
            Rule::LogitBias { bias } => {
                for &(token, value) in bias.iter() {
                    changes.entry(token).of_logit.loss -= value;
                }
            }
            Rule::SequenceBias { bias } => {
                for (sequence, value) in bias.iter() {
                    if let Some((&last, _)) = sequence.split_last().filter(|(_, lead)| tokens.ends_with(lead)) {
                        changes.entry(last).of_logit.loss -= value;
                    }
                }
            }
            Rule::Penalties(penalties) => penalties.find(history, changes),
            Rule::RepetitionPenalty { penalty } => {
                Penalties::new().last_n(usize::MAX).repeat(*penalty).find(history, changes);
            }
            Rule::FrequencyPenalty { penalty } => over_generated.frequency(*penalty).find(history, changes),
            Rule::PresencePenalty { penalty } => over_generated.presence(*penalty).find(history, changes),
            Rule::Dry(dry) => dry.find(tokens, &mut self.runs, changes),
            Rule::NoRepeatNgram { n } => {
                for (token, _) in dry::repeats(tokens, &mut self.runs).filter(|&(_, run)| run >= n - 1) {
                    changes.ban(token);
                }
                // A run of one has nothing before it, so even the first token completes one.
                if let (1, Some(&first)) = (*n, tokens.first()) {
                    changes.ban(first);
                }
            }
            Rule::BadWords { words, end_tokens } => {
                for (&last, lead) in words.iter().filter_map(|word| word.split_last()) {
                    if tokens.ends_with(lead) && !(lead.is_empty() && end_tokens.contains(&last)) {
                        changes.ban(last);
                    }
                }
            }
            Rule::MinLength { n, end_tokens } if tokens.len() < *n => changes.ban_all(end_tokens),
            Rule::MinNewTokens { n, end_tokens } if history.generated().len() < *n => changes.ban_all(end_tokens),
            Rule::BeginSuppressTokens { tokens } if history.generated().is_empty() => changes.ban_all(tokens),
            Rule::MinLength { .. } | Rule::MinNewTokens { .. } | Rule::BeginSuppressTokens { .. } => {}
            Rule::SuppressTokens { tokens } => changes.ban_all(tokens),
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (TokenId, LogitChange)> {
        self.changes.iter().map(|(token, change)| (token, change.of_logit))
    }

    pub(crate) fn apply_to_row(&self, row: &mut [f32]) {
        for (token, change) in self.changes.iter() {
            if let Some(logit) = row.get_mut(token as usize) {
                *logit = change.of_logit.apply(*logit);
            }
        }
    }

    pub(crate) fn apply_to_list(&self, tokens: &mut [(TokenId, f32)]) {
        for (token, logit) in tokens {
            if let Some(change) = self.changes.get(*token) {
                *logit = change.of_logit.apply(*logit);
            }
        }
    }

    /// The most that the logit of a token that `is_unlisted` can become, if it is at most `ceiling` now.
    pub(crate) fn ceiling_after(&self, ceiling: f32, is_unlisted: impl Fn(TokenId) -> bool) -> f32 {
        // A change keeps the order of logits, so the highest that a token may have gives the highest outcome.
        let outcomes = self.changes.iter().map(|(token, change)| (token, change.of_logit.apply(ceiling)));
        let raised = outcomes.filter(|&(token, outcome)| outcome > ceiling && is_unlisted(token));
        raised.map(|(_, outcome)| outcome).fold(ceiling, f32::max)
    }

    pub(crate) fn apply_to_candidates(&self, candidates: &mut TokenDataArray) {
        for candidate in candidates.as_mut_slice() {
            candidate.logit =
                self.changes.get(candidate.id).map_or(candidate.logit, |change| change.of_logit.apply(candidate.logit));
        }
    }
}

/// The last `count` of `tokens`, or all if there are no more.
fn latest<T>(tokens: &[T], count: usize) -> &[T] {
    &tokens[tokens.len().saturating_sub(count)..]
}

/// The tokens that a stage makes room for at once. Past that, room doubles as the history grows.
pub(crate) const EXPECTED_TOKENS: usize = 1024;
