//! The suite that `cargo xtask matrix` runs, with one module of tests for each Burn backend.
//!
//! A test of wgpu that finds no adapter says that it was skipped, and the command decides whether that is a failure.

mod counts;
mod draws;
mod family_counts;
mod fused_wgpu;
mod lists;
mod models;
mod selection;
#[path = "../../../../crates/greedy-multi/tests/slices/suite/mod.rs"]
mod suite;
mod traffic;

use std::io::Write;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::tensor::{Device, Tensor};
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
    match backend.open() {
        Ok(adapter) => Some(Turn { device: adapter.device().clone(), _lock: lock }),
        Err(error) => {
            assert_eq!(backend, Backend::Wgpu, "only wgpu needs an adapter: {error}");
            // The harness would hide `eprintln!` for a test that passes.
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            std::io::stderr().write_all(format!("skipped {test}: {error}\n").as_bytes()).unwrap();
            None
        }
    }
}

/// Checks that the backend computes, and prints what `cargo xtask matrix` shows of it.
fn check_adapter(backend: Backend) {
    match (device(backend), backend.open()) {
        (Some(device), Ok(adapter)) => {
            assert_eq!(Tensor::<1>::from_floats([1.0, 2.0, 4.0], &device).sum().into_scalar::<f32>(), 7.0);
            println!("\nadapter: {adapter}");
        }
        (None, Err(error)) => println!("\ncannot start: {error}"),
        _ => panic!("{backend:?} starts only some of the time"),
    }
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
                check_adapter(Backend::$backend);
            }

            tests!($backend, selection: reference_cases, chunks_agree_with_the_oracle,
                half_precision_agrees_with_the_oracle, ties_and_missing_logits_agree_with_the_host,
                top_k_agrees_with_the_oracle, bytes_read_do_not_depend_on_the_vocabulary, wide_rows_agree_with_the_oracle,
                heads_that_want_the_same_tokens_take_turns, a_view_gives_the_same_picks, a_clone_has_its_own_bans,
                picks_and_state_are_on_the_device, bad_input_is_refused, empty_input_gives_empty_blocks);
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
    tests!(Wgpu, draws: draws_agree_with_the_host, real_rows_give_the_tokens_of_the_host_from_one_readback);
    tests!(Wgpu, counts: a_step_has_one_small_readback, a_layer_and_a_step_have_at_most_eight_launches,
        later_requests_need_no_new_kernel, a_selection_is_the_same_two_kernels_for_any_shape,
        a_step_of_several_heads_is_the_same_three_kernels_for_any_shape);
    tests!(Wgpu, family_counts: a_layer_of_any_family_has_at_most_ten_launches_and_a_step_one_readback,
        no_family_needs_a_new_kernel_after_its_first_token);
);
