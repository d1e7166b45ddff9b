//! The whole model in plain f64, with no cache, tile, segment or log.

mod attention;
mod feed_forward;
mod numbers;
mod recurrent;

use decode_checkpoint::{Architecture, Block, LayerInputs};
use decode_core::TokenId;
use numbers::{States, add, columns, dot, map, multiply, normalised, numbers, project, scaled, times};

/// The logits after each of `tokens`.
pub(crate) fn logits(model: &Architecture, tokens: &[TokenId]) -> States {
    let mut states = scaled(&look_up(numbers(&model.embedding), tokens), model.embedding_scale);
    if let Some(table) = &model.positions {
        add(&mut states, &numbers(table));
    }
    states = normalised(&model.embedding_norm, &states);
    let layer_inputs =
        model.layer_inputs.as_ref().map(|inputs| layer_inputs(inputs, tokens, &states)).unwrap_or_default();

    let mut caches = attention::Caches::new();
    for (index, residual) in model.blocks.iter().enumerate() {
        let input = normalised(&residual.before, &states);
        let output = match &residual.block {
            Block::Attention(block) => attention::run(block, &model.rotaries, (index, &mut caches), &input),
            Block::Mlp(block) => feed_forward::mlp(block, &input),
            Block::Experts(block) => feed_forward::experts(block, &input),
            Block::LayerInput(block) => {
                let gates = map(&project(&block.gate, &input), |x| feed_forward::activate(block.activation, x));
                let width = gates[0].len();
                project(&block.output, &times(&gates, &columns(&layer_inputs, block.part * width, width)))
            }
            Block::ShortConv(block) => recurrent::short_conv(block, &input),
            Block::DeltaNet(block) => recurrent::delta_net(block, &input),
            Block::Mamba2(block) => recurrent::mamba2(block, &input),
        };
        add(&mut states, &scaled(&normalised(&residual.after, &output), residual.scale));
        states = scaled(&states, residual.state_scale);
    }

    let logits = multiply(model.head.as_ref().unwrap_or(&model.embedding), &normalised(&model.final_norm, &states));
    let cap = model.logit_cap.map(f64::from);
    map(&scaled(&logits, model.logit_scale), |logit| cap.map_or(logit, |cap| cap * (logit / cap).tanh()))
}

fn look_up(table: States, tokens: &[TokenId]) -> States {
    tokens.iter().map(|&token| table[token as usize].clone()).collect()
}

fn layer_inputs(inputs: &LayerInputs, tokens: &[TokenId], states: &States) -> States {
    let mut parts = normalised(&inputs.norm, &project(&inputs.projection, states));
    add(&mut parts, &scaled(&look_up(numbers(&inputs.table), tokens), inputs.table_scale));
    parts
}

/// The root of the mean squared error of the worst row, as a share of the spread of its logits.
pub(crate) fn worst_error(got: &[Vec<f32>], want: &States) -> f64 {
    assert_eq!(got.len(), want.len());
    let error = |(got, want): (&Vec<f32>, &Vec<f64>)| {
        let differences: Vec<f64> = got.iter().zip(want).map(|(&got, want)| f64::from(got) - want).collect();
        (dot(&differences, &differences) / dot(want, want)).sqrt()
    };
    got.iter().zip(want).map(error).max_by(f64::total_cmp).unwrap().abs()
}
