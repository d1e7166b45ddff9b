//! Products against plain sums, in each form that a GPU gets.

use burn_cubecl::cubecl::prelude::CubeElement;
use decode_checkpoint::{Activation, Block, Checkpoint};
use decode_core::{Limits, Node, NodeTable, Rng};

use super::*;
use crate::fused::call::Call;
use crate::fused::kernels::UNITS;
use crate::fused::kernels::call::DeviceCall;
use crate::fused::kernels::experts::{Route, Routes};
use crate::fused::kernels::look_up::Key;
use crate::fused::kernels::product::Merge;

/// Room for a few groups of the tiny models' rows.
const PIECE_BYTES: usize = 5000;

fn read(gpu: &Gpu, buffer: Handle, len: usize) -> Vec<f32> {
    f32::from_bytes(&gpu.client().read_one(buffer).unwrap())[..len].to_vec()
}

fn random(len: usize, rng: &mut Rng) -> Vec<f32> {
    (0..len).map(|_| 2.0 * rng.uniform() as f32 - 0.8).collect()
}

/// A matrix that reads the state, in one of the tiny checkpoints.
fn up_matrix(model: &str) -> checkpoint::Matrix {
    let checkpoint = Checkpoint::open(format!("../../xtask/tests/data/tiny/{model}")).unwrap();
    let Block::Mlp(mlp) = &checkpoint.architecture().blocks[1].block else { panic!("not an MLP") };
    mlp.up.weight.clone()
}

fn chain(gpu: &Gpu, tokens: &[u32]) -> DeviceCall {
    let mut table = NodeTable::new(Limits::new(1000));
    let slots = table.extend(&Node::chain(tokens, None)).unwrap().to_vec();
    Call::new(&table, &slots).upload(gpu, &gpu.client().empty(1024), tokens.len())
}

fn normalised(norm: Option<&Norm>, row: &[f32]) -> Vec<f32> {
    let Some(Norm { kind, weight, bias, epsilon }) = norm else { return row.to_vec() };
    let len = row.len() as f32;
    let mean = if *kind == NormKind::Layer { row.iter().sum::<f32>() / len } else { 0.0 };
    let root = (row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / len + epsilon).sqrt();
    (0..row.len()).map(|i| (row[i] - mean) / root * weight[i] + bias.as_ref().map_or(0.0, |bias| bias[i])).collect()
}

fn projected(part: &checkpoint::Projection, row: &[f32]) -> Vec<f32> {
    let (weights, bias) = (part.weight.to_f32().unwrap(), part.bias.as_ref().unwrap());
    let dot = |weights: &[f32]| weights.iter().zip(row).map(|(weight, input)| weight * input).sum::<f32>();
    weights.chunks(row.len()).zip(bias).map(|(weights, bias)| dot(weights) + bias).collect()
}

/// What a target that held `held` must hold after the sum `x`, with its `partner` if it is a gate.
fn finished(after: After, x: f32, partner: Option<f32>, held: f32) -> f32 {
    let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
    let (activated, partner) = match after.activation {
        None => (x, partner),
        Some(Activation::Silu) => (x * sigmoid(x), partner),
        Some(Activation::GeluTanh) => (x / 2.0 * (1.0 + (0.797_884_6 * (x + 0.044715 * x.powi(3))).tanh()), partner),
        Some(Activation::ClampedSwiglu { alpha, limit }) => {
            (x.min(limit) * sigmoid(alpha * x.min(limit)), partner.map(|up| up.clamp(-limit, limit) + 1.0))
        }
    };
    let scaled = activated * partner.unwrap_or(1.0) * after.scale;
    let output = after.cap.map_or(scaled, |cap| cap * (scaled / cap).tanh());
    match after.merge {
        Merge::Replace => output,
        Merge::Add { state_scale } => (held + output) * state_scale,
    }
}

/// Multiplies columns in the middle of wider rows, with weights that are cut into pieces.
fn check(gpu: &Gpu, norm: Option<&Norm>, parts: &[checkpoint::Projection], after: After, rows: usize, groups: usize) {
    const MARGIN: usize = 4;
    let matrices: Vec<_> = parts.iter().map(|part| &part.weight).collect();
    let joining = Joining { is_gated: after.is_gated, are_experts: false };
    let matrix = Matrix::join(gpu, &matrices, joining, PIECE_BYTES).unwrap();
    assert!(matrix.pieces().len() > 1);
    let biases = parts.iter().flat_map(|part| whole_bias(&part.weight, part.bias.as_deref(), norm).unwrap());
    let mut projection = Projection::new(gpu, norm, matrix, &biases.collect::<Vec<_>>(), after).unwrap();
    projection.form = Form { units: UNITS, groups };

    let (inputs, mut rng) = (matrices[0].cols(), Rng::new(1));
    let strides = [inputs, projection.width()].map(|width| width + 2 * MARGIN);
    let [source, mut expected] = strides.map(|stride| random(rows * stride, &mut rng));
    let buffers = [&source, &expected].map(|numbers| gpu.upload(numbers).unwrap());
    let [from, to] = [0, 1].map(|index| Columns { buffer: &buffers[index], first: MARGIN, stride: strides[index] });
    projection.apply_between(gpu.client(), rows, from, to);

    for (row, target) in source.chunks(strides[0]).zip(expected.chunks_mut(strides[1])) {
        let row = normalised(norm, &row[MARGIN..][..inputs]);
        let sums: Vec<_> = parts.iter().flat_map(|part| projected(part, &row)).collect();
        for (output, held) in target[MARGIN..][..projection.width()].iter_mut().enumerate() {
            *held = finished(after, sums[output], after.is_gated.then(|| sums[projection.width() + output]), *held);
        }
    }
    for (actual, expected) in read(gpu, buffers[1].clone(), expected.len()).into_iter().zip(expected) {
        let is_close = (actual - expected).abs() < 1e-4 * (1.0 + expected.abs());
        assert!(is_close, "{after:?}, {rows} rows, {groups} groups: {actual}, not {expected}");
    }
}

