//! The project's chores. Run `cargo xtask help`.

mod bench;
mod ci;
mod matrix;
mod release;
mod shell;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check formatting, lints and dependencies, and run every test
    Ci {
        /// Fail, rather than skip, where a tool or a backend is missing
        #[arg(long)]
        require_all: bool,
    },
    /// Run one suite on each Burn backend: ndarray, flex and wgpu
    Matrix {
        /// Fail, rather than skip, where a backend cannot start
        #[arg(long)]
        require_all: bool,
    },
    /// Time each peer and our side back to back, and rewrite the benchmarks page
    Bench(bench::Args),
    /// Fuzz the parsers of cache files, GGUF files, .npy files, rates and requests; needs cargo-fuzz and nightly Rust
    Fuzz {
        /// Seconds for each parser
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Check that each crate builds with no features, and with each feature alone
    Features,
    /// Check that no public API of a commit is broken; needs cargo-semver-checks
    Semver {
        /// The released commit
        commit: String,
        /// Check only this crate
        #[arg(value_name = "CRATE")]
        name: Option<String>,
    },
    /// Publish one crate, or all in dependency order
    Publish {
        #[arg(value_name = "CRATE")]
        name: Option<String>,
        /// Package and build everything, and upload nothing
        #[arg(long)]
        dry_run: bool,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Ci { require_all } => ci::run(require_all),
        Task::Matrix { require_all } => matrix::run("-p xtask --features burn", require_all),
        Task::Bench(args) => bench::run(&args),
        Task::Fuzz { seconds } => ci::fuzz(seconds),
        Task::Features => release::features(),
        Task::Semver { commit, name } => release::semver(&commit, name.as_deref()),
        Task::Publish { name, dry_run } => release::publish(name.as_deref(), dry_run),
    }
}
