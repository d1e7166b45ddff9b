use std::sync::Arc;

use super::SharedProcessor;
use super::custom::BoxedStage;
use crate::{Dry, Penalties, TokenId};

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Edit(Rule),
    TopK { k: usize },
    TopKTies { k: usize },
    TopP { p: f32, min_keep: usize },
    MinP { p: f32, min_keep: usize },
    Typical { p: f32, min_keep: usize },
    TopNSigma { n: f32 },
    TopH { h: f32 },
    EpsilonCutoff { epsilon: f32, min_keep: usize },
    EtaCutoff { epsilon: f32, min_keep: usize },
    Xtc { probability: f32, threshold: f32, min_keep: usize },
    Temp { t: f32 },
    TempExt { t: f32, delta: f32, exponent: f32 },
    Mirostat { tau: f32, eta: f32, m: usize },
    MirostatV2 { tau: f32, eta: f32 },
    AdaptiveP { target: f32, decay: f32 },
    Processor(SharedProcessor),
    Custom(Box<dyn BoxedStage>),
}

/// A stage that changes a few logits, chosen by the history alone. Its lists can be long, so clones share them.
#[derive(Clone, Debug)]
pub(crate) enum Rule {
    LogitBias { bias: Arc<[(TokenId, f32)]> },
    SequenceBias { bias: Arc<[(Vec<TokenId>, f32)]> },
    Penalties(Penalties),
    RepetitionPenalty { penalty: f32 },
    FrequencyPenalty { penalty: f32 },
    PresencePenalty { penalty: f32 },
    Dry(Dry),
    NoRepeatNgram { n: usize },
    BadWords { words: Arc<[Vec<TokenId>]>, end_tokens: Arc<[TokenId]> },
    MinLength { n: usize, end_tokens: Arc<[TokenId]> },
    MinNewTokens { n: usize, end_tokens: Arc<[TokenId]> },
    SuppressTokens { tokens: Arc<[TokenId]> },
    BeginSuppressTokens { tokens: Arc<[TokenId]> },
}

impl Kind {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Edit(rule) => rule.name(),
            Self::TopK { .. } => "top_k",
            Self::TopKTies { .. } => "top_k_ties",
            Self::TopP { .. } => "top_p",
            Self::MinP { .. } => "min_p",
            Self::Typical { .. } => "typical",
            Self::TopNSigma { .. } => "top_n_sigma",
            Self::TopH { .. } => "top_h",
            Self::EpsilonCutoff { .. } => "epsilon_cutoff",
            Self::EtaCutoff { .. } => "eta_cutoff",
            Self::Xtc { .. } => "xtc",
            Self::Temp { .. } => "temp",
            Self::TempExt { .. } => "temp_ext",
            Self::Mirostat { .. } => "mirostat",
            Self::MirostatV2 { .. } => "mirostat_v2",
            Self::AdaptiveP { .. } => "adaptive_p",
            Self::Processor(_) => SharedProcessor::NAME,
            Self::Custom(stage) => stage.name(),
        }
    }

    /// The simplest stage that does the same, or none if this one does nothing.
    pub(crate) fn simplified(&self) -> Option<Self> {
        let neutral = match *self {
            Self::TempExt { t, delta, .. } if delta <= 0.0 => return Self::Temp { t }.simplified(),
            Self::Edit(ref rule) => rule.is_neutral(),
            Self::TopK { k } => k == 0,
            Self::TopP { p, .. } | Self::Typical { p, .. } => p >= 1.0,
            Self::MinP { p, .. } => p <= 0.0,
            Self::TopNSigma { n } => n <= 0.0,
            Self::Xtc { probability, threshold, .. } => probability <= 0.0 || threshold > 0.5,
            Self::Temp { t } => t == 1.0,
            Self::AdaptiveP { target, .. } => target < 0.0,
            _ => false,
        };
        (!neutral).then(|| self.clone())
    }

    /// How many of the latest tokens the stage can need.
    pub(crate) fn lookback(&self) -> usize {
        match self {
            Self::Edit(rule) => rule.lookback(),
            Self::Processor(_) | Self::Custom(_) => usize::MAX,
            _ => 0,
        }
    }

    /// The chance that the stage runs, if a coin decides.
    pub(crate) fn chance(&self) -> Option<f64> {
        match *self {
            Self::Xtc { probability, .. } if probability < 1.0 => Some(f64::from(probability)),
            _ => None,
        }
    }

    /// Whether the stage steers by the tokens that were drawn from it, and so must be the last.
    pub(crate) fn has_feedback(&self) -> bool {
        matches!(self, Self::Mirostat { .. } | Self::MirostatV2 { .. } | Self::AdaptiveP { .. })
    }

    /// The fewest candidates that the stage may leave, if it has that setting.
    pub(crate) fn min_keep_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::TopP { min_keep, .. }
            | Self::MinP { min_keep, .. }
            | Self::Typical { min_keep, .. }
            | Self::EpsilonCutoff { min_keep, .. }
            | Self::EtaCutoff { min_keep, .. }
            | Self::Xtc { min_keep, .. } => Some(min_keep),
            _ => None,
        }
    }

    /// Whether the outcome can depend on how many candidates are at minus infinity.
    pub(crate) fn counts_banned(&self) -> bool {
        matches!(self, Self::TempExt { .. } | Self::Xtc { min_keep: 2.., .. } | Self::Custom(_))
    }
}

