//! Checks that the public API of a released commit still holds.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::release::{dependencies, features_of, name_of, published};
use crate::shell::{self, cargo, command};

/// What takes many minutes to compile.
const HEAVY_CRATES: [&str; 2] = ["burn", "llama-cpp-sys-2"];

pub fn run(commit: &str, name: Option<&str>, light: bool) -> Result<()> {
    ensure!(
        shell::works(&mut cargo("semver-checks --version")),
        "cargo-semver-checks is missing; run `cargo install --locked cargo-semver-checks`"
    );
    let released = shell::read(command("git", "show").arg(format!("{commit}:Cargo.lock")))
        .with_context(|| format!("cannot read the commit {commit}; in a shallow clone, run `git fetch --unshallow`"))?;
    let mut broken = Vec::new();
    for package in published(name)? {
        let name = name_of(&package);
        if !released.contains(&format!("name = \"{name}\"\n")) {
            println!("passed over {name}: {commit} does not have it");
        } else if !has_library(&package) {
            println!("passed over {name}: it has no library");
        } else if light && is_heavy(name, "")? {
            println!("passed over {name}: it needs Burn or llama.cpp");
        } else if let Err(error) = check(commit, &package, light) {
            eprintln!("{error}");
            broken.push(name.to_owned());
        }
    }
    ensure!(broken.is_empty(), "the check against {commit} failed for {}", broken.join(", "));
    Ok(())
}

fn check(commit: &str, package: &Value, light: bool) -> Result<()> {
    let name = name_of(package);
    // Whatever the version numbers say, nothing may break.
    let mut check = cargo(&format!("semver-checks --release-type minor -p {name} --baseline-rev"));
    // The tool builds each side of each crate in a folder of its own. This has them compile a dependency once.
    check.arg(commit).env("CARGO_BUILD_BUILD_DIR", shell::target().join("semver-build"));
    check.arg("--only-explicit-features");
    for feature in features_of(package) {
        if !light || !is_heavy(name, feature)? {
            check.args(["--features", feature]);
        }
    }
    shell::run(&mut check)
}

fn has_library(package: &Value) -> bool {
    package["targets"].as_array().into_iter().flatten().any(|target| target["kind"][0] == "lib")
}

fn is_heavy(name: &str, feature: &str) -> Result<bool> {
    let crates = dependencies(name, &format!("--no-default-features --features={feature}"))?;
    Ok(crates.iter().any(|(name, _)| HEAVY_CRATES.contains(&name.as_str())))
}
