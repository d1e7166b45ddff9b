//! Gemma 4. The small models have per-layer embeddings and share keys and values, and a large one has experts.

use serde_json::{Map, Value, json};

use super::{Family, USUAL, merged};
use crate::config::LayerKind::{self, Full, Sliding};
use crate::config::{Config, GgufKeys, MlpShape};
use crate::cursor::Weights;
use crate::{
    Architecture, Attention, Block, Experts, KeysAndValues, LayerInput, LayerInputs, Mlp, Residual, Result, Router,
    SharedExpert,
};

const LAYER_INPUT: &str = "hidden_size_per_layer_input";

pub(crate) const GEMMA4: Family = Family {
    model_types: &["gemma4_text"],
    aliases: &[
        ("hidden_act", &["hidden_activation"]),
        ("num_experts_per_tok", &["top_k_experts"]),
        ("moe_intermediate_size", &["moe_intermediate_size", "expert_intermediate_size"]),
    ],
    defaults: || {
        json!({
            "vocab_size": 262_144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
            "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131_072, "rms_norm_eps": 1e-6,
            "tie_word_embeddings": true, "sliding_window": 512, LAYER_INPUT: 256,
            "rope_parameters": {
                "sliding_attention": {"rope_theta": 1e4},
                "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
            },
        })
    },
    per_layer: &["head_dim", "num_key_value_heads", "intermediate_size"],
    read,
    gguf_architectures: &["gemma4"],
    from_gguf,
    gguf_tensors: &[
        ("embed_tokens_per_layer", "per_layer_token_embd"),
        ("per_layer_model_projection", "per_layer_model_proj"),
        ("per_layer_projection_norm", "per_layer_proj_norm"),
        ("per_layer_input_gate", "inp_gate"),
        ("per_layer_projection", "proj"),
        ("post_per_layer_input_norm", "post_norm"),
        ("layer_scalar", "layer_output_scale.weight"),
        ("router.proj", "ffn_gate_inp"),
        ("router.scale", "ffn_gate_inp.scale"),
        ("router.per_expert_scale", "ffn_down_exps.scale"),
        ("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
        ("post_feedforward_layernorm_1", "post_ffw_norm_1"),
        ("post_feedforward_layernorm_2", "post_ffw_norm_2"),
    ],
    ..USUAL
};

pub(crate) const UNIFIED: Family = Family {
    model_types: &["gemma4_unified_text"],
    defaults: || {
        merged((GEMMA4.defaults)(), json!({"max_position_embeddings": 262_144, "sliding_window": 1024, LAYER_INPUT: 0}))
    },
    gguf_architectures: &[],
    ..GEMMA4
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let kinds = layer_kinds(config)?;
    let own_layers = kinds.len().saturating_sub(config.optional_size("num_kv_shared_layers")?.unwrap_or(0));

    let mut model = weights.model(config, "norm")?;
    model.embedding_scale = (model.hidden as f32).sqrt();
    model.logit_cap = config.optional_positive("final_logit_softcapping")?;
    model.layer_inputs = layer_inputs(config, weights, kinds.len())?;
    // The blocks that have keys and values of their own.
    let mut owners = Vec::new();
    for (index, kind) in weights.layers_to_read(kinds) {
        let (config, shares) = (&of_layer(config, index, kind)?, index >= own_layers);
        let owner = shares.then(|| owner(config, &model, &owners, kind)).transpose()?;
        if !shares {
            owners.push((kind, model.blocks.len()));
        }
        add_layer(&mut model, config, &weights.layer(index), (index, kind), owner)?;
    }
    Ok(model)
}

pub(crate) fn layer_kinds(config: &Config) -> Result<Vec<LayerKind>> {
    let mut kinds = config.layer_kinds(&[Full, Sliding], Sliding.with_full_every(6))?;
    // transformers gives the last layer full attention, whatever the config says.
    kinds.pop();
    kinds.push(Full);
    Ok(kinds)
}

/// `config` is the layer's own, and `owner` is the block whose keys and values it reads, if it has none.
pub(crate) fn add_layer(
    model: &mut Architecture,
    config: &Config,
    layer: &Weights,
    (index, kind): (usize, LayerKind),
    owner: Option<usize>,
) -> Result<()> {
    let attention = attention(config, &layer.at("self_attn"), kind, owner)?;
    let rotary = Some(model.add_rotary(config.rotary(kind, attention.head_dim)?));
    let attention = Block::Attention(Attention { rotary, scale: 1.0, window: config.window(kind)?, ..attention });
    let mut blocks = vec![layer.sandwich("input_layernorm", attention, "post_attention_layernorm")?];

    let mut shape = config.mlp("intermediate_size")?;
    if owner.is_some() && config.flag("use_double_wide_mlp")? {
        shape = MlpShape { width: 2 * shape.width, ..shape };
    }
    blocks.push(feed_forward(config, layer, layer.at("mlp").mlp(shape)?)?);
    if let Some(inputs) = &model.layer_inputs {
        blocks.push(layer_input(config, layer, index, inputs.width)?);
    }
    if let Some(last) = blocks.last_mut().filter(|_| layer.has("layer_scalar")) {
        last.state_scale = layer.vector("layer_scalar", 1)?[0];
    }
    model.blocks.extend(blocks);
    Ok(())
}

/// The first configs have keys for the heads of full attention, where later ones have `per_layer_config`.
pub(crate) fn of_layer(config: &Config, index: usize, kind: LayerKind) -> Result<Config> {
    let mut own = config.of_layer(index, GEMMA4.per_layer)?;
    if kind == Full && config.value("per_layer_config").is_none() {
        own.set("head_dim", config.size("global_head_dim")?);
        if let Some(heads) = config.optional_size("num_global_key_value_heads")?
            && config.flag("attention_k_eq_v")?
        {
            own.set("num_key_value_heads", heads);
        }
    }
    Ok(own)
}

/// A layer without keys and values reads those of the last one of its kind that has them.
fn owner(config: &Config, model: &Architecture, owners: &[(LayerKind, usize)], kind: LayerKind) -> Result<usize> {
    let heads = config.attention()?;
    let fits = |&block: &usize| match &model.blocks[block].block {
        Block::Attention(owner) => (owner.kv_heads, owner.head_dim) == (heads.kv_heads, heads.head_dim),
        _ => false,
    };
    let last = owners.iter().rfind(|(own_kind, _)| *own_kind == kind).map(|&(_, block)| block);
    last.filter(fits).ok_or_else(|| config.malformed("num_kv_shared_layers", "leaves a layer no keys that it can read"))
}

fn attention(config: &Config, weights: &Weights, kind: LayerKind, owner: Option<usize>) -> Result<Attention> {
    let shape = config.attention()?.with_bias(config.flag("attention_bias")?);
    let (hidden, head_dim, bias) = (weights.hidden, shape.head_dim, shape.input_bias);
    let (queries, keys) = (shape.heads * head_dim, shape.kv_heads * head_dim);
    let has_values = owner.is_none() && (kind == Sliding || !config.flag("attention_k_eq_v")?);
    let (query, key, value) = if has_values || weights.has_module("qkv_proj") {
        let parts = [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)];
        let [query, key, value] = weights.projections("qkv_proj", parts, bias)?;
        (query, Some(key), Some(value))
    } else {
        (weights.projection("q_proj", queries, hidden, bias)?, None, None)
    };
    let source = if let Some(block) = owner {
        ["k_proj", "v_proj", "k_norm"].into_iter().for_each(|unused| weights.skip(unused));
        KeysAndValues::Shared { block }
    } else {
        KeysAndValues::Own {
            key: key.map_or_else(|| weights.projection("k_proj", keys, hidden, bias), Ok)?,
            key_norm: Some(weights.norm_of_width("k_norm", head_dim)?),
            value,
            value_norm: Some(weights.norm_with(vec![1.0; head_dim])),
        }
    };
    let attention = Attention::new(shape, query, source, weights.projection("o_proj", hidden, queries, bias)?);
    Ok(Attention { query_norm: Some(weights.norm_of_width("q_norm", head_dim)?), ..attention })
}

