//! Fits the two networks to recorded traffic. `cargo xtask fit` runs it; it is no part of the stable API.

mod edits;
mod gate;
mod ranker;
mod train;

use decode_core::{TokenId, TokenTree};
pub use gate::fit_gate;
pub use ranker::fit_ranker;

/// One request.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The prompt.
    pub prompt_ids: Vec<TokenId>,
    /// The model's answer.
    pub output_ids: Vec<TokenId>,
    /// The drafts that were verified on the way, if they were recorded.
    pub steps: Vec<RecordedStep>,
}

/// One verified draft.
#[derive(Clone, Debug)]
pub struct RecordedStep {
    /// The tokens of the prompt and the answer up to and with the tree's root.
    pub context: usize,
    /// The nodes, best first.
    pub tree: TokenTree,
    /// The model's best tokens after each node, with their logits.
    pub best: Vec<Vec<(TokenId, f32)>>,
}

/// The outcome of a fit.
#[derive(Debug)]
pub struct Fitted {
    /// The Rust source of the weights.
    pub source: String,
    /// How they do on each corpus.
    pub losses: Vec<Losses>,
}

/// Mean nats per token. They are NaN where a corpus has no such tokens.
#[derive(Clone, Copy, Debug)]
pub struct Losses {
    /// On the records that were fitted.
    pub fitted: f64,
    /// On those that were held out.
    pub held_out: f64,
    /// On the same, with every weight at zero.
    pub unfitted: f64,
}

impl Record {
    fn tokens(&self) -> Vec<TokenId> {
        [&self.prompt_ids[..], &self.output_ids].concat()
    }
}
