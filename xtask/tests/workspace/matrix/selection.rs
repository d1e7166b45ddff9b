//! The checks of both ways of selecting from tensors, for any device.

use std::path::Path;

use burn::tensor::{DType, Device, Tensor, TensorData, f16};
use greedy_multi::tensor::{DeviceSelector, TensorHeads};
use greedy_multi::{Block, Error, Prior, Selector, SelectorOptions};
use pollster::block_on;

use crate::matrix::suite::oracle::{assert_blocks, assert_top_k, for_random_cases};
use crate::matrix::suite::{Case, Step, vectors};

fn upload(step: &Step, device: &Device, dtype: DType) -> TensorHeads {
    let logits = Tensor::from_data(TensorData::new(step.logits.clone(), step.shape), (device, dtype));
    let loss = TensorData::new(step.task_loss.clone(), [step.shape[0], step.shape[1]]);
    TensorHeads::new(logits).unwrap().task_loss(Tensor::from_data(loss, (device, dtype))).unwrap()
}

fn device_selector(case: &Case, device: &Device) -> DeviceSelector {
    let mut selector = DeviceSelector::new(case.options(), case.prior.len(), device).unwrap();
    selector.start(&case.start()).unwrap();
    selector
}

/// The two ways, each with a blocking and an async read.
#[derive(Clone, Copy)]
enum Way {
    Host,
    HostAsync,
    Device { chunk: usize },
    DeviceAsync { chunk: usize },
}

const WAYS: [Way; 4] = [Way::Host, Way::HostAsync, Way::Device { chunk: 4 }, Way::DeviceAsync { chunk: 2 }];

fn select(way: Way, case: &Case, device: &Device, dtype: DType) -> Vec<Block> {
    let steps: Vec<_> = case.steps.iter().map(|step| upload(step, device, dtype)).collect();
    let (mut host, mut selector) = (case.selector(), device_selector(case, device));
    let mut run = |steps: &[TensorHeads]| {
        steps.iter().for_each(|heads| drop(selector.step(heads.clone()).unwrap()));
        selector.drain()
    };
    match way {
        Way::Host => steps.into_iter().map(|heads| host.step_tensors(heads).unwrap().clone()).collect(),
        Way::HostAsync => {
            steps.into_iter().map(|heads| block_on(host.step_tensors_async(heads)).unwrap().clone()).collect()
        }
        Way::Device { chunk } => steps.chunks(chunk).flat_map(|steps| run(steps).read().unwrap()).collect(),
        Way::DeviceAsync { chunk } => {
            // Every chunk is stepped before the first is read.
            let reads: Vec<_> = steps.chunks(chunk).map(|steps| run(steps).read_async()).collect();
            reads.into_iter().flat_map(|read| block_on(read).unwrap()).collect()
        }
    }
}

fn assert_every_way(case: &Case, device: &Device, dtype: DType) {
    assert_blocks(case, &case.on_slices());
    WAYS.into_iter().for_each(|way| assert_blocks(case, &select(way, case, device, dtype)));
    for k in [1, 3] {
        assert_top_k(&case.steps[0], k, &upload(&case.steps[0], device, dtype).top_k(k).read().unwrap());
    }
}

/// `f16` if the backend has it.
fn half(device: &Device) -> Option<DType> {
    device.supports_dtype(DType::F16).then_some(DType::F16)
}

pub(crate) fn reference_cases(device: &Device) {
    let crate_folder = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/greedy-multi"));
    for way in [Way::Host, Way::Device { chunk: 1 }] {
        vectors::check(crate_folder, |case| select(way, case, device, DType::F32));
    }
}

pub(crate) fn chunks_agree_with_the_oracle(device: &Device) {
    for_random_cases(40, &[1, 3, 12, 70], |case| assert_every_way(&case, device, DType::F32));
}

pub(crate) fn wide_rows_agree_with_the_oracle(device: &Device) {
    for_random_cases(6, &[257, 8200, 17_001], |case| {
        assert_blocks(&case, &select(Way::Device { chunk: 4 }, &case, device, DType::F32));
    });
}