#[test]
fn products_agree_with_plain_sums() {
    let Some(gpu) = Gpu::for_tests() else { return };
    let (matrix, mut rng) = (up_matrix("llama"), Rng::new(2));
    let mut part = |rows: std::ops::Range<usize>| checkpoint::Projection {
        bias: Some(random(rows.len(), &mut rng)),
        weight: matrix.some_rows(rows),
    };
    let (stacked, pair) = ([part(0..3), part(3..78), part(80..96)], [part(0..45), part(50..95)]);
    let [weight, bias] = [(); 2].map(|()| random(matrix.cols(), &mut rng));
    let rms = Norm { kind: NormKind::Rms, weight, bias: None, epsilon: 0.1 };
    let layer = Norm { kind: NormKind::Layer, bias: Some(bias), ..rms.clone() };

    let plain = After::default();
    let gated = |activation| After { activation: Some(activation), is_gated: true, ..plain };
    let afters = [
        After { scale: 0.5, merge: Merge::Add { state_scale: 3.0 }, ..plain },
        After { scale: 2.0, cap: Some(1.5), ..plain },
        After { activation: Some(Activation::GeluTanh), ..plain },
        gated(Activation::Silu),
        gated(Activation::ClampedSwiglu { alpha: 1.7, limit: 0.5 }),
    ];
    // Each of these takes a kernel of its own.
    for (norm, rows) in [(Some(&rms), 1), (None, 3), (Some(&layer), 7), (Some(&rms), 18)] {
        for after in afters {
            for groups in [1, 2, 4, 8] {
                check(&gpu, norm, if after.is_gated { &pair } else { &stacked }, after, rows, groups);
            }
        }
    }
}

#[test]
fn rows_are_looked_up_in_any_piece() {
    let Some(gpu) = Gpu::for_tests() else { return };
    let source = up_matrix("llama");
    let (whole, inputs) = (source.to_f32().unwrap(), source.cols());
    let matrix = Matrix::join(&gpu, &[&source], Joining::default(), PIECE_BYTES).unwrap();
    let boundary = matrix.pieces()[1].runs[0].first_output as u32;

    let tokens = [source.rows() as u32 - 1, 0, boundary - 1, boundary, 6];
    let call = chain(&gpu, &tokens);
    let states = gpu.client().empty(4 * tokens.len() * inputs);
    matrix.look_up(gpu.client(), Key::Token, 3.0, &call, &states);
    let rows = tokens.iter().flat_map(|&token| &whole[token as usize * inputs..][..inputs]);
    assert_eq!(read(&gpu, states, tokens.len() * inputs), rows.map(|weight| 3.0 * weight).collect::<Vec<_>>());
}

#[test]
fn experts_are_found_in_any_piece() {
    let Some(gpu) = Gpu::for_tests() else { return };
    let (source, mut rng) = (up_matrix("llama"), Rng::new(3));
    let (count, outputs, inputs) = (4, 13, source.cols());
    let experts: Vec<_> = (0..count)
        .map(|index| source.some_rows(index * outputs..(index + 1) * outputs))
        .map(|weight| checkpoint::Projection { weight, bias: Some(random(outputs, &mut rng)) })
        .collect();
    let matrices: Vec<_> = experts.iter().map(|expert| &expert.weight).collect();
    let matrix = Matrix::join(&gpu, &matrices, Joining { is_gated: false, are_experts: true }, PIECE_BYTES).unwrap();
    assert!(matrix.pieces()[1].runs[0].first_output > 0, "no expert is cut in two");
    let bias: Vec<_> = experts.iter().flat_map(|expert| expert.bias.clone().unwrap()).collect();
    let projections = ExpertProjections(Projection::new(&gpu, None, matrix, &bias, After::default()).unwrap());

    // Each node takes one expert, and the last node has only NaN to choose from.
    let picked = [3, 1, 2, 1, 0];
    let mut logits: Vec<_> = picked.iter().flat_map(|&one| (0..count).map(move |it| f32::from(it == one))).collect();
    logits[(picked.len() - 1) * count..].fill(f32::NAN);
    let routes = Routes { experts: count, active: 1, has_shared: false };
    let route = Route { routes, is_sigmoid: false, is_normalised: true, has_gate: false };
    let (client, nodes, rows) = (gpu.client(), picked.len(), random(picked.len() * inputs, &mut rng));
    let [logits, scales, states] = [&logits, &vec![1.0; count], &rows].map(|numbers| gpu.upload(numbers).unwrap());
    let words = [routes.pick_words(nodes), routes.job_words(nodes), nodes * outputs];
    let [picks, jobs, target] = words.map(|words| client.empty(4 * words));
    let jobs = route.launch(client, &chain(&gpu, &vec![0; nodes]), [&logits, &scales], [&picks, &jobs]);
    projections.apply(client, jobs, 1, &states, &target);

    let expected = picked.iter().zip(rows.chunks(inputs)).flat_map(|(&expert, row)| projected(&experts[expert], row));
    for (actual, expected) in read(&gpu, target, nodes * outputs).into_iter().zip(expected) {
        assert!((actual - expected).abs() < 1e-4, "{actual}, not {expected}");
    }
}
