//! LFM3: LFM2's layers with windows, a gate for each head, and a norm on each side of every block.

use serde_json::json;

use super::{Family, USUAL, lfm2};
use crate::config::LayerKind::{Convolution, Full, Sliding};
use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::{Architecture, Block, Residual, Result};

pub(super) const LFM3: Family = Family {
    model_types: &["lfm3"],
    aliases: &[("rms_norm_eps", &["rms_norm_eps", "norm_eps"])],
    defaults: || {
        json!({
            "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 128_000, "rms_norm_eps": 1e-5,
            "tie_word_embeddings": true, "conv_L_cache": 7, "sliding_window": 256, "use_sandwich_norm": true,
            "use_attention_gate": true, "rope_theta": 1e6,
            "rope_parameters": {
                "sliding_attention": {"rope_theta": 1e4},
                "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.5, "rope_theta": 1e6},
            },
        })
    },
    read,
    gguf_architectures: &["lfm3"],
    from_gguf,
    gguf_tensors: &[
        ("embedding_norm", "output_norm"),
        ("operator_norm", "attn_norm"),
        ("post_operator_norm", "post_attention_norm"),
        ("conv.in_proj", "shortconv.in_proj"),
        ("conv.conv", "shortconv.conv"),
        ("conv.out_proj", "shortconv.out_proj"),
        ("ffn_norm", "ffn_norm"),
        ("post_ffn_norm", "post_ffw_norm"),
        ("feed_forward.w1", "ffn_gate"),
        ("feed_forward.w3", "ffn_up"),
        ("feed_forward.w2", "ffn_down"),
    ],
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let usual = |index: usize| match index % 4 {
        2 => Full,
        0 if index > 0 => Sliding,
        _ => Convolution,
    };
    let kinds = config.layer_kinds(&[Full, Sliding, Convolution], usual)?;
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let (mlp, has_norms_after) = (lfm2::shape(config.size("intermediate_size")?), config.flag("use_sandwich_norm")?);

    let mut model = weights.model(config, "embedding_norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let first = if kind == Convolution {
            Block::ShortConv(layer.at("conv").short_conv(config)?)
        } else {
            let weights = layer.at("self_attn");
            let mut attention = weights.normed_attention(heads, ["q_norm", "k_norm"])?;
            attention.rotary = Some(model.add_rotary(config.rotary(kind, heads.head_dim)?));
            attention.window = config.window(kind)?;
            if config.flag("use_attention_gate")? {
                let name = if weights.has_module("g_proj") { "g_proj" } else { "gate_proj" };
                attention.gate = Some(weights.projection(name, heads.heads, weights.hidden, false)?);
            }
            Block::Attention(attention)
        };
        let second = Block::Mlp(layer.at("feed_forward").mlp(mlp)?);
        for (name, block) in [("operator_norm", first), ("ffn_norm", second)] {
            let after = has_norms_after.then(|| layer.norm(&format!("post_{name}"))).transpose()?;
            model.blocks.push(Residual::new(Some(layer.norm(name)?), block, after));
        }
    }
    Ok(model)
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map(&[("conv_L_cache", "shortconv.l_cache")]);
    keys.set("use_sandwich_norm", keys.some_layer_has("post_ffw_norm.weight")?);
    keys.set("use_attention_gate", keys.some_layer_has("attn_gate.weight")?);
    keys.plain_rotary_in_windows()?;
    let kinds = keys.windows(1)?;
    keys.mark_layers_without_keys(Convolution, Some(kinds))
}
