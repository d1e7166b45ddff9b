//! Which settings have a meaning.

use std::fmt::{Debug, Display};

use super::{Kind, Rule, Stage};
use crate::{Error, Result, TokenId};

/// llama.cpp's limit on adaptive-p's decay, at which the average remembers 100 tokens.
const MAX_DECAY: f32 = 0.99;

/// The checks of one stage's fields.
struct Checks(&'static str);

impl Checks {
    fn require(&self, holds: bool, field: &'static str, value: impl Debug, expected: &'static str) -> Result<()> {
        if holds {
            return Ok(());
        }
        Err(Error::InvalidSetting { stage: self.0, field, value: format!("{value:?}"), expected })
    }

    fn finite(&self, field: &'static str, value: f32) -> Result<()> {
        self.require(value.is_finite(), field, value, "a finite number")
    }

    fn positive(&self, field: &'static str, value: f32) -> Result<()> {
        self.require(value.is_finite() && value > 0.0, field, value, "a finite number above 0")
    }

    fn not_negative(&self, field: &'static str, value: f32) -> Result<()> {
        self.require(value.is_finite() && value >= 0.0, field, value, "a finite number, 0 or more")
    }

    fn at_most_one(&self, field: &'static str, value: f32) -> Result<()> {
        self.require(value.is_finite() && value <= 1.0, field, value, "a finite number, 1 or less")
    }

    fn bias(&self, value: f32, tokens: impl Display) -> Result<()> {
        let entry = format_args!("{value} for {tokens}");
        self.require(!value.is_nan(), "bias", entry, "a number, or minus infinity to ban")
    }

    fn phrases<'a>(&self, field: &'static str, phrases: impl IntoIterator<Item = &'a Vec<TokenId>>) -> Result<()> {
        let value = format_args!("a list with an empty entry");
        self.require(phrases.into_iter().all(|phrase| !phrase.is_empty()), field, value, "lists of one token or more")
    }
}

impl Stage {
    /// Fails if the stage names a token id of `vocab_size` or more. Unchecked, such ids are ignored.
    pub fn check_vocab_size(&self, vocab_size: usize) -> Result<()> {
        match &self.kind {
            Kind::Edit(rule) => rule.check_vocab_size(vocab_size),
            _ => Ok(()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let checks = Checks(self.name());
        if let Some(count) = self.stray_min_keep {
            return checks.require(false, "min_keep", count, "left out, as this stage has none");
        }
        match self.kind {
            Kind::Edit(ref rule) => rule.check(&checks),
            Kind::TopK { .. } | Kind::Processor(_) | Kind::Custom(_) => Ok(()),
            Kind::TopKTies { k } => checks.require(k > 0, "k", k, "1 or more"),
            Kind::TopP { p, .. } | Kind::Typical { p, .. } => checks.not_negative("p", p),
            Kind::MinP { p, .. } => checks.at_most_one("p", p),
            Kind::TopNSigma { n } => checks.finite("n", n),
            Kind::TopH { h } => checks.require(h > 0.0 && h <= 1.0, "h", h, "above 0 and at most 1"),
            Kind::EpsilonCutoff { epsilon, .. } | Kind::EtaCutoff { epsilon, .. } => {
                checks.require(epsilon > 0.0 && epsilon < 1.0, "epsilon", epsilon, "above 0 and below 1")
            }
            Kind::Xtc { probability, threshold, .. } => {
                checks.at_most_one("probability", probability)?;
                checks.not_negative("threshold", threshold)
            }
            Kind::Temp { t } => checks.finite("t", t),
            Kind::TempExt { t, delta, exponent } => {
                checks.finite("t", t)?;
                checks.finite("delta", delta)?;
                checks.not_negative("exponent", exponent)
            }
            Kind::Mirostat { m: m @ ..2, .. } => checks.require(false, "m", m, "2 or more"),
            Kind::Mirostat { tau, eta, .. } | Kind::MirostatV2 { tau, eta } => {
                checks.not_negative("tau", tau)?;
                checks.not_negative("eta", eta)
            }
            Kind::AdaptiveP { target, decay } => {
                checks.at_most_one("target", target)?;
                checks.require((0.0..=MAX_DECAY).contains(&decay), "decay", decay, "from 0 to 0.99")
            }
        }
    }
}

impl Rule {
    fn check(&self, checks: &Checks) -> Result<()> {
        match self {
            Self::LogitBias { bias } => {
                bias.iter().try_for_each(|(token, value)| checks.bias(*value, format_args!("token {token}")))
            }
            Self::SequenceBias { bias } => {
                checks.phrases("bias", bias.iter().map(|(sequence, _)| sequence))?;
                bias.iter().try_for_each(|(sequence, value)| checks.bias(*value, format_args!("tokens {sequence:?}")))
            }
            Self::Penalties(penalties) => {
                checks.positive("repeat", penalties.repeat)?;
                checks.finite("frequency", penalties.frequency)?;
                checks.finite("presence", penalties.presence)
            }
            Self::RepetitionPenalty { penalty } => checks.positive("penalty", *penalty),
            Self::FrequencyPenalty { penalty } | Self::PresencePenalty { penalty } => {
                checks.finite("penalty", *penalty)
            }
            Self::Dry(dry) => {
                checks.finite("multiplier", dry.multiplier)?;
                checks.finite("base", dry.base)?;
                checks.phrases("breakers", dry.breakers.iter())
            }
            Self::NoRepeatNgram { n } => checks.require(*n > 0, "n", n, "1 or more"),
            Self::BadWords { words, .. } => checks.phrases("words", words.iter()),
            Self::MinLength { .. }
            | Self::MinNewTokens { .. }
            | Self::SuppressTokens { .. }
            | Self::BeginSuppressTokens { .. } => Ok(()),
        }
    }

    pub(crate) fn check_vocab_size(&self, vocab_size: usize) -> Result<()> {
        let largest = match self {
            Self::LogitBias { bias } => bias.iter().map(|(token, _)| token).max(),
            Self::SequenceBias { bias } => bias.iter().flat_map(|(sequence, _)| sequence).max(),
            Self::Dry(dry) => dry.breakers.iter().flatten().max(),
            Self::BadWords { words, end_tokens } => words.iter().flatten().chain(end_tokens.iter()).max(),
            Self::MinLength { end_tokens, .. } | Self::MinNewTokens { end_tokens, .. } => end_tokens.iter().max(),
            Self::SuppressTokens { tokens } | Self::BeginSuppressTokens { tokens } => tokens.iter().max(),
            Self::Penalties(_)
            | Self::RepetitionPenalty { .. }
            | Self::FrequencyPenalty { .. }
            | Self::PresencePenalty { .. }
            | Self::NoRepeatNgram { .. } => None,
        };
        match largest {
            Some(&token) if token as usize >= vocab_size => {
                Err(Error::UnknownToken { stage: self.name(), token, vocab_size })
            }
            _ => Ok(()),
        }
    }
}
