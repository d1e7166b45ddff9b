//! Fits one of the drafter's two networks to recorded traffic, and rewrites its weights.
//!
//! The work is in `ngram-cache`'s `fit` example, so that the other chores need not compile that crate.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{self, cargo, root};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The network to fit. `recycle` builds on `ngram`, so fit it again after that
    network: Network,
    /// JSON Lines of `prompt_ids` and `output_ids`, gzipped or not. `recycle` needs some from `record_predictions`
    #[arg(value_name = "CORPUS", required = true)]
    corpora: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Network {
    /// The gate, which weighs n-gram matches
    Ngram,
    /// The ranker, which joins them with the model's earlier predictions
    Recycle,
}

pub fn run(args: &Args) -> Result<()> {
    let (name, weights) = match args.network {
        Network::Ngram => ("ngram", "crates/ngram-cache/src/search/weights.rs"),
        Network::Recycle => ("recycle", "crates/ngram-cache/src/recycle/weights.rs"),
    };
    // Only this crate's speed matters, so the rest can stay as the tests built it.
    let optimised = "--config profile.dev.package.ngram-cache.opt-level=3 \
                     --config profile.dev.package.ngram-cache.debug-assertions=false \
                     --config profile.dev.package.ngram-cache.overflow-checks=false";
    let mut fit = cargo(&format!("run --quiet -p ngram-cache --features fit --example fit {optimised} -- {name}"));
    for corpus in &args.corpora {
        fit.arg(std::path::absolute(corpus)?);
    }
    let source = shell::read(&mut fit)?;
    std::fs::write(root().join(weights), source)?;
    println!("wrote {weights}");
    Ok(())
}
