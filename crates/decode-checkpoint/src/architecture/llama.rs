//! The tensors of Llama and Mistral, of Qwen2 (which adds biases) and of Qwen3 (which normalises heads).

use super::{Architecture, Config, Family, Layer, Norm, NormKind, Positions, Projection};
use crate::Result;
use crate::weights::Tensors;

pub(super) fn read(config: &Config, mut tensors: Tensors) -> Result<Architecture> {
    let layers = (0..config.layers).map(|index| layer(config, &mut tensors, index)).collect::<Result<_>>()?;
    tensors.check_all_taken("layers.")?;
    let final_norm = norm(config, &mut tensors, "norm", config.hidden)?;
    let positions = Positions::Rotary(config.rotary.inverse_frequencies(config.head_dim));
    Architecture::assemble(config, tensors, "embed_tokens.weight", positions, layers, final_norm)
}

fn layer(config: &Config, tensors: &mut Tensors, index: usize) -> Result<Layer> {
    let &Config { family, hidden, head_dim, mlp_width, attention_bias, mlp_bias, .. } = config;
    let (queries, keys) = (config.heads.saturating_mul(head_dim), config.kv_heads.saturating_mul(head_dim));
    let input_bias = attention_bias || family == Family::Qwen2;
    let name = |part: &str| format!("layers.{index}.{part}");
    let mut head_norm =
        |part| (family == Family::Qwen3).then(|| norm(config, tensors, &name(part), head_dim)).transpose();
    Ok(Layer {
        query_norm: head_norm("self_attn.q_norm")?,
        key_norm: head_norm("self_attn.k_norm")?,
        attention_norm: norm(config, tensors, &name("input_layernorm"), hidden)?,
        query: projection(tensors, &name("self_attn.q_proj"), queries, hidden, input_bias)?,
        key: projection(tensors, &name("self_attn.k_proj"), keys, hidden, input_bias)?,
        value: projection(tensors, &name("self_attn.v_proj"), keys, hidden, input_bias)?,
        output: projection(tensors, &name("self_attn.o_proj"), hidden, queries, attention_bias)?,
        mlp_norm: norm(config, tensors, &name("post_attention_layernorm"), hidden)?,
        gate: Some(projection(tensors, &name("mlp.gate_proj"), mlp_width, hidden, mlp_bias)?),
        up: projection(tensors, &name("mlp.up_proj"), mlp_width, hidden, mlp_bias)?,
        down: projection(tensors, &name("mlp.down_proj"), hidden, mlp_width, mlp_bias)?,
    })
}

fn projection(tensors: &mut Tensors, name: &str, outputs: usize, inputs: usize, bias: bool) -> Result<Projection> {
    Ok(Projection {
        weight: tensors.matrix(&format!("{name}.weight"), outputs, inputs)?,
        bias: bias.then(|| tensors.vector(&format!("{name}.bias"), outputs)).transpose()?,
    })
}

fn norm(config: &Config, tensors: &mut Tensors, name: &str, width: usize) -> Result<Norm> {
    let weight = tensors.vector(&format!("{name}.weight"), width)?;
    Ok(Norm { kind: NormKind::Rms, weight, bias: None, epsilon: config.epsilon })
}
