//! The cache, the rows and bad input, on flex. `cargo xtask matrix` checks the logits on every backend.

use std::cell::Cell;

use burn::tensor::{Device, Tensor};
use decode_burn::{Backend, BurnModel, Error, Network, Pass, Transformer};
use decode_checkpoint::Checkpoint;
use decode_core::testing::check_model;
use decode_core::{Limits, Model, Node, NodeId};

fn tiny_llama() -> BurnModel {
    let checkpoint = Checkpoint::open("../../xtask/tests/data/tiny/llama").unwrap();
    BurnModel::load(&checkpoint, &Device::flex()).unwrap()
}

fn row_after(model: &mut impl Model, parent: NodeId) -> Vec<f32> {
    model.extend(&[Node::new(5, Some(parent))]).unwrap().row(0).unwrap().to_vec()
}

fn assert_close(a: &[f32], b: &[f32]) {
    assert!(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-4), "{a:?}\n{b:?}");
}

#[test]
fn the_plain_path_refuses_other_blocks_and_settings_by_name() {
    for (family, words) in [
        ("gemma3", "sliding window"),
        ("gemma4", "per-layer embeddings"),
        ("granitemoehybrid", "Mamba2"),
        ("lfm3", "short convolutions"),
        ("ministral3", "queries that grow"),
        ("qwen3_5_moe", "DeltaNet"),
        ("qwen3_moe", "experts"),
        ("smollm3", "differ in their heads or positions"),
    ] {
        let checkpoint = Checkpoint::open(format!("../../xtask/tests/data/families/{family}")).unwrap();
        let refusal = BurnModel::load(&checkpoint, &Device::flex()).unwrap_err();
        assert!(matches!(&refusal, Error::Unsupported { what } if what.contains(words)), "{family}: {refusal}");
    }
}

#[test]
fn the_cache_follows_the_tokens_held() {
    // Keys and values of 2 layers, each with 2 heads of 16 numbers.
    const BYTES_PER_SLOT: usize = 2 * 2 * 2 * 16 * 4;
    let mut model = tiny_llama();
    assert_eq!(model.cache_bytes(), 0);
    let nodes = Node::chain(&(0..140).collect::<Vec<_>>(), None);
    model.extend(&nodes[..10]).unwrap();
    let early = row_after(&mut model, nodes[9].id());
    assert_eq!(model.cache_bytes(), 32 * BYTES_PER_SLOT);

    model.extend(&nodes[10..]).unwrap();
    assert_eq!(model.cache_bytes(), 160 * BYTES_PER_SLOT);
    assert_close(&row_after(&mut model, nodes[9].id()), &early);

    model.retain(&[nodes[9].id()]).unwrap();
    assert_eq!(model.cache_bytes(), 32 * BYTES_PER_SLOT);
    assert_close(&row_after(&mut model, nodes[9].id()), &early);
    model.retain(&[]).unwrap();
    assert_eq!(model.cache_bytes(), 0);
}

#[test]
fn only_rows_that_are_asked_for_are_read_back() {
    let mut model = tiny_llama();
    let rows = model.extend(&[1, 2, 3, 4].map(|token| Node::new(token, None))).unwrap();
    let row = rows.row(2).unwrap().to_vec();
    assert_eq!(rows.row(2).unwrap(), row);
    assert_eq!(model.bytes_read(), 384 * 4);
    assert_eq!(model.logits().unwrap().try_into_vec_as::<f32>().unwrap()[2 * 384..3 * 384], row);
    assert_eq!(model.extend(&[]).unwrap().count(), 0);
    assert!(model.logits().is_none());
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Fails,
    ExtraLayer,
    NoLayer,
    UnevenHeads,
    WideKeys,
    OtherDevice,
    ShortStates,
    WideLogits,
}

/// Attention over the token ids, which goes wrong on request.
struct Faulty(Cell<Fault>);

impl Network for Faulty {
    fn limits(&self) -> Limits {
        Limits::new(8)
    }

