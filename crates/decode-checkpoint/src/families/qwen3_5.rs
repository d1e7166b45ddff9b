//! Qwen3.5 and its successors: gated DeltaNet in three layers of four, and gated attention in the fourth.

use serde_json::{Value, json};

use super::{Family, USUAL};
use crate::config::LayerKind::{Full, Recurrent};
use crate::config::{AttentionShape, Config, GgufKeys};
use crate::cursor::Weights;
use crate::heads::mtp;
use crate::{Architecture, Attention, Block, Experts, Result, SharedExpert};

pub(super) const DENSE: Family = Family {
    model_types: &["qwen3_5_text"],
    defaults: || {
        defaults(json!({
            "hidden_size": 4096, "intermediate_size": 12_288, "num_hidden_layers": 32, "num_key_value_heads": 4,
        }))
    },
    read: |config, weights| read(config, weights, |mlp| Ok(Block::Mlp(mlp.mlp(config.mlp("intermediate_size")?)?))),
    norms_less_one: true,
    gguf_architectures: &["qwen35"],
    from_gguf,
    gguf_tensors: &[
        ("in_proj_qkv", "attn_qkv"),
        ("in_proj_z", "attn_gate"),
        ("in_proj_qkv_z", "attn_qkv_gate"),
        ("in_proj_b", "ssm_beta"),
        ("in_proj_a", "ssm_alpha"),
        ("in_proj_b_a", "ssm_beta_alpha"),
        ("dt_bias", "ssm_dt.bias"),
        ("linear_attn.norm", "ssm_norm"),
        ("out_proj", "ssm_out"),
        ("shared_expert.gate_proj", "ffn_gate_shexp"),
        ("shared_expert.up_proj", "ffn_up_shexp"),
        ("shared_expert.down_proj", "ffn_down_shexp"),
        ("shared_expert_gate", "ffn_gate_inp_shexp"),
    ],
    ..USUAL
};

pub(super) const MOE: Family = Family {
    model_types: &["qwen3_5_moe_text"],
    defaults: || {
        defaults(json!({
            "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2, "num_experts": 256,
            "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
        }))
    },
    read: |config, weights| read(config, weights, |mlp| experts(config, mlp)),
    gguf_architectures: &["qwen35moe"],
    from_gguf: |keys| {
        keys.map_experts();
        keys.map(&[("shared_expert_intermediate_size", "expert_shared_feed_forward_length")]);
        from_gguf(keys)
    },
    ..DENSE
};

fn defaults(own: Value) -> Value {
    let shared = json!({
        "vocab_size": 248_320, "num_attention_heads": 16, "head_dim": 256, "max_position_embeddings": 32_768,
        "rms_norm_eps": 1e-6, "partial_rotary_factor": 0.25, "full_attention_interval": 4,
        "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
        "linear_num_key_heads": 16, "linear_num_value_heads": 32,
    });
    super::merged(shared, own)
}

fn read(config: &Config, weights: &Weights, feed_forward: impl Fn(&Weights) -> Result<Block>) -> Result<Architecture> {
    let period = config.size("full_attention_interval")?;
    let kinds = config.layer_kinds(&[Full, Recurrent], Recurrent.with_full_every(period))?;
    let heads = AttentionShape { gated_queries: true, ..config.attention()?.with_bias(config.flag("attention_bias")?) };

    let mut model = weights.model(config, "norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let first = match kind {
            Recurrent => Block::DeltaNet(layer.at("linear_attn").delta_net(config)?),
            // A text token has one position on all three of `mrope_section`'s axes, so the table is a plain one.
            _ => Block::Attention(Attention {
                rotary: Some(model.add_rotary(config.partial_rotary(kind, heads.head_dim)?)),
                ..layer.at("self_attn").normed_attention(heads, ["q_norm", "k_norm"])?
            }),
        };
        model.blocks.extend(layer.usual_layer(first, feed_forward(&layer.at("mlp"))?)?);
    }
    Ok(model)
}

fn experts(config: &Config, mlp: &Weights) -> Result<Block> {
    let (count, active) = config.experts("num_experts")?;
    let router = mlp.router("gate", (count, active), false)?;
    let experts = mlp.at("experts").experts(count, config.mlp("moe_intermediate_size")?)?;
    let shared = SharedExpert {
        gate: Some(mlp.projection("shared_expert_gate", 1, mlp.hidden, false)?),
        ..SharedExpert::new(mlp.at("shared_expert").mlp(config.mlp("shared_expert_intermediate_size")?)?)
    };
    Ok(Block::Experts(Experts { shared: Some(shared), ..Experts::new(router, experts) }))
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    // The count of layers includes those of the head.
    keys.map(&[(mtp::LAYERS, "nextn_predict_layers")]);
    let layers = keys.config().layers()?.saturating_sub(keys.config().get(mtp::LAYERS)?.unwrap_or(0));
    keys.set("num_hidden_layers", layers);

    keys.map(&[
        ("linear_conv_kernel_dim", "ssm.conv_kernel"),
        ("linear_key_head_dim", "ssm.state_size"),
        ("linear_num_key_heads", "ssm.group_count"),
        ("linear_num_value_heads", "ssm.time_step_rank"),
    ]);
    let value_dim = keys.size("ssm.inner_size")? / keys.size("ssm.time_step_rank")?;
    keys.set("linear_value_head_dim", value_dim);
    let period = keys.get("full_attention_interval")?.unwrap_or(4);
    keys.set("full_attention_interval", period);
    if let Some(recurrent) = keys.for_each_layer("attention.recurrent_layers")? {
        keys.set_layer_kinds(&recurrent.into_iter().map(|is| if is { Recurrent } else { Full }).collect::<Vec<_>>());
    }
    Ok(())
}
