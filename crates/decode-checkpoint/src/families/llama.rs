//! Llama 2 and 3, and the many models with their layers. Mistral's GGUF files call themselves Llamas too.

use serde_json::json;

use super::{Family, USUAL};
use crate::config::{Config, LayerKind};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Result};

pub(super) const LLAMA: Family = Family {
    model_types: &["llama"],
    defaults: || json!({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6}),
    gguf_architectures: &["llama"],
    gguf_pairs_rows: true,
    ..USUAL
};

pub(super) fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let kinds = config.layer_kinds(&[LayerKind::Full], |_| LayerKind::Full)?;
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let mlp = config.mlp("intermediate_size")?.with_bias(config.flag("mlp_bias")?);
    let table = config.rotary(LayerKind::Full, heads.head_dim)?;

    let mut model = weights.model(config, "norm")?;
    let rotary = Some(model.add_rotary(table));
    for (index, _) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let attention = Attention { rotary, ..layer.at("self_attn").attention(heads)? };
        model.blocks.extend(layer.usual_layer(Block::Attention(attention), Block::Mlp(layer.at("mlp").mlp(mlp)?))?);
    }
    Ok(model)
}
