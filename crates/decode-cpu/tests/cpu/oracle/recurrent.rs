use decode_checkpoint::{Convolution, DeltaNet, Mamba2, ShortConv};

use super::numbers::{States, columns, dot, map, normalise, normalised, project, sigmoid, silu, times};

pub(super) fn short_conv(block: &ShortConv, input: &States) -> States {
    let (projected, width) = (project(&block.input, input), input[0].len());
    let [b, c, u] = [0, 1, 2].map(|third| columns(&projected, third * width, width));
    project(&block.output, &times(&c, &convolve(&block.convolution, &times(&b, &u))))
}

pub(super) fn delta_net(block: &DeltaNet, input: &States) -> States {
    let &DeltaNet { key_heads, key_dim, value_heads, value_dim, .. } = block;
    let convolved = map(&convolve(&block.convolution, &project(&block.input, input)), silu);
    let (steps, strengths) =
        (map(&project(&block.step, input), softplus), map(&project(&block.strength, input), sigmoid));
    let unit = |head: &[f64]| Vec::from_iter(head.iter().map(|value| value / (dot(head, head) + 1e-6).sqrt()));
    let mut outputs = vec![Vec::new(); input.len()];
    for head in 0..value_heads {
        // One column for each number of a value.
        let mut state = vec![vec![0.0; key_dim]; value_dim];
        for (position, convolved) in convolved.iter().enumerate() {
            let query = unit(&convolved[block.key_head_of[head] * key_dim..][..key_dim]);
            let key = unit(&convolved[(key_heads + block.key_head_of[head]) * key_dim..][..key_dim]);
            let values = &convolved[2 * key_heads * key_dim + head * value_dim..];
            let decay = (f64::from(block.decay_rates[head]) * steps[position][head]).exp();
            for (column, value) in state.iter_mut().zip(values) {
                column.iter_mut().for_each(|number| *number *= decay);
                let correction = (value - dot(&key, column)) * strengths[position][head];
                column.iter_mut().zip(&key).for_each(|(number, key)| *number += key * correction);
                outputs[position].push(dot(&query, column) / (key_dim as f64).sqrt());
            }
        }
    }
    project(&block.output, &times(&normalised(&block.norm, &outputs), &map(&project(&block.gate, input), silu)))
}

pub(super) fn mamba2(block: &Mamba2, input: &States) -> States {
    let &Mamba2 { heads, head_dim, groups, state_dim, .. } = block;
    let convolved = map(&convolve(&block.convolution, &project(&block.input, input)), silu);
    let steps = map(&project(&block.step, input), softplus);
    let mut outputs = vec![Vec::new(); input.len()];
    for head in 0..heads {
        let (mut state, group) = (vec![vec![0.0; state_dim]; head_dim], head / (heads / groups));
        for (position, convolved) in convolved.iter().enumerate() {
            let key = &convolved[heads * head_dim + group * state_dim..][..state_dim];
            let query = &convolved[heads * head_dim + (groups + group) * state_dim..][..state_dim];
            let step = steps[position][head];
            let decay = (f64::from(block.decay_rates[head]) * step).exp();
            for (column, value) in state.iter_mut().zip(&convolved[head * head_dim..]) {
                column.iter_mut().zip(key).for_each(|(number, key)| *number = *number * decay + key * value * step);
                outputs[position].push(dot(query, column) + f64::from(block.skip[head]) * value);
            }
        }
    }
    let mut gated = times(&outputs, &map(&project(&block.gate, input), silu));
    for state in &mut gated {
        state.chunks_mut(heads / groups * head_dim).zip(&block.norms).for_each(|(group, norm)| normalise(norm, group));
    }
    project(&block.output, &gated)
}

fn convolve(convolution: &Convolution, input: &States) -> States {
    let mut outputs = input.clone();
    for (position, output) in outputs.iter_mut().enumerate() {
        for (channel, output) in output.iter_mut().enumerate() {
            *output = convolution.bias.as_ref().map_or(0.0, |bias| bias[channel].into());
            for (tap, input) in convolution.taps.iter().rev().zip(input[..=position].iter().rev()) {
                *output += f64::from(tap[channel]) * input[channel];
            }
        }
    }
    outputs
}

fn softplus(x: f64) -> f64 {
    x.exp().ln_1p()
}
