//! On each Burn backend: selection on the device against reading the logits back, and calls of a tiny model.
//!
//! `cargo bench -p decode-benches --features burn --bench decode_burn`. Add `--profile dev` to spare the long optimised
//! build of Burn; the bytes read back are the same.

use burn::tensor::{Device, Tensor, TensorData};
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use decode_benches::heads::logits;
use decode_burn::{Backend, BurnModel};
use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node};
use greedy_multi::tensor::{DeviceSelector, TensorHeads};
use greedy_multi::{Selector, SelectorOptions};

fn selection(c: &mut Criterion, label: &str, device: &Device, vocab_size: usize) {
    let shape = [8, 4, vocab_size];
    let logits = Tensor::<3>::from_data(TensorData::new(logits(shape), shape), device);
    let logit_bytes = logits.shape().num_elements() * logits.dtype().size();
    let (heads, options) = (TensorHeads::new(logits).unwrap(), SelectorOptions::new(vocab_size, 0));
    let (host, selector) = (Selector::new(options, 8).unwrap(), DeviceSelector::new(options, 8, device).unwrap());
    // Each run starts from a copy, so that the rows never use up their vocabulary.
    let on_device = || {
        let mut selector = selector.clone();
        selector.step(heads.clone()).unwrap();
        selector.drain()
    };
    let name = format!("{label}/select_{vocab_size}");
    println!("{name}: bytes read per step: read_back {logit_bytes}, on_device {}", on_device().bytes());

    let mut group = c.benchmark_group(name);
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.bench_function("read_back", |b| b.iter(|| host.clone().step_tensors(heads.clone()).unwrap().width()));
    group.bench_function("on_device", |b| b.iter(|| on_device().read().unwrap()));
}

fn calls(c: &mut Criterion, label: &str, device: &Device) {
    let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../xtask/tests/data/tiny/llama")).unwrap();
    let mut model = BurnModel::load(&checkpoint, device).unwrap();
    let prompt = Node::chain(&[7; 64], None);
    let tip = prompt[63].id();
    model.extend(&prompt).unwrap();

    let mut group = c.benchmark_group(format!("{label}/tiny_llama"));
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for count in [1, 8] {
        group.bench_function(format!("{count}_nodes"), |b| {
            b.iter(|| {
                let nodes: Vec<_> = (0..count).map(|token| Node::new(token, Some(tip))).collect();
                let logit = model.extend(&nodes).unwrap().row(0).unwrap()[0];
                model.retain(&[tip]).unwrap();
                logit
            })
        });
    }
}

fn backends(c: &mut Criterion) {
    for &backend in Backend::ALL {
        let Ok(adapter) = backend.open().inspect_err(|error| println!("{backend}: skipped: {error}")) else { continue };
        println!("{backend}: {adapter}");
        let label = if backend == Backend::Wgpu && !adapter.is_gpu() { "wgpu_software" } else { backend.name() };
        for vocab_size in [4096, 49_152] {
            selection(c, label, adapter.device(), vocab_size);
        }
        calls(c, label, adapter.device());
    }
}

criterion_group!(benches, backends);
criterion_main!(benches);
