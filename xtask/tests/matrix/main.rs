//! The suite that `cargo xtask matrix` runs, with one module of tests for each Burn backend.
//!
//! The tests of a backend that cannot start do nothing. Its `adapter` test prints why, and the command decides
//! whether that is a failure.

#[path = "../../../crates/greedy-multi/tests/suite/tensors.rs"]
mod checks;
mod fused_wgpu;
mod models;
#[path = "../../../crates/greedy-multi/tests/suite/mod.rs"]
mod suite;

use burn::tensor::Device;
use decode_burn::Backend;

fn device(backend: Backend) -> Option<Device> {
    backend.open().ok().map(|adapter| adapter.device().clone())
}

macro_rules! backend_tests {
    ($($name:ident: $backend:ident),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn adapter() {
                match Backend::$backend.open() {
                    Ok(adapter) => println!("\nadapter: {adapter}"),
                    Err(error) => println!("\ncannot start: {error}"),
                }
            }

            checks::selection_tests!(
                device(Backend::$backend),
                concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/greedy-multi")
            );
            backend_tests!($backend => logits, conformance, greedy, beams, speculation, drafts_from_heads);
        }
    )*};
    ($backend:ident => $($check:ident),*) => {$(
        #[test]
        fn $check() {
            device(Backend::$backend).inspect(models::$check);
        }
    )*};
}

backend_tests!(ndarray: NdArray, flex: Flex, wgpu: Wgpu);
