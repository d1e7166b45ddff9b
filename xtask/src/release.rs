//! What is checked before a release, and the release itself.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{self, cargo};

const STRATEGY_CRATES: [&str; 5] = ["token-data", "decode-beam", "greedy-multi", "spec-sampler", "ngram-cache"];
const MAX_DEPENDENCIES: usize = 15;

/// The runners, the hub's client and the command's parser. An engine for one's own model needs none of them.
const OPTIONAL_IN_ENGINE: [&str; 6] = ["decode-cpu", "decode-burn", "decode-llama-cpp", "hf-hub", "ureq", "clap"];

/// Features that only have llama.cpp compiled with a GPU's toolkit. No check builds them, so none can use cargo's
/// `--all-features`.
const TOOLKIT_FEATURES: [&str; 2] = ["cuda", "vulkan"];

/// The manifests of the workspace's crates.
fn members() -> Result<Vec<Value>> {
    let metadata = shell::read_json(&mut cargo("metadata --no-deps --format-version 1"))?;
    metadata.first().and_then(|all| all["packages"].as_array()).cloned().context("cargo listed no packages")
}

/// The manifests of the published crates, or of the one that is named.
pub fn published(name: Option<&str>) -> Result<Vec<Value>> {
    let mut packages = members()?;
    packages.retain(|package| package["publish"].is_null());
    let all = packages.iter().map(name_of).collect::<Vec<_>>().join(", ");
    packages.retain(|package| name.is_none_or(|name| name_of(package) == name));
    ensure!(!packages.is_empty(), "there is no crate {}; the crates are {all}", name.unwrap_or_default());
    Ok(packages)
}

pub fn name_of(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default()
}

/// The features of a crate that need no GPU toolkit.
pub fn features_of(package: &Value) -> impl Iterator<Item = &str> {
    let features = package["features"].as_object().into_iter().flatten().map(|(feature, _)| feature.as_str());
    features.filter(|&feature| feature != "default" && !TOOLKIT_FEATURES.contains(&feature))
}

/// Cargo's flag for every feature of these crates that needs no GPU toolkit.
fn features_flag(packages: &[Value]) -> String {
    let mut features = Vec::new();
    for package in packages {
        features.extend(features_of(package).map(|feature| format!("{}/{feature}", name_of(package))));
    }
    format!("--features={}", features.join(","))
}

/// Cargo's words for every crate, with every feature that needs no GPU toolkit.
pub fn whole_workspace() -> Result<String> {
    Ok(format!("--workspace {}", features_flag(&members()?)))
}

/// The name and version of each crate that building `name` compiles, itself included.
pub fn dependencies(name: &str, feature_flags: &str) -> Result<BTreeSet<(String, String)>> {
    let tree = format!("tree -p {name} {feature_flags} -e normal,build --prefix none --format {{p}}");
    let name_and_version = |line: &str| {
        let mut words = line.split(' ').map(String::from);
        words.next().zip(words.next())
    };
    Ok(shell::read(&mut cargo(&tree))?.lines().filter_map(name_and_version).collect())
}

/// A strategy crate and the bare engine stay light, and no package carries more than its source, README and licences.
pub fn check_packages() -> Result<()> {
    for name in STRATEGY_CRATES {
        let crates = dependencies(name, "")?;
        ensure!(crates.len() <= MAX_DEPENDENCIES, "{name} pulls in over {MAX_DEPENDENCIES} crates: {crates:?}");
        for (other, _) in crates.iter().filter(|(other, _)| other != name) {
            let is_heavy = STRATEGY_CRATES.iter().chain(&["cc", "tokenizers", "burn"]).any(|heavy| heavy == other);
            ensure!(!is_heavy, "{name} pulls in {other}, but may have no sibling, C code, tokenizer or Burn");
        }
    }
    for (name, _) in dependencies("decode-engine", "--no-default-features")? {
        ensure!(!OPTIONAL_IN_ENGINE.contains(&name.as_str()), "with no features, decode-engine pulls in {name}");
    }
    for package in published(None)? {
        let name = name_of(&package);
        let files = shell::read(&mut cargo(&format!("package --quiet --list --allow-dirty -p {name}")))?;
        let expected = ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "Cargo.toml"];
        ensure!(
            expected.iter().all(|file| files.lines().any(|listed| listed == *file)),
            "{name} lacks one of {expected:?}"
        );
        // The grids of the IQ block types are compiled in.
        let is_source = |file: &str| file.ends_with(".rs") || file.starts_with("src/weights/blocks/grids/");
        let data = files.lines().find(|file| file.contains('/') && !is_source(file));
        ensure!(data.is_none(), "the package {name} would carry {}", data.unwrap_or_default());
    }
    Ok(())
}

pub fn features() -> Result<()> {
    for package in published(None)? {
        for feature in features_of(&package).chain([""]) {
            shell::run(&mut cargo(&format!(
                "check -p {} --no-default-features --features={feature}",
                name_of(&package)
            )))?;
        }
    }
    Ok(())
}

/// Cargo orders the crates by their dependencies, and builds each against the packages of the others.
pub fn publish(name: Option<&str>, dry_run: bool) -> Result<()> {
    let mut names: Vec<_> = published(name)?.iter().map(|package| name_of(package).to_owned()).collect();
    check_packages()?;
    if let (true, Some(name)) = (dry_run, name) {
        // Its dependencies here may not be in the registry yet, at this version.
        let features = features_flag(&published(Some(name))?);
        let tree = shell::read(&mut cargo(&format!("tree -p {name} -e normal,dev {features} --prefix none")))?;
        let needed = |other: &&str| tree.lines().any(|line| line.split(' ').next() == Some(other));
        names = published(None)?.iter().map(name_of).filter(needed).map(String::from).collect();
    }
    let mut publish = cargo(if dry_run { "publish --dry-run" } else { "publish" });
    shell::run(publish.args(names.iter().flat_map(|name| ["-p", name])))
}
