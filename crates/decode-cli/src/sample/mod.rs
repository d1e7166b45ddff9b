//! `decode sample`.

mod chart;
mod experiment;
mod logits;
mod npy;

use std::path::PathBuf;

use anyhow::{Result, bail};
use decode_engine::json;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use token_data::{Chain, TokenId};

use self::experiment::{Experiment, MAX_DRAWS};
use crate::flag_values;
use crate::input::{self, Label};
use crate::output::{Output, Usage};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// JSON Lines, one request each, or - for standard input. A request's keys win over the flags
    #[arg(long, value_name = "FILE", required_unless_present = "logits")]
    input: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Which row of the file in --logits, if it has several
    #[arg(long, value_name = "N", requires = "logits")]
    row: Option<usize>,
}

#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
#[group(skip)]
struct Options {
    /// A list such as 2.5,1,-inf, a .npy file of up to 1 GiB, or JSON as in a request
    #[arg(long, value_name = "LOGITS", value_parser = logits::flag, allow_hyphen_values = true)]
    logits: Option<Value>,
    /// The stages, as in '[{"type": "top_k", "k": 40}, {"type": "temp", "t": 0.8}]' [default: none]
    #[arg(long, value_name = "JSON", value_parser = flag_values::json::<Chain>)]
    chain: Option<Chain>,
    /// The token ids that came before, oldest first, as in 5,9,5
    // The full path keeps clap from expecting one id per flag.
    #[arg(long, value_name = "IDS", value_parser = flag_values::ids)]
    history: Option<std::vec::Vec<TokenId>>,
    /// Fix the random draws [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many times to draw: at most 10 million, and at most 10^12 over the row's length [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=MAX_DRAWS))]
    draws: Option<u64>,
}

pub(crate) fn run(args: Args, output: &mut Output) -> Result<()> {
    let mut flags = args.options;
    if let Some(row) = args.row {
        flags.pick_row(row)?;
    }
    let Some(path) = &args.input else {
        return respond(&Label::default(), Ok(Map::new()), &flags, output);
    };
    for record in input::requests(path)? {
        respond(&record.label, input::keys(record.text), &flags, output)?;
    }
    Ok(())
}

impl Options {
    fn pick_row(&mut self, row: usize) -> Result<()> {
        match &mut self.logits {
            Some(Value::Object(file)) if !file.contains_key("row") => {
                file.insert("row".into(), row.into());
                Ok(())
            }
            _ => bail!(Usage("--row needs a file's name in --logits".into())),
        }
    }
}

/// Prints the answer to one request, or why it has none.
fn respond(label: &Label, keys: Result<Map<String, Value>>, flags: &Options, output: &mut Output) -> Result<()> {
    let experiment = keys.and_then(|keys| Experiment::new(json::merge(flags, keys)?));
    if output.is_json() {
        match experiment.and_then(|experiment| experiment.json()) {
            Ok(answer) => output.answer(label, answer),
            Err(error) => output.failure(label, &error),
        }
    } else {
        match experiment.and_then(|experiment| chart::text(&experiment)) {
            Ok(chart) => output.text(&(heading(label) + &chart)),
            Err(error) => output.failure(label, &error),
        }
    }
}

/// Names a request of a file by its `id`, or else by its line.
fn heading(label: &Label) -> String {
    let Some(line) = label.line else { return String::new() };
    match label.id.as_ref().map(|id| id.get()) {
        None | Some("null") => format!("# line {line}\n"),
        Some(id) => {
            let unquoted = serde_json::from_str::<String>(id).ok();
            format!("# {}\n", unquoted.as_deref().unwrap_or(id))
        }
    }
}
