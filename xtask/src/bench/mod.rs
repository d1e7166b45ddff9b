//! Times each peer and our side back to back.

mod answers;
mod calls;
mod chart;
mod engine;
mod gpu;
mod heads;
mod limits;
mod ngram;
mod pacing;
mod page;
mod quantised;
mod recurrent;
mod results;
mod samplers;
mod server;
mod serving;
mod spec_bench;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::Value;

use self::results::{Measured, Row, Target};
use crate::shell::{self, cargo, root};

const MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const MEGABYTE: f64 = 1e6;
const RATE: &str = "tokens/s";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The suites to run [default: all]
    suites: Vec<Suite>,
    /// A folder of recorded traffic (*.jsonl.gz), for the ngram suite
    #[arg(long, value_name = "FOLDER")]
    replay: Option<PathBuf>,
    /// Spec-Bench's questions, as JSON Lines of `prompt` and `category`, for the heads and spec-bench suites
    #[arg(long, value_name = "FILE")]
    questions: Option<PathBuf>,
    /// granite-3.1-1b-a400m-instruct as a q4_k_m file, for the experts suite
    #[arg(long, value_name = "FILE")]
    experts: Option<PathBuf>,
    /// A model of Qwen3.5-0.8B's shape as a q4_k_m file, for the recurrent and head-costs suites
    #[arg(long, value_name = "FILE")]
    recurrent: Option<PathBuf>,
    /// A trained head for SmolLM2-135M-Instruct, for the heads suite
    #[arg(long, value_name = "FOLDER")]
    head: Option<PathBuf>,
    /// granite-4.0-350m as a q4_k_m file, for the serving suite
    #[arg(long, value_name = "FILE")]
    agent_model: Option<PathBuf>,
    /// Another model for the pacing suite [default: SmolLM2-1.7B-Instruct as q4_k_m]
    #[arg(long, value_name = "MODEL")]
    pacing_model: Option<PathBuf>,
    /// A Python with torch, transformers and ctranslate2, for the beams and gpu suites
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
    /// What benches/peers/gpu/run printed on another machine, for the gpu suite to record
    #[arg(long, value_name = "FILE")]
    gpu_lines: Option<PathBuf>,
    /// Time the programs that are in the target folder already
    #[arg(long)]
    no_build: bool,
    /// Time nothing, and rewrite the page from the figures in benches/results
    #[arg(long, exclusive = true)]
    page_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Suite {
    Calls,
    DraftModel,
    Beams,
    Pacing,
    #[value(name = "q8_0")]
    Q8_0,
    #[value(name = "q4_k_m")]
    Q4KM,
    #[value(name = "q4_0")]
    Q4_0,
    #[value(name = "large-q4_k_m")]
    LargeQ4KM,
    #[value(name = "large-q4_k_m-avx2")]
    LargeQ4KMAvx2,
    Limits,
    Experts,
    Recurrent,
    Heads,
    HeadCosts,
    Serving,
    Divergence,
    Samplers,
    Ngram,
    SpecBench,
    SpecBenchSampled,
    Gpu,
}

impl Suite {
    /// Its name on the command line, which also names its table and its file of results, if it is on the page.
    fn name(self) -> String {
        self.to_possible_value().expect("no suite is hidden").get_name().to_owned()
    }
}

pub fn run(args: &Args) -> Result<()> {
    if args.page_only {
        return page::write();
    }
    let suites = if args.suites.is_empty() { Suite::value_variants() } else { &args.suites };
    if !args.no_build && suites != [Suite::Gpu] {
        shell::run(&mut cargo("build --release -p decode-cli -p decode-benches --bins"))?;
    }

    for &suite in suites {
        let name = suite.name();
        eprintln!("measuring {name}");
        let mut machine = machine();
        let rows = match suite {
            Suite::Calls => Ok(calls::run()?),
            Suite::DraftModel => engine::draft_model()?,
            Suite::Beams => engine::beams(&args.python)?,
            Suite::Pacing => Ok(pacing::run(args.pacing_model.as_deref())?),
            Suite::Q8_0 => quantised::Q8_0.speed()?,
            Suite::Q4KM => quantised::Q4_K_M.speed()?,
            Suite::Q4_0 => quantised::Q4_0.speed()?,
            Suite::LargeQ4KM => quantised::LARGE_Q4_K_M.speed()?,
            Suite::LargeQ4KMAvx2 => quantised::LARGE_Q4_K_M.speed_with_avx2()?,
            Suite::Limits => Ok(limits::run()?),
            Suite::Experts => quantised::experts(args.experts.as_deref())?,
            Suite::Recurrent => recurrent::run(args.recurrent.as_deref())?,
            Suite::Heads => heads::gains(args.head.as_deref(), args.questions.as_deref())?,
            Suite::HeadCosts => heads::costs(args.recurrent.as_deref())?,
            Suite::Serving => serving::run(args.agent_model.as_deref())?,
            Suite::Divergence => quantised::divergence()?,
            Suite::Samplers => Ok(samplers::run()?),
            Suite::SpecBench => spec_bench::greedy(args.questions.as_deref())?,
            Suite::SpecBenchSampled => spec_bench::sampled(args.questions.as_deref())?,
            Suite::Ngram => ngram::run(args.replay.as_deref())?,
            Suite::Gpu => gpu::run(&args.python, !args.no_build, args.gpu_lines.as_deref())?.map(|measured| {
                machine = measured.machine;
                measured.rows
            }),
        };
        match rows {
            Ok(rows) => {
                println!("{}", page::with_targets(&rows));
                if page::has_table(&name)? {
                    Measured { machine, rows }.save(&name)?;
                    page::write()?;
                }
            }
            Err(why) => println!("skipped {name}: {why}"),
        }
    }
    Ok(())
}

/// A suite's rows, or why it cannot run here.
type Outcome = Result<Vec<Row>, String>;

fn machine() -> String {
    let simd = ["avx512f", "avx2"].into_iter().find(|flag| has_flag(flag));
    let model = processor("model name").unwrap_or(std::env::consts::ARCH.into());
    let family = processor("cpu family").zip(processor("model"));
    let family = family.map(|(family, model)| format!(" (family {family}, model {model})"));
    format!("{} cores of {model}{}, {}", cores(), family.unwrap_or_default(), simd.unwrap_or("no AVX2"))
}

/// What Linux says of the processor.
fn processor(field: &str) -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    info.lines().find_map(|line| Some(line.split_once(':').filter(|(key, _)| key.trim() == field)?.1.trim().into()))
}

fn has_flag(flag: &str) -> bool {
    processor("flags").is_some_and(|flags| flags.contains(flag))
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn binary(name: &str) -> PathBuf {
    shell::target().join("release").join(name)
}

fn peer(path: &str) -> PathBuf {
    root().join("benches/peers").join(path)
}

/// The number at `key` in the first of `lines` that has all the fields of `matching`.
fn figure(lines: &[Value], matching: &Value, key: &str) -> Result<f64> {
    let matches = |line: &&Value| matching.as_object().into_iter().flatten().all(|(key, value)| line[key] == *value);
    let found = lines.iter().find(matches).and_then(|line| line.pointer(&format!("/{key}"))?.as_f64());
    found.with_context(|| format!("no line with {matching} has a number at {key}"))
}