/// With experts, the dense MLP is a branch beside them, and each branch has its own norms.
fn feed_forward(config: &Config, layer: &Weights, mlp: Mlp) -> Result<Residual> {
    let norm = |name| layer.norm(name).map(Some);
    let (before, after) = (norm("pre_feedforward_layernorm")?, norm("post_feedforward_layernorm")?);
    if !config.flag("enable_moe_block")? {
        return Ok(Residual::new(before, Block::Mlp(mlp), after));
    }
    let (count, active) = config.experts("num_experts")?;
    let root = (layer.hidden as f32).sqrt();
    let router = Router {
        norm: Some(layer.norm_with(layer.vector("router.scale", layer.hidden)?.iter().map(|one| one / root).collect())),
        scales: layer.vector("router.per_expert_scale", count)?,
        ..layer.router("router.proj", (count, active), false)?
    };
    let experts = Experts {
        router,
        before: norm("pre_feedforward_layernorm_2")?,
        experts: layer.at("experts").experts(count, config.mlp("moe_intermediate_size")?)?,
        after: norm("post_feedforward_layernorm_2")?,
        shared: Some(SharedExpert { before, mlp, after: norm("post_feedforward_layernorm_1")?, gate: None }),
    };
    Ok(Residual::new(None, Block::Experts(experts), after))
}