impl Rule {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::LogitBias { .. } => "logit_bias",
            Self::SequenceBias { .. } => "sequence_bias",
            Self::Penalties(_) => "penalties",
            Self::RepetitionPenalty { .. } => "repetition_penalty",
            Self::FrequencyPenalty { .. } => "frequency_penalty",
            Self::PresencePenalty { .. } => "presence_penalty",
            Self::Dry(_) => "dry",
            Self::NoRepeatNgram { .. } => "no_repeat_ngram",
            Self::BadWords { .. } => "bad_words",
            Self::MinLength { .. } => "min_length",
            Self::MinNewTokens { .. } => "min_new_tokens",
            Self::SuppressTokens { .. } => "suppress_tokens",
            Self::BeginSuppressTokens { .. } => "begin_suppress_tokens",
        }
    }

    pub(crate) fn lookback(&self) -> usize {
        match self {
            Self::LogitBias { .. } | Self::SuppressTokens { .. } => 0,
            Self::BeginSuppressTokens { .. } => 1,
            Self::SequenceBias { bias } => bias.iter().map(|(sequence, _)| sequence.len()).max().unwrap_or(0),
            Self::Penalties(Penalties { last_n, .. }) | Self::Dry(Dry { last_n, .. }) => *last_n,
            Self::RepetitionPenalty { .. }
            | Self::FrequencyPenalty { .. }
            | Self::PresencePenalty { .. }
            | Self::NoRepeatNgram { .. } => usize::MAX,
            Self::BadWords { words, .. } => words.iter().map(Vec::len).max().unwrap_or(0),
            Self::MinLength { n, .. } | Self::MinNewTokens { n, .. } => *n,
        }
    }

    /// Whether it raises no value that is 0 or less.
    pub(crate) fn only_lowers(&self) -> bool {
        match self {
            Self::LogitBias { bias } => bias.iter().all(|&(_, value)| value <= 0.0),
            Self::SequenceBias { bias } => bias.iter().all(|&(_, value)| value <= 0.0),
            Self::Penalties(penalties) => {
                penalties.repeat >= 1.0 && penalties.frequency >= 0.0 && penalties.presence >= 0.0
            }
            Self::RepetitionPenalty { penalty } => *penalty >= 1.0,
            Self::FrequencyPenalty { penalty } | Self::PresencePenalty { penalty } => *penalty >= 0.0,
            Self::Dry(dry) => dry.multiplier >= 0.0,
            Self::NoRepeatNgram { .. }
            | Self::BadWords { .. }
            | Self::MinLength { .. }
            | Self::MinNewTokens { .. }
            | Self::SuppressTokens { .. }
            | Self::BeginSuppressTokens { .. } => true,
        }
    }

    pub(crate) fn is_neutral(&self) -> bool {
        match self {
            Self::LogitBias { bias } => bias.is_empty(),
            Self::SequenceBias { bias } => bias.is_empty(),
            Self::Penalties(Penalties { last_n, repeat, frequency, presence, .. }) => {
                *last_n == 0 || (*repeat, *frequency, *presence) == (1.0, 0.0, 0.0)
            }
            Self::RepetitionPenalty { penalty } => *penalty == 1.0,
            Self::FrequencyPenalty { penalty } | Self::PresencePenalty { penalty } => *penalty == 0.0,
            Self::Dry(dry) => dry.multiplier == 0.0 || dry.base < 1.0 || dry.last_n == 0,
            Self::NoRepeatNgram { .. } => false,
            Self::BadWords { words, .. } => words.is_empty(),
            Self::MinLength { n, end_tokens } | Self::MinNewTokens { n, end_tokens } => {
                *n == 0 || end_tokens.is_empty()
            }
            Self::SuppressTokens { tokens } | Self::BeginSuppressTokens { tokens } => tokens.is_empty(),
        }
    }
}
