//! What a step costs on a CubeCL device, in things that can be counted on any adapter.

use burn::tensor::{Device, Tensor};
use burn_cubecl::cubecl::launched::LaunchedKernels;
use decode_beam::{BeamOptions, BeamSearch};
use decode_burn::{BurnModel, TensorRows, Transformer};
use decode_checkpoint::Checkpoint;
use decode_core::{
    Decoder, Greedy, Limits, Logprobs, Model, Node, NodeId, Plain, Prefetched, RowQuery, Rows, Stopper, Strategy,
    TokenId, TokenMask,
};
use greedy_multi::SelectorOptions;
use greedy_multi::tensor::{DeviceSelector, TensorHeads};
use ngram_cache::{CacheOptions, DraftCache};
use spec_sampler::{DraftSizer, Speculative};
use token_data::{Chain, Preset, Stage};

use crate::matrix::models::{load, tiny};
use crate::matrix::traffic::Traffic;

const BYTES_PER_ROW: usize = 2048;

/// It repeats, so that drafts from n-grams have something to find.
pub(crate) fn prompt(length: usize) -> Vec<TokenId> {
    (0..length as TokenId).map(|index| 10 + index % 7 * 31).collect()
}

/// The kinds of request whose steps must each take one small readback.
fn strategies(tokens: usize) -> Vec<(&'static str, Box<dyn Strategy>)> {
    let stopper = || Stopper::new(tokens);
    let default_chain = || Plain::new(Chain::new(Preset::LlamaCpp.defaults()).unwrap().seed(1), stopper());
    let seeded = |stages: &[Stage]| Plain::new(Chain::new(stages.to_vec()).unwrap().seed(1), stopper());
    let speculative = |plain| {
        let drafter = DraftCache::new(CacheOptions::default()).unwrap().recycler();
        Box::new(Speculative::new(plain, drafter).sizer(DraftSizer::fixed(7).unwrap()))
    };
    vec![
        ("greedy", Box::new(Plain::new(Greedy, stopper()))),
        ("top log-probabilities", Box::new(Plain::new(Greedy, stopper()).logprobs(Logprobs::default().top(5)))),
        ("llama.cpp's default chain", Box::new(default_chain())),
        ("a temperature", Box::new(seeded(&[Stage::temp(0.7)]))),
        ("speculation with top-p", speculative(seeded(&[Stage::temp(0.7), Stage::top_p(0.9)]))),
        ("greedy speculation", speculative(Plain::new(Greedy, stopper()))),
        ("sampled speculation", speculative(default_chain())),
        ("4 beams", Box::new(BeamSearch::new(BeamOptions::new(4), stopper()).unwrap())),
    ]
}

/// Notes the rows of each call, and the traffic from that call until the next.
struct Watched {
    model: BurnModel,
    rows: Vec<usize>,
    traffic: Vec<Traffic>,
}

impl Model for Watched {
    fn limits(&self) -> Limits {
        self.model.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        self.traffic.push(Traffic::take());
        self.rows.push(nodes.iter().filter(|node| node.wants_row()).count());
        self.model.extend(nodes)
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        self.model.retain(tips)
    }
}

/// The rows and the traffic of each step of one request.
fn steps(device: &Device, strategy: impl Strategy) -> Vec<(usize, Traffic)> {
    let mut watched = Watched { model: load("llama", device), rows: Vec::new(), traffic: Vec::new() };
    device.sync().unwrap();
    Decoder::new(&mut watched).generate(&prompt(12), strategy).unwrap();
    let after_each_call = watched.traffic.into_iter().skip(1).chain([Traffic::take()]);
    watched.rows.into_iter().zip(after_each_call).collect()
}

pub(crate) fn a_step_has_one_small_readback(device: &Device) {
    let row_bytes = load("llama", device).limits().vocab_size * size_of::<f32>();
    for (name, strategy) in strategies(12) {
        let steps = steps(device, strategy);
        let is_tree = name.contains("speculation") || name.contains("beams");
        assert_eq!(steps.iter().any(|&(rows, _)| rows > 1), is_tree, "{name}: {steps:?}");
        for &(rows, Traffic { readbacks, bytes, .. }) in &steps {
            assert_eq!(readbacks, 1, "{name}: {steps:?}");
            // A whole row of this model is under the limit too.
            assert!(bytes <= rows * BYTES_PER_ROW && bytes < rows * row_bytes, "{name}: {steps:?}");
        }
    }

    // Typical sampling needs every logit, which shows that the log would tell of such a read.
    let uncut = Plain::new(Chain::new([Stage::typical(0.9)]).unwrap().seed(1), Stopper::new(2));
    assert!(steps(device, uncut).iter().all(|(_, traffic)| traffic.bytes >= row_bytes));
}

/// A tiny checkpoint without its layers after the first `layers`.
fn shortened(name: &str, layers: usize, device: &Device) -> BurnModel {
    let mut architecture = Checkpoint::open(tiny(name)).unwrap().architecture().clone();
    architecture.blocks.truncate(2 * layers);
    BurnModel::new(Transformer::load(&architecture, device).unwrap(), device)
}

