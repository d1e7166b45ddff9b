//! `Pass::attend` in a network of one's own.

use burn::tensor::{Device, Tensor};
use decode_burn::{Backend, BurnModel, Network, Pass};
use decode_core::{Limits, Model, Node};

use super::walk::{assert_same_logits, last_row};

/// Its keys and values are NaN.
const POISON: u32 = 0;

/// One layer of attention over waves of the tokens and positions, whose result is the logits.
#[derive(Clone, Copy)]
struct Waves {
    heads: usize,
    kv_heads: usize,
    head_dim: usize,
    has_poison: bool,
}

impl Network for Waves {
    fn limits(&self) -> Limits {
        Limits::new(self.heads * self.head_dim)
    }

    fn states(&self, pass: &mut Pass<'_>) -> decode_core::Result<Tensor<2>> {
        let device = pass.tokens().device();
        let tokens: Vec<i64> = pass.tokens().try_into_vec_as().unwrap();
        // Made on the host, so that both devices get the same numbers. They are stored by head, so not contiguous.
        let wave = |heads: usize, frequency: f32| {
            let mut numbers = Vec::new();
            for head in 0..heads {
                for (&token, &position) in tokens.iter().zip(pass.positions()) {
                    let is_poison = self.has_poison && token == i64::from(POISON);
                    let phase = (token as usize + 3 * position + 7 * head) as f32;
                    let number = |dim| if is_poison { f32::NAN } else { 2.0 * (phase + frequency * dim as f32).sin() };
                    numbers.extend((0..self.head_dim).map(number));
                }
            }
            Tensor::<1>::from_floats(&numbers[..], &device)
                .reshape([heads, tokens.len(), self.head_dim])
                .swap_dims(0, 1)
        };
        let (queries, keys, values) = (wave(self.heads, 0.9), wave(self.kv_heads, 1.0), wave(self.kv_heads, 0.3));
        Ok(pass.attend(queries, keys, values)?.flatten(1, 2))
    }

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        Ok(states)
    }
}

#[test]
fn heads_of_any_width_attend_as_the_oracles_do() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for (heads, kv_heads, head_dim, prompt_len) in [(3, 1, 1, 300), (2, 2, 21, 40), (2, 1, 128, 300), (1, 1, 1024, 20)]
    {
        let network = Waves { heads, kv_heads, head_dim, has_poison: false };
        let (mut model, mut oracle) = (BurnModel::new(network, &device), BurnModel::new(network, &Device::flex()));
        assert_same_logits(&mut model, &mut oracle, head_dim as u64, prompt_len, 1e-3);
    }
}

/// Under a mask, NaN times a weight of zero would spread to every sequence.
#[test]
fn a_node_reads_no_slot_but_its_ancestors() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut model = BurnModel::new(Waves { heads: 2, kv_heads: 1, head_dim: 4, has_poison: true }, &device);
    assert!(last_row(&mut model, &Node::chain(&[POISON, 1], None))[0].is_nan());
    assert!(last_row(&mut model, &Node::chain(&[1, 2, 3], None)).iter().all(|logit| logit.is_finite()));
}

/// Heads whose keys and values take 1 GiB for each node, though their tensors are views of one number.
struct Vast;

impl Network for Vast {
    fn limits(&self) -> Limits {
        Limits::new(2)
    }

    fn states(&self, pass: &mut Pass<'_>) -> decode_core::Result<Tensor<2>> {
        let shape = [pass.positions().len(), 1 << 17, 1024];
        let heads = Tensor::<3>::from_floats([[[1.0]]], &pass.tokens().device()).expand(shape);
        Ok(pass.attend(heads.clone(), heads.clone(), heads)?.flatten(1, 2))
    }

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        Ok(states)
    }
}

#[test]
fn a_cache_past_the_adapters_largest_buffer_is_an_error() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let error = BurnModel::new(Vast, &device).extend(&Node::chain(&[0, 1, 0], None)).map(drop).unwrap_err().to_string();
    assert!(error.contains("KV cache would need a buffer of 3221225472 bytes, and the adapter's limit is"), "{error}");
}
