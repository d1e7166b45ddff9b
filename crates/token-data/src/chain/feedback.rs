//! The last stages that steer by what was drawn: mirostat and adaptive-p.

use crate::stage::Kind;
use crate::{TokenDataArray, TokenId};

/// What such a stage has learned from the sequence so far.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Feedback {
    None,
    Mirostat { tau: f32, eta: f32, mu: f32 },
    AdaptiveP { target: f32, decay: f32, average: f32 },
}

impl Feedback {
    /// The state of a chain of `steps` before its first token.
    pub(super) fn new(steps: &[Kind]) -> Self {
        match steps.last() {
            Some(&(Kind::Mirostat { tau, eta, .. } | Kind::MirostatV2 { tau, eta })) => {
                Self::Mirostat { tau, eta, mu: 2.0 * tau }
            }
            Some(&Kind::AdaptiveP { target, decay }) => Self::AdaptiveP { target, decay, average: target },
            _ => Self::None,
        }
    }

    pub(super) fn is_none(self) -> bool {
        matches!(self, Self::None)
    }

    /// What the stage aims at for the next token: mirostat's limit on surprise, or adaptive-p's probability.
    pub(super) fn aim(self) -> f32 {
        match self {
            Self::None => 0.0,
            Self::Mirostat { mu, .. } => mu,
            Self::AdaptiveP { target, average, .. } => (2.0 * target - average).clamp(0.0, 1.0),
        }
    }

    /// Learns from `token`, if `offer` could have given it.
    pub(super) fn learn(&mut self, token: TokenId, offer: &Offer) {
        let Some(&(_, chance)) = offer.chances.iter().find(|(id, _)| *id == token) else { return };
        match self {
            Self::None => {}
            Self::Mirostat { tau, eta, mu } => *mu = (*mu - *eta * (-chance.log2() - *tau)).clamp(f32::MIN, f32::MAX),
            Self::AdaptiveP { decay, average, .. } => {
                let weighted: f32 = offer.originals.iter().filter(|(id, _)| *id == token).map(|(_, p)| p).sum();
                *average = *decay * *average + (1.0 - *decay) * weighted / chance;
            }
        }
    }
}

/// The distribution of a row, as a stage with feedback needs it once the token is known. Sampling and listing make the
/// same one, so neither changes what the other leads to.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Offer {
    /// Each token that can be drawn, with its chance.
    pub(super) chances: Vec<(TokenId, f32)>,
    /// For adaptive-p, a token's probability before that stage, times its chance. XTC's coins can give a token several
    /// such entries, whose sum over its whole chance is then the probability to expect, given the token.
    originals: Vec<(TokenId, f32)>,
    keeps_originals: bool,
}

impl Offer {
    pub(super) fn new(feedback: Feedback) -> Self {
        Self { keeps_originals: matches!(feedback, Feedback::AdaptiveP { .. }), ..Self::chances_only(Vec::new()) }
    }

    /// One that nothing will learn from, in the caller's storage.
    pub(super) fn chances_only(chances: Vec<(TokenId, f32)>) -> Self {
        Self { chances, originals: Vec::new(), keeps_originals: false }
    }

    pub(super) fn has_storage(&self) -> bool {
        self.chances.capacity() > 0
    }

    pub(super) fn clear(&mut self) {
        self.chances.clear();
        self.originals.clear();
    }

    /// Adds what the steps have left of a row of `vocab_size`, for a fall of the coins whose chance is `share`.
    pub(super) fn add(&mut self, candidates: &mut TokenDataArray, share: f32, vocab_size: usize) {
        let first = self.originals.len();
        if self.keeps_originals {
            self.originals.reserve(vocab_size);
            self.originals.extend(candidates.iter().map(|candidate| (candidate.id, candidate.p)));
        }
        candidates.softmax();
        for ((_, original), candidate) in self.originals[first..].iter_mut().zip(&*candidates) {
            *original *= candidate.p * share;
        }
        let chances = candidates.iter().map(|candidate| (candidate.id, candidate.p * share));
        self.chances.extend(chances.filter(|&(_, chance)| chance > 0.0));
    }

    /// Sums the chances that several calls of [`add`](Self::add) gave one token.
    pub(super) fn merge(&mut self) {
        self.chances.sort_unstable_by_key(|&(token, chance)| (token, chance.to_bits()));
        self.chances.dedup_by(|next, kept| {
            let is_same_token = next.0 == kept.0;
            if is_same_token {
                kept.1 += next.1;
            }
            is_same_token
        });
    }
}