/// Each pick has nearly all the weight of the later heads too, and the picks lie in one of the fused kernels' groups.
pub(crate) fn heads_that_want_the_same_tokens_take_turns(device: &Device) {
    let (slots, mut head) = (6, vec![-200.0; 9000]);
    for rank in 0..12 {
        head[5 + 256 * (rank * 7 % 32)] = 100.0 - 40.0 * (rank / 2) as f32;
    }
    let step = Step { shape: [1, slots, head.len()], logits: head.repeat(slots), task_loss: vec![0.0; slots] };
    let case = Case { no_repeat: true, steps: vec![step; 3], ..Case::plain(&[head]) };
    assert_every_way(&case, device, DType::F32);
}

pub(crate) fn a_view_gives_the_same_picks(device: &Device) {
    for_random_cases(6, &[12, 70], |case| {
        let mut selector = device_selector(&case, device);
        for step in &case.steps {
            let [batch_size, slots, vocab_size] = step.shape;
            let logits = transposed(&step.logits, [batch_size * slots, vocab_size], device);
            let losses = transposed(&step.task_loss, [batch_size, slots], device);
            let heads = TensorHeads::new(logits.reshape([vocab_size, batch_size, slots]).permute([1, 2, 0])).unwrap();
            selector.step(heads.task_loss(losses.transpose()).unwrap()).unwrap();
        }
        assert_blocks(&case, &selector.drain().read().unwrap());
    });
}

/// The transpose of a matrix, laid out row by row.
fn transposed(values: &[f32], [rows, columns]: [usize; 2], device: &Device) -> Tensor<2> {
    let values: Vec<_> = (0..rows * columns).map(|index| values[index % rows * columns + index / rows]).collect();
    Tensor::from_data(TensorData::new(values, [columns, rows]), device)
}

pub(crate) fn a_clone_has_its_own_bans(device: &Device) {
    let mut selector = DeviceSelector::new(SelectorOptions::new(9, 0), 1, device).unwrap();
    let step = |selector: &mut DeviceSelector, slots| {
        selector.step(TensorHeads::new(Tensor::zeros([1, slots, 9], device)).unwrap()).unwrap();
        selector.drain().read().unwrap()[0].row(0).unwrap().tokens().to_vec()
    };
    assert_eq!(step(&mut selector, 2), [1, 2]);
    let mut clone = selector.clone();
    assert_eq!(step(&mut selector, 3), [3, 4, 5]);
    assert!(step(&mut clone, 0).is_empty());
    assert_eq!(step(&mut clone, 1), [3]);
}

pub(crate) fn half_precision_agrees_with_the_oracle(device: &Device) {
    let Some(dtype) = half(device) else { return };
    for_random_cases(12, &[12, 70], |mut case| {
        let logits = case.steps.iter_mut().flat_map(|step| &mut step.logits);
        logits.for_each(|logit| *logit = f16::from_f32(*logit).to_f32());
        assert_every_way(&case, device, dtype);
    });
}

pub(crate) fn ties_and_missing_logits_agree_with_the_host(device: &Device) {
    let mut wide = vec![-12.0; 150_000];
    (wide[70_001], wide[149_999], wide[3]) = (5.0, 5.0, f32::NAN);
    let rows = [
        (vec![2.0, 5.0, 5.0, 1.0], &[1][..]),
        (vec![1.0, f32::NAN, 3.0], &[2]),
        (vec![f32::NEG_INFINITY; 4], &[]),
        (wide, &[70_001]),
    ];
    for (row, expected) in rows {
        let case = Case::plain(&[row]);
        assert_eq!(case.on_slices()[0].row(0).unwrap().tokens(), expected);
        assert_every_way(&case, device, half(device).unwrap_or(DType::F32));
    }
}

pub(crate) fn top_k_agrees_with_the_oracle(device: &Device) {
    let step = Case::plain(&[vec![2.0, 5.0, 5.0, 1.0]]).steps.remove(0);
    for k in [0, 1, 4, 5, usize::MAX] {
        assert_top_k(&step, k, &upload(&step, device, DType::F32).top_k(k).read().unwrap());
    }
    let row = |position| (0..1000).map(|token| f32::from(token == 100 * position)).collect();
    let step = Case::plain(&(0..8).map(row).collect::<Vec<_>>()).steps.remove(0);
    let picks = upload(&step, device, DType::F32).top_k(1);
    assert_eq!(picks.bytes(), 8 * 12, "an id, a probability and a count for each position");
    assert_top_k(&step, 1, &block_on(picks.read_async()).unwrap());
}

