//! A chain in mid-sequence, as data.

use decode_core::Rng;
use serde::{Deserialize, Serialize};

use super::Chain;
use super::feedback::{Feedback, Offer};
use crate::{Result, Stage, TokenId};

/// A chain's stages with its seed, its random draws and what it knows of its sequence, for another process to carry on.
///
/// Its serialised form may change from release to release. A stage of your own code has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChainState {
    stages: Vec<Stage>,
    seed: Option<u64>,
    rng: [u8; 32],
    prompt: Vec<TokenId>,
    generated: Vec<TokenId>,
    feedback: Feedback,
    offered: Offer,
}

impl Chain {
    /// All that [`from_state`](Self::from_state) needs.
    pub fn state(&self) -> ChainState {
        let history = self.recent.history();
        ChainState {
            stages: self.stages.clone(),
            seed: self.seed,
            rng: self.rng.state(),
            prompt: history.prompt().to_vec(),
            generated: history.generated().to_vec(),
            feedback: self.feedback,
            offered: self.offered.clone(),
        }
    }

    /// A chain that carries on exactly as the one that gave `state` would.
    pub fn from_state(state: ChainState) -> Result<Self> {
        let ChainState { stages, seed, rng, prompt, generated, feedback, offered } = state;
        let mut chain = Self::new(stages)?;
        chain.start(&prompt);
        generated.into_iter().for_each(|token| chain.commit(token));
        Ok(Self { seed, rng: Rng::from_state(rng), feedback, offered, ..chain })
    }
}