fn layer_inputs(config: &Config, weights: &Weights, layers: usize) -> Result<Option<LayerInputs>> {
    let Some(width) = config.optional_size(LAYER_INPUT)? else { return Ok(None) };
    let vocab_size = config.size("vocab_size")?;
    if config.optional_size("vocab_size_per_layer_input")?.is_some_and(|size| size != vocab_size) {
        return Err(config.refuse("per-layer embeddings for another vocabulary", "vocab_size_per_layer_input"));
    }
    // transformers divides the projection by the root of `hidden` before the norm, and the sum by the root of 2.
    let mut norm = weights.norm_of_width("per_layer_projection_norm", width)?;
    norm.epsilon *= weights.hidden as f32;
    norm.weight.iter_mut().for_each(|weight| *weight *= std::f32::consts::FRAC_1_SQRT_2);
    Ok(Some(LayerInputs {
        width,
        table: weights.matrix("embed_tokens_per_layer.weight", vocab_size, layers * width)?,
        table_scale: (width as f32 / 2.0).sqrt(),
        projection: weights.projection("per_layer_model_projection", layers * width, weights.hidden, false)?,
        norm,
    }))
}

fn layer_input(config: &Config, layer: &Weights, part: usize, width: usize) -> Result<Residual> {
    let block = Block::LayerInput(LayerInput {
        part,
        gate: layer.projection("per_layer_input_gate", width, layer.hidden, false)?,
        activation: config.activation()?,
        output: layer.projection("per_layer_projection", layer.hidden, width, false)?,
    });
    Ok(Residual::new(None, block, Some(layer.norm("post_per_layer_input_norm")?)))
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    keys.map_experts();
    keys.map(&[
        ("final_logit_softcapping", "final_logit_softcapping"),
        ("num_kv_shared_layers", "attention.shared_kv_layers"),
        (LAYER_INPUT, "embedding_length_per_layer_input"),
    ]);
    // The converter writes a count of experts even if they are switched off.
    keys.set("enable_moe_block", keys.some_layer_has("ffn_gate_inp.weight")?);
    let kinds = keys.windows(6)?;
    keys.plain_rotary_in_windows()?;
    if let Some(index) = kinds.iter().position(|&kind| kind == Full) {
        let has_values =
            ["v", "qkv"].iter().any(|name| keys.tensors().contains(&format!("blk.{index}.attn_{name}.weight")));
        keys.set("attention_k_eq_v", !has_values);
    }

    let widths = keys.for_each_layer::<u32>("feed_forward_length")?;
    let kv_heads = keys.for_each_layer::<u32>("attention.head_count_kv")?;
    let mut layers = Map::new();
    for (index, kind) in kinds.into_iter().enumerate() {
        let own = json!({
            "head_dim": keys.size(if kind == Full { "attention.key_length" } else { "attention.key_length_swa" })?,
            "num_key_value_heads": kv_heads.as_ref().map(|heads| heads[index]),
            "intermediate_size": widths.as_ref().map(|widths| widths[index]),
        });
        layers.insert(index.to_string(), own);
    }
    keys.set("per_layer_config", layers);
    GEMMA4.per_layer.iter().for_each(|setting| keys.set(setting, Value::Null));
    Ok(())
}
