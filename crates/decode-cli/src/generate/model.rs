//! The flags that say which model to load, and how.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use decode_engine::{Backend, CacheType, Engine, Error, LoadOptions, Progress, Quantization};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::{Usage, note, printable};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelFlags {
    /// A hub id, a folder, a .gguf file, or OWNER/REPO:QUANT for a GGUF file on the hub
    #[arg(short, long, default_value = "HuggingFaceTB/SmolLM2-360M-Instruct")]
    model: PathBuf,
    /// A branch, tag or commit of the model on the hub [default: main]
    #[arg(long)]
    revision: Option<String>,
    /// A smaller model with the same tokenizer, or a trained head, to draft with
    #[arg(long, value_name = "MODEL")]
    draft_model: Option<PathBuf>,
    /// Leave out the trained head that comes with the model
    #[arg(long)]
    no_head: bool,
    /// What runs the model. All but cpu need the feature of their name [default: cpu, and llama-cpp for a GGUF
    /// file that needs it]
    #[arg(long, value_parser = one_of::<Backend>(Backend::NAMES))]
    backend: Option<Backend>,
    /// Threads to run on [default: one per performance core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Layers that llama.cpp runs on the GPU [default: all, if it has one]
    #[arg(long, value_name = "N")]
    gpu_layers: Option<usize>,
    /// Tokens that the KV cache holds, over all beams and requests [default: what fits; on llama.cpp up to 8192]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
    /// Quantise the weights while loading them
    #[arg(long, value_name = "TYPE", ignore_case = true, value_parser = one_of::<Quantization>(Quantization::NAMES))]
    quantize: Option<Quantization>,
    /// The numbers of the KV cache [default: f32, or 16 bits with quantised weights]
    #[arg(long, value_name = "TYPE", ignore_case = true, value_parser = one_of::<CacheType>(CacheType::NAMES))]
    cache_type: Option<CacheType>,
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = decode_core::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.to_lowercase().parse::<T>())
}

impl ModelFlags {
    pub(crate) fn name(&self) -> String {
        self.model.display().to_string()
    }

    pub(crate) fn open(&self) -> Result<Engine> {
        let engine = match Engine::open_with(&self.model, &self.options()?) {
            Ok(engine) => engine,
            Err(error) if is_wrong_usage(&error) => bail!(Usage(error.with_flags())),
            Err(error) => bail!(error.with_flags()),
        };
        if self.backend == Some(Backend::Wgpu) {
            note(format!("Running on {}", engine.runner()));
        }
        Ok(engine)
    }

    fn options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::new().head(!self.no_head).progress(download_bar()?);
        if let Some(revision) = &self.revision {
            options = options.revision(revision);
        }
        if let Some(model) = &self.draft_model {
            options = options.draft_model(model);
        }
        if let Some(backend) = self.backend {
            options = options.backend(backend);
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
            options = options.quantize(to);
        }
        if let Some(cache_type) = self.cache_type {
            options = options.cache_type(cache_type);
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
