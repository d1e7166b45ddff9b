//! DFlash: layers like Qwen3's, under Muse Glimmer's names or those of the first checkpoints.

use decode_core::TokenId;
use decode_files::Object;
use serde_json::{Value, json};

use super::{Kind, fit};
use crate::config::LayerKind::{self, Full, Sliding};
use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::families::{Family, MLP_NORM, USUAL};
use crate::{Architecture, Attention, Block, DFlash, Head, Residual, Result, Rotary};

const TAPS: &str = "target_layer_ids";
const MASK: &str = "mask_token_id";
const VALUE_SCALE: &str = "attention_value_scale";

pub(super) const MUSE_GLIMMER: Kind = Kind {
    classes: &["MuseGlimmerAssistantModel"],
    family: Family {
        model_types: &["muse_glimmer_assistant"],
        defaults: || {
            json!({
                "hidden_size": 6656, "intermediate_size": 19_968, "num_hidden_layers": 5, "num_attention_heads": 32,
                "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5, "rope_theta": 5e5,
                "max_position_embeddings": 131_072, "sliding_window": 2048, "block_size": 16,
                "use_sliding_window": true, MASK: 201_818, TAPS: [1, 13, 25, 37, 49],
            })
        },
        ..USUAL
    },
    settings: |json| Ok(json.clone()),
    read,
};

pub(super) const QWEN3: Kind = Kind {
    classes: &["DFlashDraftModel"],
    family: Family {
        aliases: &[("sliding_window", &["swa_window_size"]), ("is_causal", &["is_causal", "causal"])],
        defaults: || json!({"max_position_embeddings": 32_768, "rms_norm_eps": 1e-6, "block_size": 16}),
        gguf_architectures: &["dflash"],
        from_gguf,
        gguf_tensors: &[MLP_NORM, ("fc", "fc"), ("hidden_norm", "enc.output_norm")],
        ..USUAL
    },
    settings: |json| {
        let mut keys = json.clone();
        for (key, value) in json.object("dflash_config")?.map(Object::into_fields).unwrap_or_default() {
            keys.insert(&key, value);
        }
        Ok(keys)
    },
    read,
};

fn read(config: &Config, weights: &Weights, target: &Architecture) -> Result<Head> {
    fit::check("width", weights.hidden, target.hidden)?;
    check_vocabulary(config, weights, target)?;
    let taps = taps(config, target)?;
    let (fc, context_norm) = match weights.has_module("encoder.output_norm_enc") || weights.has_module("encoder.fc") {
        true => ("encoder.fc", "encoder.output_norm_enc"),
        false => ("fc", "hidden_norm"),
    };
    let block_size = config.size("block_size")?;
    if block_size < 2 {
        return Err(config.malformed("block_size", "is 1, which leaves no token to guess"));
    }
    let is_causal = config.flag("is_causal")?;
    let (blocks, rotaries) = layers(config, weights, is_causal)?;
    // Gemma's factor is a part of its embedding in transformers, and other families' come after it.
    let is_gemma = target.embedding_scale == (target.hidden as f32).sqrt();
    let usual_scale = if is_gemma { target.embedding_scale } else { 1.0 };
    Ok(Head::DFlash(DFlash {
        fc: weights.projection(fc, target.hidden, taps.len() * target.hidden, false)?,
        taps,
        context_norm: weights.norm(context_norm)?,
        block_size,
        mask_token: config.require(MASK)?,
        embedding: weights.optional_table("embed_tokens", target.vocab_size)?,
        embedding_scale: config.optional_positive("input_embedding_scale")?.unwrap_or(usual_scale),
        rotaries,
        blocks,
        is_causal,
        final_norm: weights.norm("norm")?,
        output: weights.optional_table("lm_head", target.vocab_size)?,
        logit_scale: config.optional_positive("output_multiplier")?.unwrap_or(1.0),
        logit_cap: config.optional_positive("final_logit_softcapping")?,
    }))
}

