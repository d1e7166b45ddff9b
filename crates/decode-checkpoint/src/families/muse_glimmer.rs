//! Muse Glimmer: gated attention between two norms, with positions only in the layers that have a window.

use serde_json::json;

use super::{Family, USUAL};
use crate::config::LayerKind::{Full, Sliding};
use crate::config::{AttentionShape, Config, GgufKeys};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Residual, Result};

const THETAS: &str = "layer_rope_theta";

pub(super) const MUSE_GLIMMER: Family = Family {
    model_types: &["muse_glimmer_text"],
    aliases: &[("hidden_act", &["hidden_activation"])],
    defaults: || {
        json!({
            "vocab_size": 202_048, "hidden_size": 6656, "intermediate_size": 19_968, "num_hidden_layers": 52,
            "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128, "max_position_embeddings": 131_072,
            "hidden_activation": "silu", "rms_norm_eps": 1e-5, "post_norm_eps": 1e-8, "sliding_window": 2048,
            "qk_scale_factor": 3.87, "output_multiplier": 0.196_116_135, "final_logit_softcapping": 20,
        })
    },
    read,
    gguf_architectures: &["muse-glimmer"],
    from_gguf,
    gguf_tensors: &[],
    gguf_pairs_rows: true,
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let layers = config.layers()?;
    let is_usually_full = |index: usize| (layers - 1 - index).is_multiple_of(4);
    let kinds = config.layer_kinds(&[Full, Sliding], |index| if is_usually_full(index) { Full } else { Sliding })?;
    let (thetas, theta) =
        (config.for_each_layer::<f32>(THETAS)?, config.rotary_settings(Sliding)?.positive("rope_theta")?);
    if thetas.iter().flatten().any(|own| ![0.0, theta].contains(own)) {
        return Err(config.refuse("rotary bases that differ between layers", THETAS));
    }
    let (heads, mlp) =
        (config.attention()?.with_bias(config.flag("attention_bias")?), config.mlp("intermediate_size")?);

    let mut model = weights.model(config, "norm")?;
    model.embedding_norm = Some(weights.norm_with(vec![1.0; weights.hidden]));
    model.logit_scale = config.positive("output_multiplier")?;
    model.logit_cap = config.optional_positive("final_logit_softcapping")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index).with_norms_less_one();
        let mut attention =
            Attention { window: config.window(kind)?, ..attention(config, &layer.at("self_attn"), heads)? };
        if thetas.as_ref().map_or(!is_usually_full(index), |thetas| thetas[index] != 0.0) {
            attention.rotary = Some(model.add_rotary(config.rotary(kind, heads.head_dim)?));
        }
        let after = layer.with_epsilon(config.positive("post_norm_eps")?);
        for (first, block, second) in [
            ("input_layernorm", Block::Attention(attention), "post_attention_layernorm"),
            ("pre_feedforward_layernorm", Block::Mlp(layer.at("mlp").mlp(mlp)?), "post_feedforward_layernorm"),
        ] {
            model.blocks.push(Residual::new(Some(layer.norm(first)?), block, Some(after.norm(second)?)));
        }
    }
    Ok(model)
}

/// The norms of heads have no weights, and a factor follows that of queries. GGUF files store both as weights.
fn attention(config: &Config, weights: &Weights, heads: AttentionShape) -> Result<Attention> {
    let attention = if weights.are_gguf() {
        weights.normed_attention(heads, ["q_norm", "k_norm"])?
    } else {
        let norm = |factor| weights.norm_with(vec![factor; heads.head_dim]);
        weights.attention(heads)?.with_norms(norm(config.positive("qk_scale_factor")?), norm(1.0))
    };
    let gate = weights.projection("gate_proj", heads.heads * heads.head_dim, weights.hidden, false)?;
    Ok(Attention { gate: Some(gate), ..attention })
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map(&[("output_multiplier", "logit_scale"), ("final_logit_softcapping", "final_logit_softcapping")]);
    let theta = keys.config().rotary_settings(Sliding)?.positive("rope_theta")?;
    let thetas: Vec<_> = keys.windows(4)?.into_iter().map(|kind| if kind == Sliding { theta } else { 0.0 }).collect();
    keys.set(THETAS, thetas);
    Ok(())
}
