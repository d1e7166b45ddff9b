//! gpt-oss: experts with biases and a clamped activation, attention sinks, and a window in every other layer.

use serde_json::json;

use super::{Family, USUAL};
use crate::config::LayerKind::{Full, Sliding};
use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::{Activation, Architecture, Attention, Block, Experts, Mlp, Projection, Result};

pub(super) const GPT_OSS: Family = Family {
    model_types: &["gpt_oss"],
    aliases: &[("num_experts", &["num_experts", "num_local_experts"])],
    defaults: || {
        json!({
            "num_key_value_heads": 8, "head_dim": 64, "max_position_embeddings": 131_072, "rms_norm_eps": 1e-5,
            "attention_bias": true, "sliding_window": 128, "num_experts": 128, "num_experts_per_tok": 4,
            "swiglu_alpha": 1.702, "swiglu_limit": 7, "rope_theta": 150_000,
            "rope_parameters": {
                "rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096,
            },
        })
    },
    read,
    gguf_architectures: &["gpt-oss"],
    from_gguf,
    gguf_tensors: &[
        ("sinks", "attn_sinks.weight"),
        ("experts.gate_proj_bias", "ffn_gate_exps.bias"),
        ("experts.up_proj_bias", "ffn_up_exps.bias"),
        ("experts.down_proj_bias", "ffn_down_exps.bias"),
    ],
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let kinds = config.layer_kinds(&[Full, Sliding], Sliding.with_full_every(2))?;
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let (count, active) = config.experts("num_experts")?;

    let mut model = weights.model(config, "norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let attention = Attention {
            rotary: Some(model.add_rotary(config.rotary(kind, heads.head_dim)?)),
            window: config.window(kind)?,
            sinks: Some(layer.vector("self_attn.sinks", heads.heads)?),
            ..layer.at("self_attn").attention(heads)?
        };
        let router = layer.router("mlp.router", (count, active), true)?;
        let experts = Experts::new(router, experts(config, &layer.at("mlp.experts"), count)?);
        model.blocks.extend(layer.usual_layer(Block::Attention(attention), Block::Experts(experts))?);
    }
    Ok(model)
}

fn experts(config: &Config, weights: &Weights, count: usize) -> Result<Vec<Mlp>> {
    let (hidden, width) = (weights.hidden, config.size("intermediate_size")?);
    let activation =
        Activation::ClampedSwiglu { alpha: config.positive("swiglu_alpha")?, limit: config.positive("swiglu_limit")? };
    let stack = |name: &str, outputs, inputs| -> Result<Vec<Projection>> {
        let matrices = weights.transposed_stack(name, count, outputs, inputs)?;
        let biases = weights.matrix(&format!("{name}_bias"), count, outputs)?.to_f32()?;
        let parts = matrices.into_iter().zip(biases.chunks(outputs));
        Ok(parts.map(|(weight, bias)| Projection { weight, bias: Some(bias.to_vec()) }).collect())
    };
    let inputs: Vec<_> = if weights.has("gate_proj") {
        stack("gate_proj", width, hidden)?.into_iter().zip(stack("up_proj", width, hidden)?).map(Into::into).collect()
    } else {
        stack("gate_up_proj", 2 * width, hidden)?.iter().map(|both| both.deinterleave(1)).collect()
    };
    let downs = stack("down_proj", hidden, width)?;
    Ok(inputs.into_iter().zip(downs).map(|(inputs, down)| Mlp::gated(inputs, down, activation)).collect())
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map_experts();
    keys.map(&[("intermediate_size", "expert_feed_forward_length")]);
    keys.windows(2)?;
    // The first files have no key for this setting of the published models.
    keys.rotary_default("truncate", false)
}
