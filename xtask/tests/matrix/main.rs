//! The suite that `cargo xtask matrix` runs, with one module of tests for each Burn backend.
//!
//! The tests of a backend that cannot start do nothing. Its `adapter` test prints why, and the command decides
//! whether that is a failure.

#[path = "../../../crates/greedy-multi/tests/suite/tensors.rs"]
mod checks;
mod counts;
mod fused_wgpu;
mod lists;
mod models;
#[path = "../../../crates/greedy-multi/tests/suite/mod.rs"]
mod suite;
mod traffic;

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::tensor::Device;
use decode_burn::Backend;

/// A device for one test. Tests take turns on wgpu, because what they count there is counted for the whole process.
struct Turn {
    device: Device,
    _lock: Option<MutexGuard<'static, ()>>,
}

impl Deref for Turn {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

fn device(backend: Backend) -> Option<Turn> {
    static WGPU: Mutex<()> = Mutex::new(());
    let lock = (backend == Backend::Wgpu).then(|| WGPU.lock().unwrap_or_else(PoisonError::into_inner));
    Some(Turn { device: backend.open().ok()?.device().clone(), _lock: lock })
}

/// Makes a test of each check in a module.
macro_rules! tests {
    ($backend:ident, $module:ident: $($check:ident),*) => {$(
        #[test]
        fn $check() {
            device(Backend::$backend).inspect(|device| $module::$check(device));
        }
    )*};
}

macro_rules! backend_tests {
    ($name:ident: $backend:ident $(, $($own_tests:tt)+)?) => {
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
            tests!($backend, models: logits, conformance, greedy, beams, speculation, drafts_from_heads);
            tests!($backend, lists: lists_of_half_precision_agree_with_a_sort, lists_follow_the_strides_of_a_view,
                lists_of_missing_rows_are_errors);
            $($($own_tests)+)?
        }
    };
}

backend_tests!(ndarray: NdArray);
backend_tests!(flex: Flex);
backend_tests!(wgpu: Wgpu,
    tests!(Wgpu, lists: lists_agree_with_a_sort, lists_of_the_widest_rows_agree_with_a_sort);
    tests!(Wgpu, counts: a_step_has_one_small_readback, a_layer_and_a_step_have_at_most_eight_launches,
        later_requests_need_no_new_kernel, a_selection_is_the_same_two_kernels_for_any_shape,
        a_step_of_several_heads_is_the_same_three_kernels_for_any_shape);
);
