//! The project's chores. Run `cargo xtask help`.

mod bench;
mod ci;
mod cross;
mod fit;
mod matrix;
mod python;
mod release;
mod shell;
mod skips;

use std::path::PathBuf;

use clap::Parser;

use crate::skips::Skips;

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
    /// Lint the Python files, and test the package decode_llm
    Python {
        /// Fail, rather than skip, where a tool or a package is missing
        #[arg(long)]
        require_all: bool,
    },
    /// Run the tests on aarch64 under QEMU, and check that a seed gives the same tokens there and on wasm32
    Cross {
        /// Fail, rather than skip, where a tool is missing
        #[arg(long)]
        require_all: bool,
    },
    /// Sample from each JSON Schema of a test suite, have a validator judge the output, and count the schemas we take
    Schemas {
        /// One {"id", "schema", "valid", "invalid"} object a line
        file: PathBuf,
    },
    /// Fit one of the drafter's two networks to recorded traffic, and rewrite its weights
    Fit(fit::Args),
    /// Time each peer and our side back to back, and rewrite the benchmarks page
    Bench(Box<bench::Args>),
    /// Fuzz the parsers of cache files, GGUF files, .npy files, rates and requests; needs cargo-fuzz and nightly Rust
    Fuzz {
        /// Seconds for each parser
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Check that each crate builds with no features, and with each feature alone but `cuda` and `vulkan`
    Features,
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
        Task::Ci { require_all } => Skips::report(require_all, ci::run),
        Task::Matrix { require_all } => matrix::run("-p xtask --features burn", require_all),
        Task::Python { require_all } => Skips::report(require_all, python::run),
        Task::Cross { require_all } => Skips::report(require_all, cross::run),
        Task::Schemas { file } => ci::schemas(&file),
        Task::Fit(args) => fit::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Fuzz { seconds } => ci::fuzz(seconds),
        Task::Features => release::features(),
        Task::Publish { name, dry_run } => release::publish(name.as_deref(), dry_run),
    }
}
