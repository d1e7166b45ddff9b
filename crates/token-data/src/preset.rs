use std::fmt;
use std::str::FromStr;

use crate::stage::{Kind, Rule};
use crate::{Error, Stage};

/// A library whose order of stages and defaults to follow. It parses from `llama.cpp` or `transformers`.
///
/// ```
/// use token_data::{Chain, Preset, Stage};
///
/// let mut stages = [Stage::top_p(0.9), Stage::temp(0.7), Preset::Transformers.top_k(50)];
/// Preset::Transformers.sort(&mut stages);
/// assert_eq!(stages.each_ref().map(Stage::name), ["temp", "top_k_ties", "top_p"]);
///
/// let chain = Chain::new(Preset::LlamaCpp.defaults())?;
/// # Ok::<(), token_data::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preset {
    /// Bias, penalties, DRY, bans, top-n-sigma, top-h, top-k, typical, top-p, min-p, epsilon, eta, XTC, temperature.
    LlamaCpp,
    /// Bias, penalties, DRY, bans, temperature, top-n-sigma, top-h, top-k, top-p, min-p, typical, epsilon, eta, XTC.
    Transformers,
}

impl Preset {
    /// Puts `stages` in this library's order. Your own stages follow the bans, and mirostat or adaptive-p comes
    /// last.
    pub fn sort(self, stages: &mut [Stage]) {
        stages.sort_by_key(|stage| self.place(stage.kind()));
    }

    /// This library's top-k: llama.cpp keeps exactly `k` tokens, and transformers also those tied with the last.
    /// With `k` 0 the stage is off.
    pub fn top_k(self, k: usize) -> Stage {
        if self == Self::Transformers && k > 0 { Stage::top_k_ties(k) } else { Stage::top_k(k) }
    }

    /// What this library samples with by default: top-k 40, top-p 0.95, min-p 0.05 and temperature 0.8 for llama.cpp,
    /// and top-k 50 for transformers.
    pub fn defaults(self) -> Vec<Stage> {
        match self {
            Self::LlamaCpp => vec![self.top_k(40), Stage::top_p(0.95), Stage::min_p(0.05), Stage::temp(0.8)],
            Self::Transformers => vec![self.top_k(50)],
        }
    }

    fn place(self, kind: &Kind) -> u8 {
        let either = |llama_cpp, transformers| if self == Self::LlamaCpp { llama_cpp } else { transformers };
        match kind {
            Kind::Edit(Rule::LogitBias { .. } | Rule::SequenceBias { .. }) => 0,
            Kind::Edit(Rule::Penalties(_) | Rule::RepetitionPenalty { .. }) => 1,
            Kind::Edit(Rule::FrequencyPenalty { .. } | Rule::PresencePenalty { .. }) => 2,
            Kind::Edit(Rule::Dry(_)) => 3,
            Kind::Edit(
                Rule::NoRepeatNgram { .. }
                | Rule::BadWords { .. }
                | Rule::MinLength { .. }
                | Rule::MinNewTokens { .. }
                | Rule::SuppressTokens { .. }
                | Rule::BeginSuppressTokens { .. },
            ) => 4,
            Kind::Processor(_) | Kind::Custom(_) => 5,
            Kind::Temp { .. } | Kind::TempExt { .. } => either(17, 6),
            Kind::TopNSigma { .. } => 7,
            Kind::TopH { .. } => 8,
            Kind::TopK { .. } | Kind::TopKTies { .. } => 9,
            Kind::Typical { .. } => either(10, 13),
            Kind::TopP { .. } => 11,
            Kind::MinP { .. } => 12,
            Kind::EpsilonCutoff { .. } => 14,
            Kind::EtaCutoff { .. } => 15,
            Kind::Xtc { .. } => 16,
            Kind::Mirostat { .. } | Kind::MirostatV2 { .. } | Kind::AdaptiveP { .. } => 18,
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::LlamaCpp => "llama.cpp",
            Self::Transformers => "transformers",
        })
    }
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let preset = [Self::LlamaCpp, Self::Transformers].into_iter().find(|preset| preset.to_string() == name);
        preset.ok_or_else(|| Error::UnknownPreset { name: name.to_owned() })
    }
}
