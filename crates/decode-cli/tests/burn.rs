//! `generate --backend` on each Burn backend that this build has.
#![cfg(any(feature = "ndarray", feature = "flex", feature = "wgpu"))]

mod common;

use common::{DATA, Run, decode};

fn generate(backend: &str) -> Run {
    let model = format!("{DATA}/tiny/llama");
    decode(&["generate", "The river runs", "--model", &model, "--backend", backend, "-n", "6", "--json"], "")
}

#[test]
fn each_backend_gives_the_tokens_of_the_cpu_runner() {
    let tokens = |run: Run| {
        assert_eq!(run.status, Some(0), "{run:?}");
        run.lines()[0]["sequences"][0]["token_ids"].as_array().unwrap().clone()
    };
    let expected = tokens(generate("cpu"));
    let backends =
        [("ndarray", cfg!(feature = "ndarray")), ("flex", cfg!(feature = "flex")), ("wgpu", cfg!(feature = "wgpu"))];
    for (backend, is_built) in backends {
        let run = generate(backend);
        if !is_built {
            assert!(run.status == Some(2) && run.stderr.contains(&format!("--features {backend}")), "{run:?}");
        } else if run.stderr.contains("wgpu found no adapter") {
            assert_eq!(run.status, Some(1), "{run:?}");
        } else {
            assert_eq!(tokens(run), expected, "{backend}");
        }
    }
}
