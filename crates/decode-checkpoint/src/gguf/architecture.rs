//! Gives each tensor of a GGUF model its place. The names are the same in every family.

use super::config::Config;
use super::tensors::Tensors;
use crate::architecture::Family;
use crate::weights::paired_place;
use crate::{Activation, Architecture, Error, Layer, Norm, NormKind, Positions, Projection, Result};

pub(super) fn read(config: &Config, vocab_size: usize, tensors: Tensors) -> Result<Architecture> {
    let &Config { family, context, hidden, heads, kv_heads, head_dim, .. } = config;
    let mut placer = Placer { config, tensors };
    let embedding = placer.tensors.matrix("token_embd.weight", vocab_size, hidden)?;
    let layers = (0..config.layers).map(|index| placer.layer(index)).collect::<Result<_>>()?;
    let positions = placer.positions()?;
    let final_norm = placer.norm("output_norm", hidden)?;
    let tensors = &mut placer.tensors;
    let head = tensors.contains(HEAD).then(|| tensors.matrix(HEAD, vocab_size, hidden)).transpose()?;
    tensors.check_all_taken()?;
    Ok(Architecture {
        vocab_size,
        context,
        hidden,
        heads,
        kv_heads,
        head_dim,
        embedding,
        positions,
        activation: if family == Family::Gpt2 { Activation::GeluTanh } else { Activation::Silu },
        layers,
        final_norm,
        head,
        suppressed_tokens: Vec::new(),
    })
}

const HEAD: &str = "output.weight";

struct Placer<'a> {
    config: &'a Config,
    tensors: Tensors,
}

impl Placer<'_> {
    fn positions(&mut self) -> Result<Positions> {
        let &Config { family, context, hidden, head_dim, .. } = self.config;
        if family == Family::Gpt2 {
            return Ok(Positions::Learned(self.tensors.matrix("position_embd.weight", context, hidden)?));
        }
        let mut frequencies = self.config.rotary.inverse_frequencies(head_dim);
        // Llama 3's scaling is stored as a divisor for each frequency.
        if let Some(divisors) = self.tensors.optional_vector("rope_freqs.weight", head_dim / 2)? {
            if !divisors.iter().all(|&divisor| divisor > 0.0) {
                return Err(Error::unsupported("rotary factors that are not above 0 (`rope_freqs.weight`)"));
            }
            for (frequency, divisor) in frequencies.iter_mut().zip(divisors) {
                *frequency /= divisor;
            }
        }
        Ok(Positions::Rotary(frequencies))
    }

    fn layer(&mut self, index: usize) -> Result<Layer> {
        let &Config { family, hidden, head_dim, mlp_width, .. } = self.config;
        let name = |part: &str| format!("blk.{index}.{part}");
        let [mut query, mut key, value] = self.attention_inputs(name)?;
        if family == Family::Llama {
            (query, key) = (unpaired(query, head_dim), unpaired(key, head_dim));
        }
        let mut head_norm = |part| (family == Family::Qwen3).then(|| self.norm(&name(part), head_dim)).transpose();
        Ok(Layer {
            query_norm: head_norm("attn_q_norm")?,
            key_norm: head_norm("attn_k_norm")?,
            attention_norm: self.norm(&name("attn_norm"), hidden)?,
            output: self.projection(&name("attn_output"), hidden, query.weight.rows())?,
            query,
            key,
            value,
            mlp_norm: self.norm(&name("ffn_norm"), hidden)?,
            gate: (family != Family::Gpt2)
                .then(|| self.projection(&name("ffn_gate"), mlp_width, hidden))
                .transpose()?,
            up: self.projection(&name("ffn_up"), mlp_width, hidden)?,
            down: self.projection(&name("ffn_down"), hidden, mlp_width)?,
        })
    }

    /// Query, key and value, which are stored apart or one above another.
    fn attention_inputs(&mut self, name: impl Fn(&str) -> String) -> Result<[Projection; 3]> {
        let &Config { hidden, heads, kv_heads, head_dim, .. } = self.config;
        let (queries, keys) = (heads.saturating_mul(head_dim), kv_heads.saturating_mul(head_dim));
        if !self.tensors.contains(&name("attn_qkv.weight")) {
            return Ok([
                self.projection(&name("attn_q"), queries, hidden)?,
                self.projection(&name("attn_k"), keys, hidden)?,
                self.projection(&name("attn_v"), keys, hidden)?,
            ]);
        }
        let outputs = queries.saturating_add(keys.saturating_mul(2));
        let fused = self.projection(&name("attn_qkv"), outputs, hidden)?;
        Ok([0..queries, queries..queries + keys, queries + keys..outputs].map(|rows| Projection {
            weight: fused.weight.some_rows(rows.clone()),
            bias: fused.bias.as_ref().map(|bias| bias[rows].to_vec()),
        }))
    }

    fn projection(&mut self, name: &str, outputs: usize, inputs: usize) -> Result<Projection> {
        let weight = self.tensors.matrix(&format!("{name}.weight"), outputs, inputs)?;
        let bias_name = format!("{name}.bias");
        let bias = match self.config.family {
            Family::Gpt2 => Some(self.tensors.vector(&bias_name, outputs)?),
            _ => self.tensors.optional_vector(&bias_name, outputs)?,
        };
        Ok(Projection { weight, bias })
    }

    fn norm(&mut self, name: &str, width: usize) -> Result<Norm> {
        let weight = self.tensors.vector(&format!("{name}.weight"), width)?;
        let (kind, bias) = match self.config.family {
            Family::Gpt2 => (NormKind::Layer, Some(self.tensors.vector(&format!("{name}.bias"), width)?)),
            _ => (NormKind::Rms, None),
        };
        Ok(Norm { kind, weight, bias, epsilon: self.config.epsilon })
    }
}

/// Llama's files put side by side the two dimensions of a head that turn together. This puts them half a head apart.
fn unpaired(Projection { weight, bias }: Projection, head_dim: usize) -> Projection {
    let bias = bias.map(|bias| (0..bias.len()).map(|row| bias[paired_place(row, head_dim)]).collect());
    Projection { weight: weight.stored_in_pairs(head_dim), bias }
}
