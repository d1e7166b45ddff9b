//! The extension module of the Python package `decode_llm`. Its types and their documentation are in `_native.pyi`.

/// The docstring that `_native.pyi` gives a name. `build.rs` copies them out.
macro_rules! help {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name, ".txt"))
    };
}

mod arguments;
mod arrays;
mod beam;
mod beam_result;
mod cache;
mod chain;
mod closed_set;
mod draft;
mod drafter;
mod engine;
mod errors;
mod sglang;
mod simulator;
mod sizer;
mod threads;
mod verify;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        beam::BeamSearch,
        beam_result::BeamResult,
        cache::DraftCache,
        chain::Chain,
        closed_set::ClosedSet,
        draft::Draft,
        drafter::Drafter,
        engine::{CallDelta, Delta, Event, Handle, Receiver, check_request, request_keys},
        sglang::{SglangTrie, pack_drafts, token_lists},
        simulator::Simulator,
        sizer::DraftSizer,
        verify::{Verdict, verify, verify_picks},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
