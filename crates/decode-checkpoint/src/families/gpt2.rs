//! GPT-2: learned positions, layer norms, biases everywhere, and projections that are stored as inputs x outputs.

use serde_json::{Value, json};

use super::{Family, USUAL};
use crate::config::{Config, LayerKind};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, KeysAndValues, Mlp, Norm, NormKind, Projection, Residual, Result};

pub(super) const GPT2: Family = Family {
    model_types: &["gpt2"],
    aliases: &[
        ("hidden_size", &["hidden_size", "n_embd"]),
        ("num_attention_heads", &["num_attention_heads", "n_head"]),
        ("num_hidden_layers", &["num_hidden_layers", "n_layer"]),
        ("max_position_embeddings", &["max_position_embeddings", "n_positions"]),
        ("intermediate_size", &["n_inner"]),
        ("rms_norm_eps", &["layer_norm_epsilon"]),
        ("hidden_act", &["activation_function"]),
    ],
    defaults: || {
        json!({
            "vocab_size": 50_257, "n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": 1024,
            "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new", "tie_word_embeddings": true,
        })
    },
    read,
    gguf_architectures: &["gpt2"],
    from_gguf: |keys| {
        keys.map(&[("rms_norm_eps", "attention.layer_norm_epsilon")]);
        Ok(())
    },
    gguf_tensors: &[
        ("wte", "token_embd"),
        ("wpe", "position_embd"),
        ("ln_f", "output_norm"),
        ("ln_1", "attn_norm"),
        ("attn.c_attn", "attn_qkv"),
        ("attn.c_proj", "attn_output"),
        ("ln_2", "ffn_norm"),
        ("mlp.c_fc", "ffn_up"),
        ("mlp.c_proj", "ffn_down"),
    ],
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    for (key, usual) in
        [("scale_attn_weights", true), ("scale_attn_by_inverse_layer_idx", false), ("add_cross_attention", false)]
    {
        if config.get(key)? == Some(!usual) {
            return Err(config.refuse("an unusual kind of attention", key));
        }
    }
    let layers = config.layer_kinds(&[LayerKind::Full], |_| LayerKind::Full)?.len();
    let mut whole_heads = config.clone();
    ["num_key_value_heads", "head_dim"].into_iter().for_each(|key| whole_heads.set(key, Value::Null));
    let (heads, hidden, activation) = (whole_heads.attention()?, weights.hidden, config.activation()?);
    let width = config.optional_size("intermediate_size")?.unwrap_or(4 * hidden);

    let mut model = weights.model_with(config, "wte", norm(weights, "ln_f")?)?;
    model.positions = Some(weights.matrix("wpe.weight", model.context, hidden)?);
    for index in 0..layers {
        let layer = weights.at(&format!("h.{index}"));
        let [query, key, value] = projection(&layer, "attn.c_attn", 3 * hidden, hidden)?.split([hidden; 3]);
        let output = projection(&layer, "attn.c_proj", hidden, hidden)?;
        let attention = Attention::new(heads, query, KeysAndValues::new(key, Some(value)), output);
        let (up, down) =
            (projection(&layer, "mlp.c_fc", width, hidden)?, projection(&layer, "mlp.c_proj", hidden, width)?);
        let mlp = Mlp { gate: None, up, down, activation };
        model.blocks.push(Residual::new(Some(norm(&layer, "ln_1")?), Block::Attention(attention), None));
        model.blocks.push(Residual::new(Some(norm(&layer, "ln_2")?), Block::Mlp(mlp), None));
    }
    Ok(model)
}

fn projection(weights: &Weights, name: &str, outputs: usize, inputs: usize) -> Result<Projection> {
    let module = weights.at(name);
    let weight = module.transposed_stack("weight", 1, outputs, inputs)?.remove(0);
    Ok(Projection { weight, bias: Some(module.vector("bias", outputs)?) })
}

fn norm(weights: &Weights, name: &str) -> Result<Norm> {
    let norm = weights.norm(name)?;
    Ok(Norm { kind: NormKind::Layer, bias: Some(weights.at(name).vector("bias", weights.hidden)?), ..norm })
}
