//! Gemma 4's assistant: layers like Gemma 4's own that share keys and values, which here are the target's.

use decode_files::Object;
use serde_json::json;

use super::{Kind, fit};
use crate::config::LayerKind::{self, Sliding};
use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::families::{Family, gemma4};
use crate::{Architecture, Assistant, Attention, Block, Clusters, Head, KeysAndValues, Result};

const TARGET_WIDTH: &str = "backbone_hidden_size";
const CLUSTERS: &str = "num_centroids";
const ACTIVE: &str = "centroid_intermediate_top_k";
const HAS_CLUSTERS: &str = "use_ordered_embeddings";

pub(super) const ASSISTANT: Kind = Kind {
    classes: &["Gemma4AssistantForCausalLM"],
    family: Family {
        model_types: &["gemma4_assistant"],
        gguf_architectures: &["gemma4-assistant"],
        from_gguf,
        gguf_tensors: &[
            ("pre_projection", "nextn.pre_projection"),
            ("post_projection", "nextn.post_projection"),
            ("layer_scalar", "layer_output_scale.weight"),
        ],
        ..gemma4::GEMMA4
    },
    settings: |json| settings(json, 1536),
    read,
};

pub(super) const UNIFIED: Kind = Kind {
    classes: &["Gemma4UnifiedAssistantForCausalLM"],
    family: Family { model_types: &["gemma4_unified_assistant"], ..gemma4::UNIFIED },
    settings: |json| settings(json, 3840),
    read,
};

/// Those of its layers, and the outer ones that are its own.
fn settings(json: &Object, usual_width: usize) -> Result<Object> {
    let mut keys = json.object("text_config")?.ok_or_else(|| json.missing("text_config"))?;
    let defaults = [
        (TARGET_WIDTH, json!(usual_width)),
        (HAS_CLUSTERS, json!(false)),
        (CLUSTERS, json!(2048)),
        (ACTIVE, json!(32)),
        ("tie_word_embeddings", json!(true)),
    ];
    for (key, default) in defaults {
        keys.insert(key, json.value(key).cloned().unwrap_or(default));
    }
    Ok(keys)
}

fn read(config: &Config, weights: &Weights, target: &Architecture) -> Result<Head> {
    fit::check("vocabulary size", config.size("vocab_size")?, target.vocab_size)?;
    fit::check("width", config.size(TARGET_WIDTH)?, target.hidden)?;
    config.check_attention()?;
    let mut own = weights.model(config, "norm")?;
    for (index, kind) in gemma4::layer_kinds(config)?.into_iter().enumerate() {
        let (block, owner) = owner(target, kind)?;
        let (config, first) = (gemma4::of_layer(config, index, kind)?, own.blocks.len());
        let shape = config.attention()?;
        fit::check_keys((shape.kv_heads, shape.head_dim), owner)?;
        gemma4::add_layer(&mut own, &config, &weights.layer(index), (index, kind), Some(block))?;
        if let Block::Attention(attention) = &mut own.blocks[first].block {
            attention.window = window(attention.window, owner, target)?;
        }
    }
    Ok(Head::Assistant(Assistant {
        hidden: own.hidden,
        input: weights.projection("pre_projection", own.hidden, 2 * target.hidden, false)?,
        rotaries: own.rotaries,
        blocks: own.blocks,
        final_norm: own.final_norm,
        next_state: weights.projection("post_projection", target.hidden, own.hidden, false)?,
        output: own.head.unwrap_or(own.embedding),
        clusters: clusters(config, &weights.at("masked_embedding"), target.vocab_size)?,
    }))
}

/// The target's last block of this kind that has keys and values. Only Gemma 4 normalises its values.
fn owner(target: &Architecture, kind: LayerKind) -> Result<(usize, &Attention)> {
    let mut all = target.blocks.iter().enumerate().filter_map(|(index, residual)| match &residual.block {
        Block::Attention(attention) => Some((index, attention)),
        _ => None,
    });
    // A window that holds the whole context was dropped, but its rotary table still tells it from the last layer.
    let full_rotary = all.clone().next_back().and_then(|(_, last)| last.rotary);
    let found = all.rfind(|(_, attention)| {
        let slides = attention.window.is_some() || attention.rotary != full_rotary;
        slides == (kind == Sliding)
            && matches!(attention.keys_and_values, KeysAndValues::Own { value_norm: Some(_), .. })
    });
    found.ok_or_else(|| fit::for_another_model(format!("this one has no layer of Gemma 4's `{}`", kind.name())))
}

/// transformers lets a query see the last token, and a whole window before it.
fn window(stated: Option<usize>, owner: &Attention, target: &Architecture) -> Result<Option<usize>> {
    if let Some(stated) = stated {
        fit::check("window", stated.min(target.context), owner.window.unwrap_or(target.context))?;
    }
    Ok(owner.window.map(|window| window + 1))
}

fn clusters(config: &Config, weights: &Weights, vocab_size: usize) -> Result<Option<Clusters>> {
    if !config.flag(HAS_CLUSTERS)? {
        weights.discard(|name| name.starts_with("masked_embedding."));
        return Ok(None);
    }
    config.quotient("vocab_size", CLUSTERS)?;
    let count = config.size(CLUSTERS)?;
    let tokens = weights.token_ids("token_ordering", vocab_size)?;
    let mut sorted = tokens.clone();
    sorted.sort_unstable();
    if !sorted.into_iter().eq(0..vocab_size as u32) {
        return Err(fit::problem("`masked_embedding.token_ordering` does not have every token once"));
    }
    let scores = weights.projection("centroids", count, weights.hidden, false)?;
    Ok(Some(Clusters { scores, active: config.at_most(ACTIVE, count)?, tokens }))
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map(&[(TARGET_WIDTH, "embedding_length_out"), (super::mtp::LAYERS, "nextn_predict_layers")]);
    (gemma4::GEMMA4.from_gguf)(keys)
}