/// The launches of a step of each size from 1 to 16 nodes, with its selection.
fn launches_by_size(mut model: BurnModel, device: &Device) -> Vec<usize> {
    let context = Node::chain(&prompt(12), None);
    let tip = context[11].id();
    model.extend(&context).unwrap();
    let step = |size| {
        let nodes: Vec<_> = (0..size).map(|token| Node::new(token, Some(tip))).collect();
        let traffic = Traffic::of(device, || {
            Prefetched::new(model.extend(&nodes).unwrap(), &[]).unwrap();
            model.retain(&[tip]).unwrap();
        });
        traffic.launches
    };
    (1..=16).map(step).collect()
}

pub(crate) fn a_layer_and_a_step_have_at_most_eight_launches(device: &Device) {
    for name in ["gpt2", "llama", "qwen2", "qwen3"] {
        let [one, two] = [1, 2].map(|layers| launches_by_size(shortened(name, layers, device), device));
        for (index, (one, two)) in one.into_iter().zip(two).enumerate() {
            let (layer, rest) = (two - one, 2 * one - two);
            let within = (1..=8).contains(&layer) && rest <= 8;
            assert!(within, "{name}, {} nodes: {layer} launches a layer, and {rest} more", index + 1);
        }
    }
}

/// It compares the kernels that are launched, because an earlier test may have compiled any of them.
pub(crate) fn later_requests_need_no_new_kernel(device: &Device) {
    let first = LaunchedKernels::new();
    let mut decoder = Decoder::new(load("llama", device));
    for (_, strategy) in strategies(3) {
        decoder.generate(&prompt(5), strategy).unwrap();
    }
    let first = first.finish();

    let later = LaunchedKernels::new();
    let (_, greedy) = strategies(150).remove(0);
    decoder.generate(&prompt(1), greedy).unwrap();
    for ((_, strategy), length) in strategies(10).into_iter().zip([2, 17, 30, 40, 61, 125, 250, 490]) {
        decoder.generate(&prompt(length), strategy).unwrap();
    }
    let later = later.finish();
    assert!(!later.is_empty());
    assert_eq!(later.difference(&first).count(), 0, "of {} kernels", later.len());
}

pub(crate) fn a_selection_is_the_same_two_kernels_for_any_shape(device: &Device) {
    let shapes = [([1, 1], 1), ([3, 1001], 40), ([2, 151_936], RowQuery::LARGEST_COUNT)];
    let tensors = shapes.map(|(shape, _)| Tensor::zeros(shape, device));
    let kernels = LaunchedKernels::new();
    for (logits, ([rows, vocab_size], count)) in tensors.into_iter().zip(shapes) {
        let mut logits = TensorRows::new(logits);
        let queries: Vec<_> = (0..rows).map(|row| RowQuery::new(row, count)).collect();
        let traffic = Traffic::of(device, || drop(logits.best(&queries).unwrap()));
        assert_eq!(traffic, Traffic { launches: 2, readbacks: 1, bytes: logits.bytes_read() as usize });
        assert!(traffic.bytes <= rows * BYTES_PER_ROW, "{traffic:?}");

        let mask = TokenMask::new(vocab_size);
        let masked = Traffic::of(device, || drop(logits.best(&[RowQuery::new(0, 2).masked(&mask)]).unwrap()));
        assert_eq!((masked.launches, masked.readbacks), (2, 1));
        let whole_row = Traffic::of(device, || assert_eq!(logits.row(rows - 1).unwrap().len(), vocab_size));
        assert_eq!(whole_row, Traffic { launches: 0, readbacks: 1, bytes: 4 * vocab_size });
    }
    assert_eq!(kernels.finish().len(), 2);
}

pub(crate) fn a_step_of_several_heads_is_the_same_three_kernels_for_any_shape(device: &Device) {
    let shapes = [[1, 1, 5], [3, 4, 1001], [2, 16, 20_000], [300, 2, 7]];
    let heads = shapes.map(|shape @ [batch_size, slots, _]| {
        let losses = Tensor::ones([batch_size, slots], device);
        TensorHeads::new(Tensor::zeros(shape, device)).unwrap().task_loss(losses).unwrap()
    });
    let kernels = LaunchedKernels::new();
    for (heads, [batch_size, slots, vocab_size]) in heads.into_iter().zip(shapes) {
        let options = SelectorOptions::new(vocab_size, 0).loss_threshold(0.5);
        let mut selector = DeviceSelector::new(options, batch_size, device).unwrap();
        for _ in 0..2 {
            let traffic = Traffic::of(device, || {
                selector.step(heads.clone()).unwrap().tokens();
                assert_eq!(selector.drain().read().unwrap()[0].width(), slots);
            });
            let launches = if batch_size == 1 { 2 } else { 3 };
            assert_eq!(traffic, Traffic { launches, readbacks: 1, bytes: batch_size * (12 * slots + 12) });
        }
    }
    assert_eq!(kernels.finish().len(), 3);
}
