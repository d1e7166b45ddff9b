//! `generate --backend` on each Burn backend that this build has.
#![cfg(any(feature = "ndarray", feature = "flex", feature = "wgpu"))]

use crate::common::{DATA, Run, decode};

fn generate(backend: &str, args: &[&str]) -> Run {
    let model = format!("{DATA}/tiny/llama");
    decode(&[&["generate", "The river runs", "--model", &model, "--backend", backend, "--json"], args].concat(), "")
}

/// A backend that is not built says so. One that is built must run, and bound its cache as our own runner does.
fn check(backend: &str, is_built: bool) {
    if !is_built {
        let run = generate(backend, &[]);
        return assert!(run.status == Some(2) && run.stderr.contains(&format!("--features {backend}")), "{run:?}");
    }
    let tokens = |run: Run| {
        assert_eq!(run.status, Some(0), "{run:?}");
        run.lines()[0]["sequences"][0]["token_ids"].as_array().unwrap().clone()
    };
    let args = ["--context", "14", "--eos-token-id", "[]"];
    let expected = tokens(generate("cpu", &args));
    assert!((1..14).contains(&expected.len()));
    assert_eq!(tokens(generate(backend, &args)), expected, "{backend}");
}

#[test]
fn the_cpu_backends_give_the_tokens_of_our_runner() {
    check("ndarray", cfg!(feature = "ndarray"));
    check("flex", cfg!(feature = "flex"));
}

mod wgpu {
    #[test]
    #[ignore = "needs a GPU or software Vulkan; `cargo xtask ci` runs it where there is one"]
    fn gives_the_tokens_of_our_runner() {
        super::check("wgpu", cfg!(feature = "wgpu"));
    }
}
