//! LFM2: short convolutions in most layers and attention in the rest. It may have experts after its first layers.

use serde_json::{Value, json};

use super::{Family, USUAL, merged};
use crate::config::LayerKind::{Convolution, Full};
use crate::config::{AttentionShape, Config, GgufKeys, MlpShape};
use crate::cursor::Weights;
use crate::{Activation, Architecture, Attention, Block, Experts, Result, Router, Routing};

pub(super) const LFM2: Family = Family {
    model_types: &["lfm2"],
    aliases: &[
        ("rms_norm_eps", &["norm_eps"]),
        ("tie_word_embeddings", &["tie_embedding"]),
        ("intermediate_size", &["block_ff_dim"]),
    ],
    defaults: || {
        defaults(json!({"block_multiple_of": 256, "block_ffn_dim_multiplier": 1, "block_auto_adjust_ff_dim": true}))
    },
    read: |config, weights| read(config, weights, |_, mlp| Ok(Block::Mlp(mlp.mlp(shape(adjusted_width(config)?))?))),
    gguf_architectures: &["lfm2"],
    from_gguf,
    gguf_tensors: &[
        ("embedding_norm", "token_embd_norm"),
        ("operator_norm", "attn_norm"),
        ("self_attn.out_proj", "attn_output"),
        ("q_layernorm", "attn_q_norm"),
        ("k_layernorm", "attn_k_norm"),
        ("conv.in_proj", "shortconv.in_proj"),
        ("conv.conv", "shortconv.conv"),
        ("conv.out_proj", "shortconv.out_proj"),
        ("ffn_norm", "ffn_norm"),
        ("feed_forward.w1", "ffn_gate"),
        ("feed_forward.w3", "ffn_up"),
        ("feed_forward.w2", "ffn_down"),
        ("expert_bias", "exp_probs_b.bias"),
    ],
    ..USUAL
};

pub(super) const MOE: Family = Family {
    model_types: &["lfm2_moe"],
    aliases: &[("rms_norm_eps", &["norm_eps"]), ("tie_word_embeddings", &["tie_embedding"])],
    defaults: || {
        defaults(json!({
            "num_dense_layers": 2, "num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 1792,
            "use_expert_bias": true, "norm_topk_prob": true, "routed_scaling_factor": 1,
        }))
    },
    read: |config, weights| read(config, weights, |index, mlp| sparse(config, index, mlp)),
    gguf_architectures: &["lfm2moe"],
    from_gguf: |keys| {
        const SIGMOID: u32 = 2;
        if keys.get("expert_gating_func")? != Some(SIGMOID) {
            return Err(keys.refuse("a router that is not a sigmoid", "expert_gating_func"));
        }
        keys.map_experts();
        keys.map(&[("num_dense_layers", "leading_dense_block_count")]);
        keys.set("use_expert_bias", keys.some_layer_has("exp_probs_b.bias")?);
        from_gguf(keys)
    },
    ..LFM2
};

fn defaults(own: Value) -> Value {
    let shared = json!({
        "num_key_value_heads": 8, "max_position_embeddings": 128_000, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
        "tie_word_embeddings": true, "conv_L_cache": 3,
    });
    merged(shared, own)
}

fn read(
    config: &Config,
    weights: &Weights,
    feed_forward: impl Fn(usize, &Weights) -> Result<Block>,
) -> Result<Architecture> {
    let listed = config.get::<Vec<usize>>("full_attn_idxs")?;
    let attends = |index| listed.as_ref().is_none_or(|listed| listed.contains(&index));
    let kinds = config.layer_kinds(&[Full, Convolution], |index| if attends(index) { Full } else { Convolution })?;
    let heads = AttentionShape { output_name: "out_proj", ..config.attention()? };

    let mut model = weights.model(config, "embedding_norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let first = match kind {
            Convolution => Block::ShortConv(layer.at("conv").short_conv(config)?),
            _ => Block::Attention(Attention {
                rotary: Some(model.add_rotary(config.rotary(kind, heads.head_dim)?)),
                ..layer.at("self_attn").normed_attention(heads, ["q_layernorm", "k_layernorm"])?
            }),
        };
        model.blocks.push(layer.residual("operator_norm", first)?);
        model.blocks.push(layer.residual("ffn_norm", feed_forward(index, &layer.at("feed_forward"))?)?);
    }
    Ok(model)
}

pub(super) fn shape(width: usize) -> MlpShape {
    MlpShape { width, activation: Activation::Silu, bias: false, names: ["w1", "w3", "w2"] }
}

/// The config states the width that an MLP without a gate would have.
fn adjusted_width(config: &Config) -> Result<usize> {
    let stated = config.size("intermediate_size")?;
    if !config.flag("block_auto_adjust_ff_dim")? {
        return Ok(stated);
    }
    let mut width = 2 * stated / 3;
    if let Some(multiplier) = config.get::<f64>("block_ffn_dim_multiplier")? {
        width = ((multiplier * width as f64) as u32 as usize).next_multiple_of(config.size("block_multiple_of")?);
    }
    Ok(width.max(1))
}

fn sparse(config: &Config, index: usize, mlp: &Weights) -> Result<Block> {
    if index < config.get("num_dense_layers")?.unwrap_or(0) {
        return Ok(Block::Mlp(mlp.mlp(shape(config.size("intermediate_size")?))?));
    }
    let (count, active) = config.experts("num_experts")?;
    let router = mlp.router("gate", (count, active), false)?;
    let bias = if config.flag("use_expert_bias")? { mlp.vector("expert_bias", count)? } else { vec![0.0; count] };
    let router = Router {
        routing: Routing::Sigmoid { bias, normalised: config.flag("norm_topk_prob")? },
        scales: vec![config.positive("routed_scaling_factor")?; count],
        ..router
    };
    let experts = mlp.at("experts").experts(count, shape(config.size("moe_intermediate_size")?))?;
    Ok(Block::Experts(Experts::new(router, experts)))
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map(&[("conv_L_cache", "shortconv.l_cache")]);
    keys.set("block_auto_adjust_ff_dim", false);
    keys.mark_layers_without_keys(Convolution, None)
}
