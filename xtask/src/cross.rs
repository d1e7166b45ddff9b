//! Runs the tests on aarch64 under QEMU, and checks that a seed gives the same tokens there and on wasm32.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo, command};
use crate::skips::Skips;

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const WASM32: &str = "wasm32-unknown-unknown";
const LINKER: &str = "aarch64-linux-gnu-gcc";
/// Its fullest processor has `dotprod` and `i8mm`, so the tests run every NEON kernel.
const EMULATOR: &str = "qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu";
const PINNED: &str = "xtask/cross/tokens.txt";

/// The crates with vector code of their own. The rest are the same on every processor, as the pinned tokens show.
const VECTOR_CRATES: [&str; 4] = ["decode-core", "decode-cpu", "greedy-multi", "ngram-cache"];

/// Emulation is tens of times slower, and the host has already run every case.
const EMULATED_CASES: &str = "16";

pub fn run(skips: &mut Skips) -> Result<()> {
    compare_tokens("this machine", cargo("run --quiet -p same-tokens"))?;
    match toolchain(WASM32, &["node"]) {
        Ok(rustc) => wasm32(&rustc)?,
        Err(why) => skips.skip("wasm32", &why)?,
    }
    match toolchain(AARCH64, &["qemu-aarch64", LINKER]) {
        Ok(rustc) => aarch64(&rustc),
        Err(why) => skips.skip("aarch64", &why),
    }
}

fn wasm32(rustc: &Path) -> Result<()> {
    // WebAssembly cannot detect SIMD, so each build has one of the two code paths.
    for simd in ["-simd128", "+simd128"] {
        let mut run = cross_cargo(rustc, WASM32, "run --quiet -p same-tokens");
        run.env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER", "node xtask/cross/run.mjs");
        run.env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS", format!("-Ctarget-feature={simd}"));
        compare_tokens(&format!("wasm32 {simd}"), run)?;
    }
    Ok(())
}

fn aarch64(rustc: &Path) -> Result<()> {
    let emulated = |words: &str| {
        let mut cargo = cross_cargo(rustc, AARCH64, words);
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR);
        cargo.env("PROPTEST_CASES", EMULATED_CASES);
        cargo
    };
    compare_tokens("aarch64", emulated("run --quiet -p same-tokens"))?;
    let mut tests = emulated("test --tests --no-fail-fast");
    shell::run(tests.args(VECTOR_CRATES.iter().flat_map(|name| ["-p", name])))
}

/// Another compiler gets another folder, or each would rebuild the other's build scripts.
fn cross_cargo(rustc: &Path, target: &str, words: &str) -> Command {
    let mut cargo = cargo(&format!("{words} --target {target} --target-dir"));
    cargo.arg(shell::target().join("cross")).env("RUSTC", rustc);
    cargo
}

fn compare_tokens(processor: &str, mut program: Command) -> Result<()> {
    let pinned =
        std::fs::read_to_string(shell::root().join(PINNED)).with_context(|| format!("cannot read {PINNED}"))?;
    let output = program.output().context("cannot start cargo")?;
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let new_lines: Vec<_> = printed.lines().filter(|&line| !pinned.lines().any(|known| known == line)).collect();
    ensure!(
        output.status.success() && printed.lines().eq(pinned.lines()),
        "{processor} does not give the tokens of {PINNED}:\n{}\n{errors}",
        new_lines.join("\n")
    );
    println!("{processor} gives the {} pinned sequences", pinned.lines().count());
    Ok(())
}

/// A compiler for `target`, or what is missing: the usual one if it will do, or else the one from `.ci/run`.
fn toolchain(target: &str, tools: &[&str]) -> Result<PathBuf, String> {
    if let Some(tool) = tools.iter().find(|tool| !shell::works(&mut command(tool, "--version"))) {
        return Err(format!("{tool} is missing; `.ci/run` shows how to install it"));
    }
    let has_target = |rustc: &PathBuf| {
        let output = command(rustc, &format!("--print target-libdir --target {target}")).output();
        output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
    };
    let installed = std::env::home_dir().unwrap_or_default().join(".cache/decode-tools/cross-rust/bin/rustc");
    let found = [PathBuf::from("rustc"), installed].into_iter().find(has_target);
    found.ok_or_else(|| format!("Rust's standard library for it is missing; run `rustup target add {target}`"))
}
