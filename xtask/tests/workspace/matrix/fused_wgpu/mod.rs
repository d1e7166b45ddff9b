//! The fused runner on wgpu, against Burn's own operations on flex.

mod attention;
mod exact;
mod experts;
mod families;
mod head;
mod quantised;
mod random_llama;
mod walk;

use burn::tensor::{DType, Device};
use decode_burn::{Backend, BurnModel, Error, Transformer};
use decode_checkpoint::Checkpoint;
use decode_core::{Decoder, Greedy, Model, Node, Plain, Stopper};

use self::random_llama::RandomLlama;
use self::walk::{assert_same_logits, last_row};
use crate::matrix::models::{MODELS, tiny};

/// The fused model and its oracle.
fn pair(checkpoint: &Checkpoint, device: &Device) -> [BurnModel; 2] {
    [device, &Device::flex()].map(|device| BurnModel::load(checkpoint, device).unwrap())
}

#[test]
fn the_tiny_checkpoints_run_fused_and_give_the_oracles_logits() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for (seed, name) in MODELS.into_iter().enumerate() {
        let [mut fused, mut oracle] = pair(&Checkpoint::open(tiny(name)).unwrap(), &device);
        assert!(fused.network().is_fused() && !oracle.network().is_fused());
        assert_same_logits(&mut fused, &mut oracle, seed as u64, 40, 1e-3);
    }
}

#[test]
fn the_plain_path_gives_the_oracles_logits_too() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    // Between them these two have every kind of layer.
    for name in ["gpt2", "qwen3"] {
        let checkpoint = Checkpoint::open(tiny(name)).unwrap();
        let mut plain = BurnModel::new(Transformer::load_plain(checkpoint.architecture(), &device).unwrap(), &device);
        let mut oracle = BurnModel::load(&checkpoint, &Device::flex()).unwrap();
        assert!(!plain.network().is_fused());
        // Burn compiles kernels for each new shape, so both calls have one size.
        let prompt = Node::chain(&[3, 1, 4, 1], None);
        let branches = [1, 3].map(|parent| Node::chain(&[5, 9], Some(prompt[parent].id()))).concat();
        walk::assert_same_rows(&mut plain, &mut oracle, &prompt, 1e-3);
        walk::assert_same_rows(&mut plain, &mut oracle, &branches, 1e-3);
    }
}

#[test]
fn a_long_context_grows_the_cache_splits_attention_and_gives_the_memory_back() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    // Keys and values of one layer, with 2 heads of 6 numbers that are padded to 8.
    const BYTES_PER_SLOT: usize = 2 * 2 * 8 * 4;
    let checkpoint = RandomLlama { head_dim: 6, ..RandomLlama::default() }.save();
    let [mut fused, mut oracle] = pair(&checkpoint, &device);
    assert_same_logits(&mut fused, &mut oracle, 1, 700, 1e-3);
    assert!(fused.cache_bytes() >= 768 * BYTES_PER_SLOT);

    fused.retain(&[]).unwrap();
    let nodes = Node::chain(&[7; 1000], None);
    fused.extend(&nodes[..20]).unwrap();
    let early = last_row(&mut fused, &[Node::new(5, Some(nodes[19].id()))]);
    for piece in nodes[20..].chunks(256) {
        fused.extend(piece).unwrap();
    }
    assert_eq!(fused.cache_bytes(), 1280 * BYTES_PER_SLOT);
    fused.retain(&[nodes[19].id()]).unwrap();
    assert_eq!(fused.cache_bytes(), 256 * BYTES_PER_SLOT);
    assert_eq!(last_row(&mut fused, &[Node::new(5, Some(nodes[19].id()))]), early);
}

