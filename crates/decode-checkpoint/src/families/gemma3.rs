//! Gemma 3: a norm on each side of every block, and a window in five layers of six.

use serde_json::{Value, json};

use super::{Family, USUAL, merged};
use crate::config::LayerKind::{Full, Sliding};
use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Result};

pub(super) const GEMMA3: Family = Family {
    model_types: &["gemma3_text"],
    aliases: &[("hidden_act", &["hidden_activation"])],
    defaults: || {
        json!({
            "vocab_size": 262_208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131_072,
            "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6, "tie_word_embeddings": true,
            "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
            "rope_theta": 1e6, "rope_local_base_freq": 1e4,
        })
    },
    read,
    norms_less_one: true,
    gguf_architectures: &["gemma3"],
    from_gguf,
    gguf_tensors: &[],
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let config = &with_rotary_for_each_kind(config)?;
    let kinds =
        config.layer_kinds(&[Full, Sliding], Sliding.with_full_every(config.size("sliding_window_pattern")?))?;
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let mlp = config.mlp("intermediate_size")?;

    let mut model = weights.model(config, "norm")?;
    model.embedding_scale = (model.hidden as f32).sqrt();
    model.logit_cap = config.optional_positive("final_logit_softcapping")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let attention = Block::Attention(Attention {
            rotary: Some(model.add_rotary(config.rotary(kind, heads.head_dim)?)),
            scale: 1.0 / config.positive("query_pre_attn_scalar")?.sqrt(),
            window: config.window(kind)?,
            ..layer.at("self_attn").normed_attention(heads, ["q_norm", "k_norm"])?
        });
        let mlp = Block::Mlp(layer.at("mlp").mlp(mlp)?);
        model.blocks.push(layer.sandwich("input_layernorm", attention, "post_attention_layernorm")?);
        model.blocks.push(layer.sandwich("pre_feedforward_layernorm", mlp, "post_feedforward_layernorm")?);
    }
    Ok(model)
}

/// The published configs have a base for each kind of layer, and a `rope_scaling` that is for full attention alone.
fn with_rotary_for_each_kind(config: &Config) -> Result<Config> {
    let stated = |key| config.value(key).cloned().unwrap_or_default();
    let settings =
        |kind: &str, theta| merged(json!({"rope_theta": stated(theta)}), stated("rope_parameters")[kind].clone());
    let by_kind: Value = json!({
        Full.name(): merged(settings(Full.name(), "rope_theta"), stated("rope_scaling")),
        Sliding.name(): settings(Sliding.name(), "rope_local_base_freq"),
    });
    let mut config = config.clone();
    config.set("rope_parameters", by_kind);
    config.set("rope_scaling", Value::Null);
    Ok(config)
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    /// The files do not state the scale of attention. Only the model with this many layers has an unusual one.
    const LAYERS_OF_27B: usize = 62;
    let config = keys.config();
    let scalar = match config.layers()? {
        LAYERS_OF_27B => config.size("hidden_size")? / config.size("num_attention_heads")?,
        _ => config.attention()?.head_dim,
    };
    keys.set("query_pre_attn_scalar", scalar);
    keys.map(&[("final_logit_softcapping", "final_logit_softcapping")]);
    keys.windows(6)?;
    keys.plain_rotary_in_windows()
}
