//! Granite: Llama's layers with four multipliers. It may have experts, and from version 4 on Mamba2 layers.

use serde_json::{Value, json};

use super::{Family, MLP_NORM, USUAL, merged};
use crate::config::LayerKind::{self, Full, Recurrent};
use crate::config::{Config, GgufKeys, MlpShape};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Experts, Mamba2, Mlp, Residual, Result, SharedExpert};

const EXPERTS: &str = "num_local_experts";
const SHARED: &str = "shared_intermediate_size";

pub(super) const DENSE: Family = Family {
    model_types: &["granite"],
    defaults: || json!({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "attention_multiplier": 1}),
    read: |config, weights| read(config, weights, config.layer_kinds(&[Full], |_| Full)?, true),
    ..USUAL
};

pub(super) const MOE: Family = Family {
    model_types: &["granitemoe"],
    defaults: || merged((DENSE.defaults)(), json!({EXPERTS: 8, "num_experts_per_tok": 2})),
    ..DENSE
};

/// A GGUF file of any Granite is read as one of these, which can be all that the others can.
pub(super) const HYBRID: Family = Family {
    model_types: &["granitemoehybrid"],
    aliases: &[("layer_types", &["layers_block_type"])],
    defaults: || {
        let own = json!({
            SHARED: 1024, "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4,
            "mamba_expand": 2, "mamba_conv_bias": true,
        });
        merged((MOE.defaults)(), own)
    },
    read: |config, weights| {
        let turns = config.value("position_embedding_type").is_some_and(|kind| kind == "rope");
        read(config, weights, config.layer_kinds(&[Full, Recurrent], |_| Recurrent)?, turns)
    },
    gguf_architectures: &["granite", "granitemoe", "granitehybrid"],
    from_gguf,
    gguf_tensors: &[
        MLP_NORM,
        ("shared_mlp.gate_proj", "ffn_gate_shexp"),
        ("shared_mlp.up_proj", "ffn_up_shexp"),
        ("shared_mlp.output_linear", "ffn_down_shexp"),
        ("in_proj", "ssm_in"),
        ("dt_bias", "ssm_dt.bias"),
        ("D", "ssm_d"),
        ("mamba.norm", "ssm_norm"),
        ("out_proj", "ssm_out"),
    ],
    gguf_pairs_rows: true,
    ..USUAL
};

fn read(config: &Config, weights: &Weights, kinds: Vec<LayerKind>, turns: bool) -> Result<Architecture> {
    let multiplier = |key| config.value(key).map_or(Ok(1.0), |_| config.positive(key));
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let scale = multiplier("residual_multiplier")?;

    let mut model = weights.model(config, "norm")?;
    model.embedding_scale = multiplier("embedding_multiplier")?;
    model.logit_scale = 1.0 / multiplier("logits_scaling")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let first = if kind == Recurrent {
            Block::Mamba2(mamba(config, &layer.at("mamba"))?)
        } else {
            let attention = layer.at("self_attn").attention(heads)?;
            let table = turns.then(|| config.rotary(kind, heads.head_dim)).transpose()?;
            Block::Attention(Attention {
                rotary: table.map(|table| model.add_rotary(table)),
                scale: config.optional_positive("attention_multiplier")?.unwrap_or(attention.scale),
                ..attention
            })
        };
        let blocks = layer.usual_layer(first, feed_forward(config, &layer)?)?;
        model.blocks.extend(blocks.map(|residual| Residual { scale, ..residual }));
    }
    Ok(model)
}

fn mamba(config: &Config, mamba: &Weights) -> Result<Mamba2> {
    // transformers limits the steps of a prompt and not those of later tokens, so a limit has no one meaning.
    if config.get::<(f32, f32)>("time_step_limit")?.is_some_and(|(low, high)| low > 0.0 || high.is_finite()) {
        return Err(config.refuse("a limit on Mamba's steps", "time_step_limit"));
    }
    mamba.mamba2(config, config.size("mamba_expand")? * mamba.hidden)
}

fn feed_forward(config: &Config, layer: &Weights) -> Result<Block> {
    let shared = config.optional_size(SHARED)?.map(|_| shared_mlp(config, layer)).transpose()?;
    if config.optional_size(EXPERTS)?.is_none() {
        let dense = || layer.at("mlp").mlp(config.mlp("intermediate_size")?.with_bias(config.flag("mlp_bias")?));
        return shared.map_or_else(dense, Ok).map(Block::Mlp);
    }
    let (sparse, shape) = (layer.at("block_sparse_moe"), config.mlp("intermediate_size")?);
    let (count, active) = config.experts(EXPERTS)?;
    // The published files have the older of each two names.
    let router =
        sparse.router(if sparse.has_module("router") { "router" } else { "router.layer" }, (count, active), false)?;
    let experts = match sparse.has_module("input_linear") {
        true => sparse.fused_experts(["input_linear.weight", "output_linear.weight"], count, shape)?,
        false => sparse.at("experts").experts(count, shape)?,
    };
    Ok(Block::Experts(Experts { shared: shared.map(SharedExpert::new), ..Experts::new(router, experts) }))
}

fn shared_mlp(config: &Config, layer: &Weights) -> Result<Mlp> {
    let shape = MlpShape { names: ["gate_proj", "up_proj", "output_linear"], ..config.mlp(SHARED)? };
    layer.at("shared_mlp").mlp_fused_as("input_linear", shape)
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    const SHARED_KEY: &str = "expert_shared_feed_forward_length";
    keys.map(&[
        ("embedding_multiplier", "embedding_scale"),
        ("residual_multiplier", "residual_scale"),
        ("attention_multiplier", "attention.scale"),
        ("logits_scaling", "logit_scale"),
        (EXPERTS, "expert_count"),
        ("num_experts_per_tok", "expert_used_count"),
        (SHARED, SHARED_KEY),
        ("mamba_n_heads", "ssm.time_step_rank"),
        ("mamba_n_groups", "ssm.group_count"),
        ("mamba_d_state", "ssm.state_size"),
        ("mamba_d_conv", "ssm.conv_kernel"),
    ]);
    // Without experts, the shared MLP is stored as a plain one.
    if keys.config().optional_size(EXPERTS)?.is_none() && keys.config().optional_size(SHARED)?.is_some() {
        keys.map(&[("intermediate_size", SHARED_KEY)]);
        keys.set(SHARED, Value::Null);
    }
    if let Some(width) = keys.get::<usize>("ssm.inner_size")? {
        let expansion = width / keys.size("embedding_length")?;
        keys.set("mamba_expand", expansion);
    }
    // llama.cpp uses this key as a switch for positions.
    let turns = keys.get("rope.scaling.finetuned")?.unwrap_or(true);
    keys.set("position_embedding_type", if turns { "rope" } else { "nope" });
    keys.mark_layers_without_keys(Recurrent, None)
}
