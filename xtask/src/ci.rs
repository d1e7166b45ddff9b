//! Everything that must pass before a change lands.

use anyhow::{Result, ensure};

use crate::shell::{self, cargo, command};

const PYTHON: &str = "benches/peers/engine benches/peers/ngram/run";

pub fn run(require_all: bool) -> Result<()> {
    let mut skipped = Vec::new();
    let mut skip = |what: &str, why: &str| {
        ensure!(!require_all, "cannot run {what}: {why}");
        skipped.push(format!("skipped {what}: {why}"));
        Ok(())
    };
    shell::run(&mut cargo("fmt --all --check"))?;
    for (tool, words) in [("ruff", "check"), ("mypy", "--strict --ignore-missing-imports --follow-imports skip")] {
        match shell::works(&mut command(tool, "--version")) {
            true => shell::run(&mut command(tool, &format!("{words} {PYTHON}")))?,
            false => skip(&format!("{tool} on the peers' drivers"), &format!("run `pip install {tool}`"))?,
        }
    }
    crate::release::check_packages()?;

    // Every step selects the same packages and features, so that Burn and llama.cpp compile only once.
    let everything = match shell::llama_cpp_obstacle() {
        None => "--workspace --all-features",
        Some(why) => {
            skip("llama.cpp and GGUF", why)?;
            "--workspace --exclude decode-llama-cpp --features xtask/burn,xtask/candle,decode-cli/flex"
        }
    };
    shell::run(&mut cargo(&format!("clippy {everything} --all-targets -- -D warnings")))?;
    // The ignored tests download models, apart from the one that refits the drafter. The matrix runs the backends'.
    let elsewhere = "--skip search::fit:: --skip ndarray:: --skip flex:: --skip wgpu::";
    shell::run(&mut cargo(&format!("test {everything} --no-fail-fast -- --include-ignored {elsewhere}")))?;
    for example in ["async_engine", "candle_llama"] {
        shell::run(&mut command(shell::target().join("debug/examples").join(example), ""))?;
    }
    crate::matrix::run(everything, require_all)?;
    skipped.iter().for_each(|line| println!("{line}"));
    Ok(())
}

pub fn fuzz(seconds: u32) -> Result<()> {
    for target in ["cache_file", "gguf", "npy", "rates", "requests"] {
        let words =
            format!("+nightly fuzz run --fuzz-dir xtask/fuzz --sanitizer none {target} -- -max_total_time={seconds}");
        shell::run(&mut command("cargo", &words))?;
    }
    Ok(())
}