pub(crate) fn bytes_read_do_not_depend_on_the_vocabulary(device: &Device) {
    for vocab_size in [12, 4096] {
        let mut selector = DeviceSelector::new(SelectorOptions::new(vocab_size, 0), 2, device).unwrap();
        for _ in 0..3 {
            selector.step(TensorHeads::new(Tensor::zeros([2, 3, vocab_size], device)).unwrap()).unwrap();
        }
        let chunk = selector.drain();
        assert_eq!(chunk.bytes(), 3 * 2 * (3 * 12 + 12));
        assert_eq!(chunk.read().unwrap()[2].row(1).unwrap().tokens(), [7, 8, 9]);
        assert_eq!(selector.drain().read().unwrap(), []);
    }
}

pub(crate) fn picks_and_state_are_on_the_device(device: &Device) {
    let mut selector = DeviceSelector::new(SelectorOptions::new(3, 0).max_tokens(2), 2, device).unwrap();
    selector.start(&Prior::default().tokens([vec![], vec![1]])).unwrap();
    let picked = selector.step(TensorHeads::new(Tensor::zeros([2, 2, 3], device)).unwrap()).unwrap();
    assert_eq!(picked.tokens().try_into_vec_as::<i32>().unwrap(), [1, 2, 2, 0]);
    assert_eq!((picked.tokens() + 1).sum_dim(1).try_into_vec_as::<i32>().unwrap(), [5, 4]);
    assert_eq!(picked.valid().int().try_into_vec_as::<i32>().unwrap(), [1, 1, 1, 0]);
    assert_eq!(picked.confidences().try_into_vec_as::<f32>().unwrap(), [0.5, 1.0, 1.0, 0.0]);
    assert_eq!(selector.lengths().try_into_vec_as::<i32>().unwrap(), [2, 2]);
    assert_eq!(selector.finished().int().try_into_vec_as::<i32>().unwrap(), [0, 1]);
}

pub(crate) fn bad_input_is_refused(device: &Device) {
    let zeros = |shape: [usize; 3], device| TensorHeads::new(Tensor::zeros(shape, device)).unwrap();
    assert!(matches!(zeros([1, 2, 4], device).task_loss(Tensor::zeros([2, 1], device)), Err(Error::LossShape { .. })));
    assert!(matches!(DeviceSelector::new(SelectorOptions::new(4, 4), 1, device), Err(Error::UnknownToken { .. })));

    let options = SelectorOptions::new(4, 0).loss_threshold(0.5);
    let (mut host, mut selector) =
        (Selector::new(options, 1).unwrap(), DeviceSelector::new(options, 1, device).unwrap());
    assert!(matches!(selector.start(&Prior::default().tokens([[1], [2]])), Err(Error::PriorCount { .. })));
    assert!(matches!(selector.start(&Prior::default().tokens([[4]])), Err(Error::UnknownToken { .. })));
    for shape in [[2, 1, 4], [1, 1, 5]] {
        assert!(matches!(selector.step(zeros(shape, device)), Err(Error::LogitShape { .. })));
        assert!(matches!(host.step_tensors(zeros(shape, device)), Err(Error::LogitShape { .. })));
    }
    assert!(matches!(selector.step(zeros([1, 1, 4], device)), Err(Error::MissingLoss)));
    assert!(matches!(host.step_tensors(zeros([1, 1, 4], device)), Err(Error::MissingLoss)));

    #[allow(deprecated)]
    let other = if *device == Device::flex() { Device::ndarray() } else { Device::flex() };
    let loss = Tensor::zeros([1, 1], &other);
    assert!(matches!(zeros([1, 1, 4], device).task_loss(loss.clone()), Err(Error::WrongDevice { .. })));
    assert!(matches!(selector.step(zeros([1, 1, 4], &other).task_loss(loss).unwrap()), Err(Error::WrongDevice { .. })));
    assert_eq!(selector.drain().read().unwrap(), []);
}

pub(crate) fn empty_input_gives_empty_blocks(device: &Device) {
    for shape @ [batch_size, ..] in [[0, 3, 4], [2, 0, 4]] {
        let case = Case {
            prior: vec![Vec::new(); batch_size],
            finished: vec![false; batch_size],
            steps: vec![Step { shape, logits: Vec::new(), task_loss: Vec::new() }],
            ..Case::plain(&[vec![0.0; 4]])
        };
        assert_every_way(&case, device, DType::F32);
    }
}
