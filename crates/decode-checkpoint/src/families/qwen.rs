//! Qwen2, which adds biases to Llama's attention, and Qwen3, which normalises its heads and may have experts.

use serde_json::json;

use super::{Family, USUAL};
use crate::config::LayerKind::{self, Full, Sliding};
use crate::config::{AttentionShape, Config, GgufKeys};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Experts, Result, Router, Routing};

pub(super) const QWEN2: Family = Family {
    model_types: &["qwen2"],
    defaults: || json!({"max_position_embeddings": 32_768, "rms_norm_eps": 1e-6, "sliding_window": 4096, "max_window_layers": 28}),
    read: |config, weights| {
        let heads = AttentionShape { input_bias: true, ..config.attention()? };
        read(config, weights, |attention| attention.attention(heads), |_, mlp| dense(config, mlp))
    },
    gguf_architectures: &["qwen2"],
    ..USUAL
};

pub(super) const QWEN3: Family = Family {
    model_types: &["qwen3"],
    defaults: || {
        json!({
            "head_dim": 128, "max_position_embeddings": 32_768, "rms_norm_eps": 1e-6, "sliding_window": 4096,
            "max_window_layers": 28,
        })
    },
    read: |config, weights| read(config, weights, |attention| normed(config, attention), |_, mlp| dense(config, mlp)),
    gguf_architectures: &["qwen3"],
    ..USUAL
};

pub(super) const QWEN3_MOE: Family = Family {
    model_types: &["qwen3_moe"],
    aliases: &[("num_experts", &["num_experts", "num_local_experts"])],
    defaults: || {
        json!({
            "num_key_value_heads": 4, "max_position_embeddings": 32_768, "rms_norm_eps": 1e-6, "sliding_window": 4096,
            "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "decoder_sparse_step": 1,
        })
    },
    read: |config, weights| {
        let mut config = config.clone();
        config.set("max_window_layers", 0);
        read(&config, weights, |attention| normed(&config, attention), |index, mlp| sparse(&config, index, mlp))
    },
    gguf_architectures: &["qwen3moe"],
    from_gguf,
    ..USUAL
};

fn read(
    config: &Config,
    weights: &Weights,
    attention: impl Fn(&Weights) -> Result<Attention>,
    feed_forward: impl Fn(usize, &Weights) -> Result<Block>,
) -> Result<Architecture> {
    let kinds = layer_kinds(config)?;
    let mut model = weights.model(config, "norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let mut attention = attention(&layer.at("self_attn"))?;
        attention.rotary = Some(model.add_rotary(config.rotary(kind, attention.head_dim)?));
        attention.window = config.window(kind)?;
        model.blocks.extend(layer.usual_layer(Block::Attention(attention), feed_forward(index, &layer.at("mlp"))?)?);
    }
    Ok(model)
}

/// Qwen's configs name a window even when it is switched off.
fn layer_kinds(config: &Config) -> Result<Vec<LayerKind>> {
    let slides = config.flag("use_sliding_window")? && config.value("sliding_window").is_some();
    let full_layers: usize = config.get("max_window_layers")?.unwrap_or(0);
    let kinds =
        config.layer_kinds(&[Full, Sliding], |index| if slides && index >= full_layers { Sliding } else { Full })?;
    if !slides && kinds.contains(&Sliding) {
        return Err(config.malformed("layer_types", "has layers with a sliding window, and no window is switched on"));
    }
    Ok(kinds)
}

fn normed(config: &Config, attention: &Weights) -> Result<Attention> {
    attention.normed_attention(config.attention()?.with_bias(config.flag("attention_bias")?), ["q_norm", "k_norm"])
}

fn dense(config: &Config, mlp: &Weights) -> Result<Block> {
    Ok(Block::Mlp(mlp.mlp(config.mlp("intermediate_size")?)?))
}

fn sparse(config: &Config, index: usize, mlp: &Weights) -> Result<Block> {
    let is_listed = config.get::<Vec<usize>>("mlp_only_layers")?.is_some_and(|layers| layers.contains(&index));
    let is_skipped = !(index + 1).is_multiple_of(config.size("decoder_sparse_step")?);
    if is_listed || is_skipped || config.optional_size("num_experts")?.is_none() {
        return dense(config, mlp);
    }
    let (count, active) = config.experts("num_experts")?;
    let routing = Routing::Softmax { normalised: config.flag("norm_topk_prob")? };
    let router = Router { routing, ..mlp.router("gate", (count, active), false)? };
    Ok(Block::Experts(Experts::new(router, mlp.at("experts").experts(count, config.mlp("moe_intermediate_size")?)?)))
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map_experts();
    keys.set("norm_topk_prob", true);
    Ok(())
}
