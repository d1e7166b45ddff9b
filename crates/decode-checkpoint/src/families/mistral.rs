//! Mistral, which adds a window to Llama's layers, and Ministral 3, whose queries also grow with their position.

use serde_json::json;

use super::{Family, USUAL};
use crate::config::{Config, GgufKeys, LayerKind};
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, QueryGrowth, Result};

const BETA: &str = "llama_4_scaling_beta";

pub(super) const MISTRAL: Family = Family {
    model_types: &["mistral", "ministral"],
    defaults: || {
        json!({
            "vocab_size": 32_000, "hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32,
            "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131_072,
            "rms_norm_eps": 1e-6, "sliding_window": 4096,
        })
    },
    read: |config, weights| read(config, weights, None),
    ..USUAL
};

pub(super) const MINISTRAL3: Family = Family {
    model_types: &["ministral3"],
    defaults: || {
        json!({
            "vocab_size": 131_072, "hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 34,
            "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262_144,
            "rms_norm_eps": 1e-5,
            "rope_parameters": {
                "rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16_384,
                "mscale": 1, "mscale_all_dim": 1, BETA: 0.1,
            },
        })
    },
    read: |config, weights| read(config, weights, query_growth(config)?),
    gguf_architectures: &["mistral3"],
    from_gguf,
    gguf_pairs_rows: true,
    ..USUAL
};

fn read(config: &Config, weights: &Weights, query_growth: Option<QueryGrowth>) -> Result<Architecture> {
    let kinds = config.layers_with_one_window(true)?;
    let (heads, mlp) = (config.attention()?, config.mlp("intermediate_size")?);

    let mut model = weights.model(config, "norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let attention = Attention {
            query_growth,
            rotary: Some(model.add_rotary(config.rotary(kind, heads.head_dim)?)),
            window: config.window(kind)?,
            ..layer.at("self_attn").attention(heads)?
        };
        model.blocks.extend(layer.usual_layer(Block::Attention(attention), Block::Mlp(layer.at("mlp").mlp(mlp)?))?);
    }
    Ok(model)
}

fn query_growth(config: &Config) -> Result<Option<QueryGrowth>> {
    let settings = config.rotary_settings(LayerKind::Full)?;
    let Some(beta) = settings.optional_positive(BETA)? else { return Ok(None) };
    Ok(Some(QueryGrowth { beta, period: settings.length("original_max_position_embeddings")? }))
}

fn from_gguf(keys: &mut GgufKeys) -> Result<()> {
    let beta = keys.optional_positive("attention.temperature_scale")?;
    keys.rotary_default(BETA, beta)
}
