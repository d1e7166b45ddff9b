//! The tensors of GPT-2, which stores a projection as inputs x outputs, and query, key and value as one.

use super::{Architecture, Config, Layer, Norm, NormKind, Positions, Projection};
use crate::Result;
use crate::weights::Tensors;

pub(super) fn read(config: &Config, mut tensors: Tensors) -> Result<Architecture> {
    let layers = (0..config.layers).map(|index| layer(config, &mut tensors, index)).collect::<Result<_>>()?;
    tensors.check_all_taken("h.")?;
    let final_norm = norm(config, &mut tensors, "ln_f")?;
    let positions = Positions::Learned(tensors.matrix("wpe.weight", config.context, config.hidden)?);
    Architecture::assemble(config, tensors, "wte.weight", positions, layers, final_norm)
}

fn layer(config: &Config, tensors: &mut Tensors, index: usize) -> Result<Layer> {
    let &Config { hidden, mlp_width, .. } = config;
    let name = |part: &str| format!("h.{index}.{part}");
    let [query, key, value] = projections(tensors, &name("attn.c_attn"), hidden, hidden)?;
    let [output] = projections(tensors, &name("attn.c_proj"), hidden, hidden)?;
    let [up] = projections(tensors, &name("mlp.c_fc"), mlp_width, hidden)?;
    let [down] = projections(tensors, &name("mlp.c_proj"), hidden, mlp_width)?;
    let (attention_norm, mlp_norm) = (norm(config, tensors, &name("ln_1"))?, norm(config, tensors, &name("ln_2"))?);
    Ok(Layer {
        attention_norm,
        query,
        key,
        value,
        output,
        query_norm: None,
        key_norm: None,
        mlp_norm,
        gate: None,
        up,
        down,
    })
}

/// The `N` projections of one shape that are stored side by side.
fn projections<const N: usize>(
    tensors: &mut Tensors,
    name: &str,
    outputs: usize,
    inputs: usize,
) -> Result<[Projection; N]> {
    let weight = tensors.matrix(&format!("{name}.weight"), inputs, outputs.saturating_mul(N))?;
    let bias = tensors.vector(&format!("{name}.bias"), weight.cols())?;
    Ok(std::array::from_fn(|index| {
        let part = index * outputs..(index + 1) * outputs;
        Projection { weight: weight.columns_as_rows(part.clone()), bias: Some(bias[part].to_vec()) }
    }))
}

fn norm(config: &Config, tensors: &mut Tensors, name: &str) -> Result<Norm> {
    let mut vector = |part| tensors.vector(&format!("{name}.{part}"), config.hidden);
    Ok(Norm { kind: NormKind::Layer, weight: vector("weight")?, bias: Some(vector("bias")?), epsilon: config.epsilon })
}
