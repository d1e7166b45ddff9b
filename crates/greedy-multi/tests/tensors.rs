//! Selection from Burn tensors, on each backend. `cargo xtask matrix` runs these checks too, and can insist on wgpu.

#[path = "suite/tensors.rs"]
mod checks;
mod suite;

use std::sync::LazyLock;

use burn::tensor::Device;

static WGPU: LazyLock<Option<Device>> =
    LazyLock::new(|| Device::wgpu_options().init().inspect_err(|error| eprintln!("skipping wgpu: {error}")).ok());

#[allow(deprecated)]
mod ndarray {
    crate::checks::selection_tests!(Some(super::Device::ndarray()), env!("CARGO_MANIFEST_DIR"));
}

mod flex {
    crate::checks::selection_tests!(Some(super::Device::flex()), env!("CARGO_MANIFEST_DIR"));
}

mod wgpu {
    crate::checks::selection_tests!(super::WGPU.clone(), env!("CARGO_MANIFEST_DIR"));
}