    fn states(&self, pass: &mut Pass<'_>) -> decode_core::Result<Tensor<2>> {
        let nodes = pass.positions().len();
        let ids = (pass.tokens() + pass.position_ids()).float().reshape([nodes, 1, 1]) / 8.0;
        let heads = |count, width| ids.clone().expand([nodes, count, width]);
        let (mut queries, mut keys) = (heads(2, 4), heads(2, 4));
        match self.0.get() {
            Fault::NoLayer => return Ok(queries.flatten(1, 2)),
            Fault::ExtraLayer => drop(pass.attend(heads(2, 4), heads(2, 4), heads(2, 4))?),
            Fault::UnevenHeads => queries = heads(3, 4),
            Fault::WideKeys => keys = heads(2, 5),
            Fault::OtherDevice => keys = keys.to_device(Backend::NdArray.open()?.device()),
            _ => {}
        }
        let states = pass.attend(queries, keys, heads(2, 4))?.flatten(1, 2);
        match self.0.get() {
            Fault::Fails => Err(decode_core::Error::other("it broke")),
            Fault::ShortStates => Ok(states.narrow(0, 0, 1)),
            _ => Ok(states),
        }
    }

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        Ok(if self.0.get() == Fault::WideLogits { states.repeat_dim(1, 2) } else { states })
    }
}

#[test]
fn a_faulty_network_gets_an_error_and_the_cache_survives() {
    let mut model = BurnModel::new(Faulty(Cell::new(Fault::None)), &Device::flex());
    check_model(&mut model, 1e-5).unwrap();
    let prompt = Node::chain(&[1, 7, 3], None);
    model.extend(&prompt).unwrap();
    let before = row_after(&mut model, prompt[2].id());
    for (fault, message) in [
        (Fault::Fails, "it broke"),
        (Fault::ExtraLayer, "attended 2 times"),
        (Fault::NoLayer, "attended 0 times"),
        (Fault::UnevenHeads, "queries have the shape [2, 3, 4]"),
        (Fault::WideKeys, "keys have the shape [2, 2, 5]"),
        (Fault::OtherDevice, "keys are on"),
        (Fault::ShortStates, "states have the shape [1, 8]"),
        (Fault::WideLogits, "logits have the shape [1, 16]"),
    ] {
        model.network().0.set(fault);
        let nodes = Node::chain(&[2, 4], Some(prompt[2].id()));
        let error = model.extend(&nodes).map(drop).unwrap_err().to_string();
        assert!(error.contains(message), "{fault:?}: {error}");
        assert!(model.retain(&[nodes[0].id()]).is_err());
        model.network().0.set(Fault::None);
        assert_close(&row_after(&mut model, prompt[2].id()), &before);
    }
}

#[test]
fn backends_are_parsed_by_name() {
    for &backend in Backend::ALL {
        assert_eq!(backend.to_string().parse::<Backend>().unwrap(), backend);
    }
    assert!(matches!("cuda".parse::<Backend>(), Err(Error::UnknownBackend { name }) if name == "cuda"));
}

/// The test runs itself again, in a process whose Vulkan and EGL loaders are given no driver.
#[test]
#[cfg(target_os = "linux")]
fn a_missing_adapter_is_a_typed_error() {
    const DRIVER_LISTS: [&str; 3] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"];
    const NO_DRIVER: &str = "no-such-driver.json";
    if std::env::var(DRIVER_LISTS[0]).as_deref() == Ok(NO_DRIVER) {
        let error = Backend::Wgpu.open().unwrap_err();
        assert!(matches!(error, Error::NoAdapter { .. }) && error.to_string().contains("mesa-vulkan-drivers"));
        return;
    }
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    let output = test.arg("a_missing_adapter").envs(DRIVER_LISTS.map(|name| (name, NO_DRIVER))).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

#[test]
fn models_can_cross_threads() {
    fn can_be_moved<T: Send>() {}
    fn can_be_lent<T: Sync>() {}
    can_be_moved::<BurnModel>();
    can_be_moved::<Transformer>();
    can_be_lent::<BurnModel>();
    can_be_lent::<Transformer>();
    can_be_lent::<Pass<'_>>();
}
