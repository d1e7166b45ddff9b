//! Wraps a Burn module of one's own as a `Model`, which then runs every strategy.
//!
//! `cargo run -p decode-burn --example own_module -- [ndarray|flex|wgpu]`

use std::error::Error;

use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use decode_burn::{Backend, BurnModel, Network, Pass};
use decode_core::testing::check_model;
use decode_core::{Decoder, Greedy, Limits, Plain, Stopper};

const VOCAB_SIZE: usize = 50;
const CONTEXT: usize = 64;
const HEADS: usize = 2;
const HEAD_DIM: usize = 8;
const WIDTH: usize = HEADS * HEAD_DIM;

/// One layer of attention, with random weights.
#[derive(Module, Debug)]
struct Tiny {
    tokens: Embedding,
    positions: Embedding,
    query: Linear,
    key: Linear,
    value: Linear,
    head: Linear,
}

impl Tiny {
    fn new(device: &Device) -> Self {
        let linear = |outputs| LinearConfig::new(WIDTH, outputs).init(device);
        Self {
            tokens: EmbeddingConfig::new(VOCAB_SIZE, WIDTH).init(device),
            positions: EmbeddingConfig::new(CONTEXT, WIDTH).init(device),
            query: linear(WIDTH),
            key: linear(WIDTH),
            value: linear(WIDTH),
            head: linear(VOCAB_SIZE),
        }
    }
}

impl Network for Tiny {
    fn limits(&self) -> Limits {
        Limits::new(VOCAB_SIZE).context(CONTEXT)
    }

    fn states(&self, pass: &mut Pass<'_>) -> decode_core::Result<Tensor<2>> {
        let tokens = self.tokens.forward(pass.tokens().unsqueeze());
        let x: Tensor<2> = (tokens + self.positions.forward(pass.position_ids().unsqueeze())).squeeze_dim(0);
        let heads = |linear: &Linear| linear.forward(x.clone()).reshape([x.dims()[0], HEADS, HEAD_DIM]);
        // This call takes the place of the module's own cache, causal mask and attention.
        let attended = pass.attend(heads(&self.query), heads(&self.key), heads(&self.value))?;
        Ok(x + attended.flatten(1, 2))
    }

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        Ok(self.head.forward(states))
    }
}

fn run(backend: Backend) -> Result<Vec<u32>, Box<dyn Error>> {
    let adapter = backend.open()?;
    adapter.device().seed(1);
    let mut model = BurnModel::new(Tiny::new(adapter.device()), adapter.device());
    // Trees must give the logits that their paths give alone. This needs decode-core's feature `testing`.
    check_model(&mut model, 1e-4)?;
    let mut output = Decoder::new(model).generate(&[1, 2, 3], Plain::new(Greedy, Stopper::new(12)))?;
    Ok(output.sequences.remove(0).tokens)
}

fn main() -> Result<(), Box<dyn Error>> {
    let backend = std::env::args().nth(1).map_or(Ok(Backend::Flex), |name| name.parse())?;
    println!("{:?}", run(backend)?);
    Ok(())
}

#[test]
fn the_module_conforms_and_generates() {
    assert_eq!(run(Backend::Flex).unwrap().len(), 12);
}
