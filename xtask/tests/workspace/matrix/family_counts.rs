//! The counts of a step, for each kind of block.

use burn::tensor::Device;
use burn_cubecl::cubecl::launched::LaunchedKernels;
use decode_beam::{BeamOptions, BeamSearch};
use decode_burn::{BurnModel, Transformer};
use decode_checkpoint::{Architecture, Block};
use decode_core::{Decoder, Greedy, Model, Node, Plain, Prefetched, Stopper};
use ngram_cache::{CacheOptions, DraftCache};
use spec_sampler::{DraftSizer, Speculative};

use crate::matrix::counts::prompt;
use crate::matrix::models::family;
use crate::matrix::traffic::Traffic;

/// Between them they have every kind of block, and the layers that take the most launches.
const FAMILIES: [&str; 6] = ["gemma4", "gemma4_moe", "gpt_oss", "granitemoehybrid", "lfm2_moe", "qwen3_5_moe"];

/// The traffic of steps of three sizes, with their selection: on a short path, and on one that attention splits.
fn steps(architecture: &Architecture, device: &Device) -> Vec<Traffic> {
    let mut model = BurnModel::new(Transformer::load(architecture, device).unwrap(), device);
    let (context, mut traffic) = (Node::chain(&prompt(268), None), Vec::new());
    for piece in [&context[..12], &context[12..]] {
        let tip = piece[piece.len() - 1].id();
        model.extend(piece).unwrap();
        for size in [1, 8, 20] {
            let nodes: Vec<_> = (0..size).map(|token| Node::new(token, Some(tip))).collect();
            let mut step = || {
                Prefetched::new(model.extend(&nodes).unwrap(), &[]).unwrap();
                model.retain(&[tip]).unwrap();
            };
            // The first may grow a store, which copies it.
            step();
            traffic.push(Traffic::of(device, step));
        }
    }
    traffic
}

pub(crate) fn a_layer_of_any_family_has_at_most_ten_launches_and_a_step_one_readback(device: &Device) {
    for name in FAMILIES {
        let whole = family(name).architecture().clone();
        let is_in_a_layers_tail =
            |block: &Block| matches!(block, Block::Mlp(_) | Block::Experts(_) | Block::LayerInput(_));
        let layers = whole.blocks.chunk_by(|_, next| is_in_a_layers_tail(&next.block));
        let mut architecture = Architecture { blocks: Vec::new(), ..whole.clone() };
        let mut before = steps(&architecture, device);
        assert!(before.iter().all(|step| step.launches <= 8), "{name} without layers: {before:?}");
        for (index, layer) in layers.enumerate() {
            architecture.blocks.extend_from_slice(layer);
            let after = steps(&architecture, device);
            let launches: Vec<_> =
                after.iter().zip(&before).map(|(after, before)| after.launches - before.launches).collect();
            assert!(launches.iter().all(|launches| (1..=10).contains(launches)), "{name}, layer {index}: {launches:?}");
            assert!(after.iter().all(|step| step.readbacks == 1), "{name}: {after:?}");
            before = after;
        }
    }
}

/// It compares the kernels that are launched, because an earlier test may have compiled any of them.
pub(crate) fn no_family_needs_a_new_kernel_after_its_first_token(device: &Device) {
    for name in FAMILIES {
        let greedy = |tokens| Plain::new(Greedy, Stopper::new(tokens));
        let first = LaunchedKernels::new();
        let mut model = BurnModel::load(&family(name), device).unwrap();
        let mut decoder = Decoder::new(&mut model);
        decoder.generate(&prompt(1), greedy(1)).unwrap();
        let first = first.finish();

        let later = LaunchedKernels::new();
        for size in [3, 20] {
            let drafter = DraftCache::new(CacheOptions::default()).unwrap().recycler();
            let speculative = Speculative::new(greedy(12), drafter).sizer(DraftSizer::fixed(size).unwrap());
            decoder.generate(&prompt(30 + size), speculative).unwrap();
        }
        decoder.generate(&prompt(250), greedy(12)).unwrap();
        decoder.generate(&prompt(5), BeamSearch::new(BeamOptions::new(4), Stopper::new(12)).unwrap()).unwrap();
        let node = Node::new(1, None);
        model.extend(&[node]).unwrap();
        assert_eq!(model.guess(&[Node::new(2, Some(node.id()))], 4).unwrap()[0].is_empty(), name != "qwen3_5_moe");
        let later = later.finish();
        assert!(!later.is_empty());
        assert_eq!(later.difference(&first).count(), 0, "{name}: of {} kernels", later.len());
    }
}
