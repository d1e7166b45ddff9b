//! Phi-3 and Phi-4: Llama's layers with fused projections, and often LongRoPE on a part of each head.

use serde_json::json;

use super::{Family, MLP_NORM, USUAL};
use crate::config::Config;
use crate::cursor::Weights;
use crate::{Architecture, Attention, Block, Result};

pub(super) const PHI3: Family = Family {
    model_types: &["phi3"],
    defaults: || json!({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5}),
    read,
    gguf_architectures: &["phi3"],
    // With a period of 0, every layer has the window.
    from_gguf: |keys| keys.windows(0).map(drop),
    gguf_tensors: &[MLP_NORM, ("mlp.gate_up_proj", "ffn_up")],
    ..USUAL
};

fn read(config: &Config, weights: &Weights) -> Result<Architecture> {
    let kinds = config.layers_with_one_window(true)?;
    let (heads, mlp) = (config.attention()?, config.mlp("intermediate_size")?);

    let mut model = weights.model(config, "norm")?;
    for (index, kind) in weights.layers_to_read(kinds) {
        let layer = weights.layer(index);
        let attention = Attention {
            rotary: Some(model.add_rotary(config.partial_rotary(kind, heads.head_dim)?)),
            window: config.window(kind)?,
            ..layer.at("self_attn").attention(heads)?
        };
        model.blocks.extend(layer.usual_layer(Block::Attention(attention), Block::Mlp(layer.at("mlp").mlp(mlp)?))?);
    }
    Ok(model)
}
