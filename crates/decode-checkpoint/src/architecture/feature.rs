use std::fmt;

use super::Architecture;
use crate::{Error, Result};

/// A part of an [`Architecture`] that changes the logits, and that a runner could overlook.
///
/// A runner that meets a new variant of an enum has to say what it does with it, but a new field goes unnoticed. So
/// each field that is added to the description comes with a variant here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// [`Architecture::suppressed_tokens`] is not empty.
    SuppressedTokens,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SuppressedTokens => "suppressed tokens",
        })
    }
}

impl Architecture {
    /// The features that this model uses.
    fn features(&self) -> Vec<Feature> {
        // Every field is named, so that a new one does not compile until it is weighed here.
        let Self {
            vocab_size: _,
            context: _,
            hidden: _,
            heads: _,
            kv_heads: _,
            head_dim: _,
            embedding: _,
            positions: _,
            activation: _,
            layers: _,
            final_norm: _,
            head: _,
            suppressed_tokens,
        } = self;
        let mut features = Vec::new();
        if !suppressed_tokens.is_empty() {
            features.push(Feature::SuppressedTokens);
        }
        features
    }

    /// Refuses a model that uses a feature which is not among those that a runner knows.
    ///
    /// A runner that calls this stays right when it is built against a later release of this crate.
    pub fn check_features(&self, known: &[Feature]) -> Result<()> {
        match self.features().into_iter().find(|feature| !known.contains(feature)) {
            Some(feature) => Err(Error::UnknownFeature { feature }),
            None => Ok(()),
        }
    }
}
