//! SmolLM3: Llama's layers, of which every fourth has no positions.

use serde_json::json;

use super::{Family, USUAL};
use crate::config::LayerKind::{Full, Sliding};
use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Result};

pub(super) const SMOLLM3: Family = Family {
    model_types: &["smollm3"],
    defaults: || {
        json!({
            "num_key_value_heads": 4, "max_position_embeddings": 32_768, "rms_norm_eps": 1e-6, "rope_theta": 2e6,
            "no_rope_layer_interval": 4, "tie_word_embeddings": true,
        })
    },
    read,
    gguf_architectures: &["smollm3"],
    from_gguf,
    gguf_pairs_rows: true,
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    // Despite its name, the list has a 1 for each layer that has positions.
    let (listed, period) = (config.for_each_layer::<u8>("no_rope_layers")?, config.size("no_rope_layer_interval")?);
    let turns = |index: usize| listed.as_ref().map_or(!(index + 1).is_multiple_of(period), |listed| listed[index] != 0);
    let slides = config.flag("use_sliding_window")? && config.value("sliding_window").is_some();
    let kinds = config.layer_kinds(&[Full, Sliding], |index| if slides && !turns(index) { Sliding } else { Full })?;
    let heads = config.attention()?.with_bias(config.flag("attention_bias")?);
    let mlp = config.mlp("intermediate_size")?.with_bias(config.flag("mlp_bias")?);

    let mut model = weights.model(config, "norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let mut attention = Attention { window: config.window(kind)?, ..layer.at("self_attn").attention(heads)? };
        if turns(index) {
            attention.rotary = Some(model.add_rotary(config.rotary(kind, heads.head_dim)?));
        }
        model.blocks.extend(layer.usual_layer(Block::Attention(attention), Block::Mlp(layer.at("mlp").mlp(mlp)?))?);
    }
    Ok(model)
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    let turns = keys.for_each_layer::<bool>("attention.rope_pattern")?;
    keys.set("no_rope_layers", turns.map(|turns| turns.into_iter().map(u8::from).collect::<Vec<_>>()));
    Ok(())
}
