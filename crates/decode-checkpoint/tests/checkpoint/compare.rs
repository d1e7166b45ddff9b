//! Compares two descriptions, wherever their numbers are stored.

use std::fmt::Debug;

use decode_checkpoint::{Architecture, Attention, Block, Experts, KeysAndValues, Matrix, Mlp, Projection};

fn of_mlp(Mlp { gate, up, down, .. }: &Mlp) -> Vec<&Projection> {
    gate.iter().chain([up, down]).collect()
}

fn projections(block: &Block) -> Vec<&Projection> {
    match block {
        Block::Attention(Attention { query, keys_and_values, gate, output, .. }) => {
            let mut all: Vec<_> = [query, output].into_iter().chain(gate).collect();
            if let KeysAndValues::Own { key, value, .. } = keys_and_values {
                all.extend([key].into_iter().chain(value));
            }
            all
        }
        Block::Mlp(mlp) => of_mlp(mlp),
        Block::Experts(Experts { router, experts, shared, .. }) => {
            let shared = shared.iter().flat_map(|shared| of_mlp(&shared.mlp).into_iter().chain(&shared.gate));
            experts.iter().flat_map(of_mlp).chain(shared).chain([&router.logits]).collect()
        }
        Block::LayerInput(block) => vec![&block.gate, &block.output],
        Block::ShortConv(block) => vec![&block.input, &block.output],
        Block::DeltaNet(block) => vec![&block.input, &block.step, &block.strength, &block.gate, &block.output],
        Block::Mamba2(block) => vec![&block.input, &block.step, &block.gate, &block.output],
    }
}

pub(crate) fn matrices(model: &Architecture) -> Vec<&Matrix> {
    let inputs = model.layer_inputs.iter().flat_map(|inputs| [&inputs.table, &inputs.projection.weight]);
    let in_blocks = model.blocks.iter().flat_map(|one| projections(&one.block)).map(|projection| &projection.weight);
    [&model.embedding].into_iter().chain(&model.head).chain(&model.positions).chain(inputs).chain(in_blocks).collect()
}

#[track_caller]
pub(crate) fn assert_printed_alike(actual: &impl Debug, expected: &impl Debug) {
    let (actual_text, expected_text) = (format!("{actual:#?}"), format!("{expected:#?}"));
    let number = |line: &str| line.rsplit(' ').next()?.trim_end_matches(',').parse::<f64>().ok();
    for (index, (actual, expected)) in actual_text.lines().zip(expected_text.lines()).enumerate() {
        let is_close = number(actual).zip(number(expected)).is_some_and(|(a, b)| (a / b - 1.0).abs() < 1e-6);
        let before = || expected_text.lines().take(index).filter(|line| number(line).is_none()).last();
        assert!(actual == expected || is_close, "{actual}, not {expected}, after {:?}", before());
    }
}

#[track_caller]
pub(crate) fn assert_same(actual: &Architecture, expected: &Architecture) {
    // All but the matrices' numbers is in the printed form.
    assert_printed_alike(actual, expected);
    for (index, (actual, expected)) in matrices(actual).into_iter().zip(matrices(expected)).enumerate() {
        assert!(actual.to_f32().unwrap() == expected.to_f32().unwrap(), "matrix {index}: {actual:?}");
    }
}
