//! Beam search on scripted and hashed logits.

mod bad_input;
mod brute_force;
mod choices;
mod closed_set;
mod device;
mod memory;
mod recurrent;
mod sampling;
mod steps;
mod text;
mod traps;

use decode_beam::{BeamOptions, BeamSearch};
use decode_core::testing::scripted_model;
use decode_core::{Decoder, History, Model, Processor, Sequence, Stopper, TokenId};

const PROMPT: [TokenId; 1] = [0];

fn search(options: BeamOptions, stopper: Stopper) -> BeamSearch {
    BeamSearch::new(options, stopper).unwrap()
}

fn run(model: impl Model, search: BeamSearch) -> Vec<Sequence> {
    Decoder::new(model).generate(&PROMPT, search).unwrap().sequences
}

fn tokens(sequences: &[Sequence]) -> Vec<&[TokenId]> {
    sequences.iter().map(|sequence| &sequence.tokens[..]).collect()
}

/// A model whose logits depend on the tokens after [`PROMPT`].
fn model(vocab_size: usize, script: impl Fn(&[TokenId]) -> Vec<f32>) -> impl Model {
    scripted_model(vocab_size, move |tokens| script(&tokens[PROMPT.len()..]))
}

/// A processor that bans one token.
struct Ban(TokenId);

impl Processor for Ban {
    fn process(&mut self, _: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        row[self.0 as usize] = f32::NEG_INFINITY;
        Ok(())
    }
}
