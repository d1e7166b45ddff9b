//! Everything that must pass before a change lands.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};

use crate::shell::{self, cargo, command};
use crate::skips::Skips;

pub fn run(skips: &mut Skips) -> Result<()> {
    shell::run(&mut cargo("fmt --all --check"))?;
    crate::python::lint(skips)?;
    crate::release::check_packages()?;

    // Every step selects the same packages and features, so that Burn and llama.cpp compile only once.
    let packages = match shell::llama_cpp_obstacle() {
        None => &crate::release::whole_workspace()?,
        Some(why) => {
            skips.skip("llama.cpp and GGUF", why)?;
            "--workspace --exclude decode-llama-cpp --features xtask/burn,xtask/candle,decode-cli/flex"
        }
    };
    let everything = &format!("{packages} --config=.cargo/lint.toml");
    shell::run(&mut cargo(&format!("build {everything} --all-targets --keep-going")))?;
    // The ignored tests download models. The matrix runs the backends'.
    let elsewhere = "--skip ndarray:: --skip flex:: --skip wgpu::";
    shell::run(&mut cargo(&format!("test {everything} --no-fail-fast -- --include-ignored {elsewhere}")))?;
    run_examples()?;
    // The examples bring in the features of the tests' dependencies, so nothing is left to build.
    crate::python::test(&format!("{everything} --lib --examples"), skips)?;
    crate::python::test_clients(&format!("{everything} --examples"), skips)?;
    crate::matrix::run(everything, skips.require_all())?;
    crate::matrix::test_command_on_wgpu(everything)
}

/// Building the tests has built them.
fn run_examples() -> Result<()> {
    for entry in shell::root().join("xtask/examples").read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "rs") || path.join("main.rs").exists() {
            let name = path.file_stem().context("an example has no name")?;
            shell::run(command(shell::target().join("debug/examples").join(name), "").stdin(Stdio::null()))?;
        }
    }
    Ok(())
}

pub fn schemas(file: &Path) -> Result<()> {
    shell::run(cargo("run --quiet -p xtask --example schemas --").arg(std::path::absolute(file)?))
}

pub fn fuzz(seconds: u32) -> Result<()> {
    for target in ["cache_file", "gguf", "npy", "rates", "replies", "requests"] {
        let words =
            format!("+nightly fuzz run --fuzz-dir xtask/fuzz --sanitizer none {target} -- -max_total_time={seconds}");
        shell::run(&mut command("cargo", &words))?;
    }
    Ok(())
}