/// Muse Glimmer's config states no size. Its GGUF file then lists the tokens without the padding of the target's.
fn check_vocabulary(config: &Config, weights: &Weights, target: &Architecture) -> Result<()> {
    let padding = if weights.are_gguf() { target.vocab_size / 64 } else { 0 };
    if let Some(size) = config.optional_size("vocab_size")?
        && !(size..=size + padding).contains(&target.vocab_size)
    {
        fit::check("vocabulary size", size, target.vocab_size)?;
    }
    match config.require::<TokenId>(MASK)? as usize {
        mask if mask < target.vocab_size => Ok(()),
        mask => Err(fit::for_another_model(format!("its mask is token {mask}, of {}", target.vocab_size))),
    }
}

/// The last block of each layer that it reads.
fn taps(config: &Config, target: &Architecture) -> Result<Vec<usize>> {
    let (layers, wanted) = (fit::layers(target), config.require::<Vec<usize>>(TAPS)?);
    if let Some(stated) = config.optional_size("num_target_layers")? {
        fit::check("number of layers", stated, layers.len())?;
    }
    if wanted.is_empty() {
        return Err(config.malformed(TAPS, "names no layer"));
    }
    let lacks = |index| fit::for_another_model(format!("it reads layer {index}, and the model has {}", layers.len()));
    wanted.into_iter().map(|index| Ok(layers.get(index).ok_or_else(|| lacks(index))?.end - 1)).collect()
}

fn layers(config: &Config, weights: &Weights, is_causal: bool) -> Result<(Vec<Residual>, Vec<Rotary>)> {
    if config.get("rope_is_neox_style")? == Some(false) {
        return Err(config.refuse("interleaved rotary positions", "rope_is_neox_style"));
    }
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let (mlp, table) = (config.mlp("intermediate_size")?, config.partial_rotary(Full, heads.head_dim)?);
    let value_scale = config.optional_positive(VALUE_SCALE)?.unwrap_or(1.0);
    let mut blocks = Vec::new();
    for (index, kind) in layer_kinds(config)?.into_iter().enumerate() {
        let layer = weights.layer(index);
        // Where attention goes both ways, transformers does not count the token itself in its window.
        let window = config.window(kind)?.map(|window| window + usize::from(!is_causal));
        let attention = layer.at("self_attn").normed_attention(heads, ["q_norm", "k_norm"])?;
        let attention = Block::Attention(Attention { rotary: Some(0), window, ..attention });
        let [first, second] = layer.usual_layer(attention, Block::Mlp(layer.at("mlp").mlp(mlp)?))?;
        blocks.extend([Residual { scale: value_scale, ..first }, second]);
    }
    Ok((blocks, vec![table.rotary]))
}

fn layer_kinds(config: &Config) -> Result<Vec<LayerKind>> {
    let all_slide = config.flag("use_swa")?;
    if all_slide || !config.flag("use_sliding_window")? || config.value("sliding_window").is_none() {
        return Ok(vec![if all_slide { Sliding } else { Full }; config.layers()?]);
    }
    config.layer_kinds(&[Full, Sliding], |_| Sliding)
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map(&[
        ("block_size", "block_size"),
        ("hidden_act", "hidden_activation"),
        ("input_embedding_scale", "embedding_scale"),
        ("output_multiplier", "logit_scale"),
        ("final_logit_softcapping", "final_logit_softcapping"),
        (VALUE_SCALE, "attention.value_scale"),
    ]);
    if keys.get::<Value>("attention.rope_pattern")?.is_some() {
        return Err(keys.refuse("layers without rotary positions", "attention.rope_pattern"));
    }
    keys.windows(usize::MAX)?;
    keys.set("use_sliding_window", true);
    let mask: TokenId = keys.file().require("tokenizer.ggml.mask_token_id")?;
    keys.set(MASK, mask);
    // The file names the layers that these states go into.
    let inputs: Vec<std::num::NonZeroUsize> = keys.file().require("dflash.target_layers")?;
    keys.set(TAPS, inputs.iter().map(|layer| layer.get() - 1).collect::<Vec<_>>());
    Ok(())
}