#[test]
fn a_16_bit_cache_takes_half_the_memory_and_rounds_as_the_oracles_does() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let checkpoint = Checkpoint::open(tiny("llama")).unwrap();
    let [mut fused, mut oracle] = pair(&checkpoint, &device).map(|model| model.cache_dtype(DType::F16).unwrap());
    assert_same_logits(&mut fused, &mut oracle, 2, 40, 1e-2);
    assert_eq!(fused.cache_bytes(), 256 * 2 * 2 * 2 * 16 * 2);
    assert!(matches!(fused.cache_dtype(DType::F64), Err(Error::CacheDtype { dtype: DType::F64 })));
}

#[test]
fn odd_vocabularies_and_mixed_widths_run_and_odd_layers_are_refused() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let llama = RandomLlama::default();
    for llama in [RandomLlama { vocab_size: 389, ..llama }, RandomLlama { mixes_widths: true, ..llama }] {
        let [mut model, mut oracle] = pair(&llama.save(), &device);
        let prompt = Node::chain(&[3, llama.vocab_size as u32 - 1, 0], None);
        walk::assert_close(&last_row(&mut model, &prompt), &last_row(&mut oracle, &prompt), 1e-3);
    }
    let refusal = BurnModel::load(&RandomLlama { inner: 20, ..llama }.save(), &device).unwrap_err();
    assert!(matches!(&refusal, Error::Unsupported { what } if what.contains("20 inputs")), "{refusal}");
}

#[test]
fn suppressed_tokens_are_barred_on_both_paths() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut architecture = Checkpoint::open(tiny("llama")).unwrap().architecture().clone();
    architecture.suppressed_tokens = vec![0, 383];
    for device in [device.clone(), Device::flex()] {
        let mut model = BurnModel::new(Transformer::load(&architecture, &device).unwrap(), &device);
        let row = last_row(&mut model, &Node::chain(&[1, 2], None));
        assert_eq!([row[0], row[383]], [f32::NEG_INFINITY; 2]);
        assert!(row[1..383].iter().all(|logit| logit.is_finite()));
    }
}

#[test]
fn weights_take_the_size_of_their_16_bit_file() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for name in ["llama", "qwen2", "qwen3"] {
        let file_bytes = tiny(name).join("model.safetensors").metadata().unwrap().len();
        let ratio = quantised::memory_ratio(&Checkpoint::open(tiny(name)).unwrap(), file_bytes, &device);
        assert!((0.9..=1.05).contains(&ratio), "{name}: {ratio}");
    }
}

#[test]
fn a_model_moves_between_threads() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let [mut fused, mut oracle] = pair(&Checkpoint::open(tiny("llama")).unwrap(), &device);
    for node in Node::chain(&[4, 8, 15, 16, 23, 42], None) {
        let node = [node.with_row(true)];
        let row = std::thread::scope(|scope| scope.spawn(|| last_row(&mut fused, &node)).join().unwrap());
        walk::assert_close(&row, &last_row(&mut oracle, &node), 1e-3);
    }
}

#[test]
fn weights_on_another_device_are_an_error() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let checkpoint = Checkpoint::open(tiny("llama")).unwrap();
    let network = Transformer::load(checkpoint.architecture(), &device).unwrap();
    let error = BurnModel::new(network, &Device::flex()).extend(&Node::chain(&[1], None)).map(drop).unwrap_err();
    assert!(error.to_string().contains("weights are on"), "{error}");
}

#[test]
fn smollm2_gives_the_cpu_runners_tokens() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let checkpoint = Checkpoint::open("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    // "The baker opened her shop before dawn and"
    let prompt = [504, 38993, 6572, 874, 6434, 1092, 16804, 284];
    let generate = |model: Box<dyn Model>| {
        let mut output = Decoder::new(model).generate(&prompt, Plain::new(Greedy, Stopper::new(8))).unwrap();
        output.sequences.remove(0).tokens
    };
    let fused = generate(Box::new(BurnModel::load(&checkpoint, &device).unwrap()));
    assert_eq!(fused, generate(Box::new(decode_cpu::CpuModel::load(&checkpoint).unwrap())));
}
