//! `decode serve`, which puts an engine behind HTTP until it is told to end.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use decode_server::{Error, LogEntry, Options, Server};
use ngram_cache::{CacheOptions, DraftCache};
use serde_json::json;

use crate::generate::{ModelFlags, NgramFile, RequestFlags};
use crate::output::{Output, Usage, note};
use crate::signals::{self, Interrupt};

const KEY_VARIABLE: &str = "DECODE_API_KEY";
/// The lines that may wait for standard error. Beyond them lines are dropped, so that no request waits for a log.
const UNWRITTEN_LINES: usize = 4096;
/// How long the last lines are waited for.
const LOG_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = "Every option from Prompt on is the default for a request key, with _ for -. The request wins.")]
pub(crate) struct Args {
    /// The address to listen on. One that other machines can reach needs a key
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// A key that clients must give. Repeat the flag for each, or list them with spaces in DECODE_API_KEY
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    api_key: Vec<String>,
    /// On loopback, also answer to this name, as a reverse proxy may need. Repeat the flag for each
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Let web pages of this origin use the server, or any page for *. Repeat the flag for each
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// What answers and /v1/models call the model [default: the value of --model]
    #[arg(long, value_name = "NAME")]
    model_name: Option<String>,
    /// Run this many requests together
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    batch: u16,
    /// Let this many more wait, and refuse the rest
    #[arg(long, value_name = "N", default_value_t = 256)]
    queue: usize,
    /// Load drafts from this file, and add the requests' text to it
    #[arg(long, value_name = "FILE")]
    ngram_cache: Option<PathBuf>,
    /// Megabytes of earlier requests' text to draft from; the oldest gives way [default: 256]
    // A save with a smaller bound would cut what the file holds.
    #[arg(long, value_name = "MB", conflicts_with = "ngram_cache", value_parser = clap::value_parser!(u16).range(1..))]
    ngram_memory: Option<u16>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    defaults: RequestFlags,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let (entries, unwritten) = mpsc::sync_channel(UNWRITTEN_LINES);
    let options = args.options()?.log(move |entry| drop(entries.try_send(entry.clone())));
    options.check().map_err(explained)?;
    // Flags that conflict would fail every request.
    args.defaults.request()?.prompt("Hello").check().map_err(|error| Usage(error.with_flags()))?;

    let mut engine = args.model.open()?.batch_size(args.batch.into()).queue_size(args.queue);
    if let Some(megabytes) = args.ngram_memory {
        let options = CacheOptions::default().max_bytes(usize::from(megabytes).saturating_mul(1_000_000));
        engine = engine.draft_cache(DraftCache::new(options)?);
    }
    let mut ngram_file = None;
    if let Some(path) = &args.ngram_cache {
        let file = NgramFile::open(path, engine.tokenizer().fingerprint())?;
        engine = engine.draft_cache(file.cache.clone());
        ngram_file = Some(file);
    }
    let engine = engine.spawn()?;

    signals::catch(Interrupt::Command)?;
    let server = Server::start(engine.clone(), options).map_err(explained)?;
    let url = format!("http://{}", server.address());
    note(format_args!("Listening on {url}"));
    let is_json = output.is_json();
    if is_json {
        output.json(&json!({"url": url}))?;
    }
    let (logging, has_logged) = mpsc::channel();
    thread::spawn(move || {
        unwritten.iter().for_each(|entry: LogEntry| if is_json { note(json!(entry)) } else { note(entry) });
        logging.send(())
    });

    let mut generated = 0;
    while !signals::must_end() && engine.is_open() {
        thread::sleep(signals::POLL);
        if let Some(file) = &mut ngram_file {
            if std::mem::replace(&mut generated, server.generated_tokens()) != generated {
                file.note_work();
            }
            file.save_if_due(output);
        }
    }

    server.stop();
    let load = engine.load();
    if load.running + load.waiting > 0 {
        note("Waiting for the running requests");
        // A supervisor may lose patience before they end.
        ngram_file.iter_mut().for_each(|file| file.save(output));
    }
    drop(server);
    engine.shutdown();
    ngram_file.iter_mut().for_each(|file| file.save(output));
    let _ = has_logged.recv_timeout(LOG_PATIENCE);
    anyhow::ensure!(signals::must_end(), decode_engine::Error::Stopped);
    Ok(())
}

impl Args {
    fn options(&self) -> Result<Options> {
        let name = self.model_name.clone().unwrap_or_else(|| self.model.name());
        let mut options = Options::new(name).address(self.address()?).defaults(self.defaults.request()?);
        for key in &self.api_key {
            options = options.api_key(key).map_err(|error| Usage(format!("--api-key: {error}")))?;
        }
        if let Some(keys) = std::env::var_os(KEY_VARIABLE) {
            let keys = keys.to_string_lossy();
            // A variable that is set and blank is most likely a secret that failed to arrive.
            for key in keys.split_whitespace().chain(keys.trim().is_empty().then_some("")) {
                options = options.api_key(key).map_err(|error| Usage(format!("{KEY_VARIABLE}: {error}")))?;
            }
        }
        for host in &self.allow_host {
            options = options.allow_host(host).map_err(|error| Usage(format!("--allow-host: {error}")))?;
        }
        for origin in &self.allow_origin {
            options = options.allow_origin(origin).map_err(|error| Usage(format!("--allow-origin: {error}")))?;
        }
        Ok(options)
    }

    /// Of a name's addresses, one of IPv4 is taken first, as more clients try that.
    fn address(&self) -> Result<SocketAddr> {
        let found = (self.host.trim_matches(['[', ']']), self.port).to_socket_addrs().ok();
        let address = found.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        address.context(Usage(format!("--host: {:?} is not an address, nor the name of one", self.host)))
    }
}

fn explained(error: Error) -> anyhow::Error {
    match error {
        Error::NeedsKey { .. } => Usage(format!("{error}; give one with --api-key or {KEY_VARIABLE}")).into(),
        Error::BadDefault { .. } => Usage(error.to_string()).into(),
        error => error.into(),
    }
}
