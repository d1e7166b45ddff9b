//! The flags that say which model to load, and how.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use decode_engine::{Engine, Error, LoadOptions, Progress};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::{Usage, note, printable};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelFlags {
    /// A hub id, a folder, a .gguf file, or OWNER/REPO:QUANT for a GGUF file on the hub
    #[arg(short, long, default_value = "HuggingFaceTB/SmolLM2-360M-Instruct")]
    model: PathBuf,
    /// A branch, tag or commit of the model on the hub [default: main]
    #[arg(long)]
    revision: Option<String>,
    /// A smaller model with the same tokenizer, to draft with
    #[arg(long, value_name = "MODEL")]
    draft_model: Option<PathBuf>,
    /// What runs the model. All but cpu need the feature of their name [default: cpu, or llama-cpp for GGUF if built]
    #[arg(long, value_enum)]
    backend: Option<Backend>,
    /// Threads to run on [default: one per core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Layers that llama.cpp runs on the GPU [default: all, if it has one]
    #[arg(long, value_name = "N")]
    gpu_layers: Option<usize>,
    /// Tokens that the KV cache holds, over all beams and requests [default: what fits; on llama.cpp up to 8192]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
    /// Quantise the weights while loading them
    #[arg(long, value_enum, value_name = "TYPE", ignore_case = true)]
    quantize: Option<Quantization>,
    /// The width of the KV cache [default: f32, or f16 with quantised weights]
    #[arg(long, value_enum, value_name = "TYPE", ignore_case = true)]
    cache_type: Option<CacheType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Backend {
    Cpu,
    LlamaCpp,
    Ndarray,
    Flex,
    Wgpu,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Quantization {
    #[value(name = "q8_0")]
    Q8_0,
    #[value(name = "q4_0")]
    Q4_0,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum CacheType {
    F32,
    F16,
}

impl ModelFlags {
    pub(super) fn open(&self) -> Result<Engine> {
        let engine = match Engine::open_with(&self.model, &self.options()?) {
            Err(error) if is_wrong_usage(&error) => return Err(Usage(error.to_string()).into()),
            opened => opened?,
        };
        if self.backend == Some(Backend::Wgpu) {
            note(format!("Running on {}", engine.runner()));
        }
        if self.threads.is_some() && matches!(self.backend, Some(Backend::Ndarray | Backend::Flex | Backend::Wgpu)) {
            note("--threads has no effect on Burn's backends");
        }
        Ok(engine)
    }

    fn options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::new().progress(download_bar()?);
        if let Some(revision) = &self.revision {
            options = options.revision(revision);
        }
        if let Some(model) = &self.draft_model {
            options = options.draft_model(model);
        }
        if let Some(backend) = self.backend {
            options = options.backend(match backend {
                Backend::Cpu => decode_engine::Backend::Cpu,
                Backend::LlamaCpp => decode_engine::Backend::LlamaCpp,
                Backend::Ndarray => decode_engine::Backend::NdArray,
                Backend::Flex => decode_engine::Backend::Flex,
                Backend::Wgpu => decode_engine::Backend::Wgpu,
            });
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads.into());
        }
        if let Some(layers) = self.gpu_layers {
            options = options.gpu_layers(layers);
        }
        if let Some(tokens) = self.context {
            options = options.context(tokens);
        }
        if let Some(to) = self.quantize {
            options = options.quantize(match to {
                Quantization::Q8_0 => decode_engine::Quantization::Q8_0,
                Quantization::Q4_0 => decode_engine::Quantization::Q4_0,
            });
        }
        if let Some(cache_type) = self.cache_type {
            options = options.cache_type(match cache_type {
                CacheType::F32 => decode_engine::CacheType::F32,
                CacheType::F16 => decode_engine::CacheType::F16,
            });
        }
        Ok(options)
    }
}

fn is_wrong_usage(error: &Error) -> bool {
    match error {
        Error::DraftModel(cause) => is_wrong_usage(cause),
        error => matches!(error, Error::BadOption { .. } | Error::NotBuilt { .. }),
    }
}

/// Shows a bar for each download, or a line where standard error is not a terminal.
fn download_bar() -> Result<impl Fn(Progress) + Send + Sync> {
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    Ok(move |progress: Progress| {
        let message = format!("Fetching {}", printable(&progress.file));
        if bar.message() != message {
            if bar.is_hidden() {
                match progress.total {
                    Some(total) => note(format_args!("{message} ({})", HumanBytes(total))),
                    None => note(&message),
                }
            }
            bar.reset();
            bar.set_message(message);
        }
        bar.set_length(progress.total.unwrap_or(progress.done));
        bar.set_position(progress.done);
    })
}
