//! `decode generate`.

mod engine;
mod ngrams;
mod options;
mod queue;
mod report;
mod request;
mod values;

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result};
use decode_core::{Decoder, Model};
use engine::Engine;
use ngrams::Ngrams;
use options::Options;
use queue::{Incoming, Queue};
use request::Request;
use spec_sampler::DraftModel;

use crate::backend::{self, Loaded};
use crate::input::{self, Label};
use crate::output::{Output, Usage};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = "Every option from Prompt on is also a request key, with _ for -. The key wins.")]
pub(crate) struct Args {
    /// The text to answer or continue
    #[arg(value_name = "PROMPT", conflicts_with_all = ["prompt", "prompt_file", "input"])]
    text: Option<String>,
    /// Read the prompt from a file, or from standard input for -
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with_all = ["prompt", "input"])]
    prompt_file: Option<PathBuf>,
    /// Continue the text as it is, without the chat template
    #[arg(long, conflicts_with = "chat")]
    no_chat: bool,
    /// Read requests as JSON Lines from a file, or from standard input for -
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Run this many requests of the file together
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    batch: u16,
    /// Load n-gram drafts from this file, and add this run's text to it
    #[arg(long, value_name = "FILE")]
    ngram_cache: Option<PathBuf>,
    /// A hub id, a folder or a .gguf file
    #[arg(short, long, default_value = "HuggingFaceTB/SmolLM2-360M-Instruct", help_heading = "Model")]
    model: PathBuf,
    /// A smaller model with the same tokenizer, to draft with
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    draft_model: Option<PathBuf>,
    #[command(flatten)]
    backend: backend::Options,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args, output: &mut Output) -> Result<()> {
    let incoming = match read_requests(&args)? {
        Ok(incoming) => incoming,
        Err(error) => return output.failure(&Label::default(), &error),
    };
    let Loaded { model, encoder, end_tokens } = backend::load(&args.model, &args.backend)?;
    let mut ngrams = Ngrams::open(args.ngram_cache, &*encoder)?;
    let draft_model = args.draft_model.map(|name| -> Result<_> {
        let draft = backend::load(&name, &args.backend)?;
        Ok(DraftModel::new(draft.model, &*draft.encoder, &*encoder)?)
    });
    let draft_model = draft_model.transpose().context("--draft-model")?;
    let engine = Engine::new(encoder, end_tokens, model.limits(), ngrams.cache.clone(), draft_model);

    let mut decoder = Decoder::new(model).remember(args.batch.into());
    let mut queue = Queue::new(&engine, decoder.batch(), args.batch.into());
    let mut answer_all = || {
        while queue.step(&incoming, output)? {
            ngrams.save_if_due()?;
        }
        Ok(())
    };
    answer_all().and(ngrams.save())
}

/// The requests to come. A lone request that is bad is the inner error, so that no model is loaded for it.
fn read_requests(args: &Args) -> Result<Result<Receiver<Incoming>>> {
    let mut flags = args.options.clone();
    flags.chat = flags.chat.or(args.no_chat.then_some(false));
    let from_file = args.prompt_file.as_deref().map(input::text).transpose()?;
    flags.prompt = flags.prompt.or(args.text.clone()).or(from_file.map(|text| text.trim_matches('\n').to_owned()));

    let (sender, incoming) = mpsc::sync_channel(4);
    if let Some(path) = &args.input {
        let mut requests = input::records(path)?
            .map(move |record| (record.label, record.keys.and_then(|keys| flags.under(keys)).and_then(Request::new)));
        std::thread::spawn(move || requests.all(|request| sender.send(request).is_ok()));
    } else if flags.prompt.is_none() && flags.prompt_ids.is_none() && flags.messages.is_none() {
        return Err(Usage("there is no prompt; give one in quotes, or requests with --input FILE".into()).into());
    } else {
        match Request::new(flags) {
            Ok(request) => sender.send((Label::default(), Ok(request)))?,
            Err(error) => return Ok(Err(error)),
        }
    }
    Ok(Ok(incoming))
}
