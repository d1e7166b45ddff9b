//! `decode sample`.

mod chart;
mod logits;
mod npy;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use decode_engine::json::{self, number};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use token_data::{Chain, TokenId};

use crate::flag_values;
use crate::input::{self, Label};
use crate::output::{Output, Usage};

const MAX_DRAWS: u64 = 10_000_000;
/// Draws times the row's length.
const MAX_LOGITS_READ: u64 = 1_000_000_000_000;
const TOP: usize = 20;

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

pub(crate) fn run(mut args: Args, output: &mut Output) -> Result<()> {
    if let Some(row) = args.row {
        let file = args.options.logits.as_mut().and_then(Value::as_object_mut).filter(|file| !file.contains_key("row"));
        file.ok_or_else(|| Usage("--row needs a file's name in --logits".into()))?.insert("row".into(), row.into());
    }
    let Some(path) = &args.input else { return respond(&Label::default(), Ok(Map::new()), &args.options, output) };
    input::records(path)?.try_for_each(|record| respond(&record.label, input::keys(record.text), &args.options, output))
}

fn respond(label: &Label, keys: Result<Map<String, Value>>, flags: &Options, output: &mut Output) -> Result<()> {
    let request = keys.and_then(|keys| Request::new(json::merge(flags, keys)?));
    if output.is_json() {
        return match request.and_then(|request| request.answer()) {
            Ok(answer) => output.answer(label, answer),
            Err(error) => output.failure(label, &error),
        };
    }
    let heading = match (label.line, label.id.as_deref()) {
        (None, _) => String::new(),
        (Some(line), None | Some("null")) => format!("# line {line}\n"),
        (_, Some(id)) => format!("# {}\n", serde_json::from_str(id).unwrap_or_else(|_| id.to_owned())),
    };
    match request.and_then(|request| chart::text(&request, &request.draw()?)) {
        Ok(chart) => output.text(&(heading + &chart)),
        Err(error) => output.failure(label, &error),
    }
}

struct Request {
    row: Vec<f32>,
    chain: Chain,
    history: Vec<TokenId>,
    draws: u64,
}

struct Draws {
    /// How often each token came up, most often first.
    counts: Vec<(TokenId, u32)>,
    ns_per_draw: Option<f64>,
}

impl Request {
    fn new(options: Options) -> Result<Self> {
        let draws = options.draws.unwrap_or(1);
        ensure!(draws <= MAX_DRAWS, "draws: {draws} is over the limit of {MAX_DRAWS}");
        let row =
            logits::read(&options.logits.context("there are no `logits`; give a list or a file")?).context("logits")?;
        ensure!(!row.is_empty(), "logits: the list is empty, so no token can be picked");
        let most = MAX_LOGITS_READ / row.len() as u64;
        ensure!(draws <= most, "draws: {draws} is over the limit of {most} for a row of {} logits", row.len());

        let chain = options.chain.map_or_else(|| Chain::new([]), Ok)?;
        let chain = options.seed.into_iter().fold(chain, Chain::seed);
        Ok(Self { row, chain, history: options.history.unwrap_or_default(), draws })
    }

    /// `chain` once it has taken in the history.
    fn primed(&self, mut chain: Chain) -> Chain {
        self.history.iter().for_each(|&token| chain.commit(token));
        chain
    }

    /// What `chain` draws from, likeliest first.
    fn survivors(&self, chain: &mut Chain) -> Result<Vec<(TokenId, f32)>> {
        let mut survivors = Vec::new();
        chain.distribution(&self.row, &mut survivors)?;
        survivors.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        Ok(survivors)
    }

    fn draw(&self) -> Result<Draws> {
        let mut chain = self.primed(self.chain.clone());
        // Listing uses no random draw, and leaves the chain's buffers warm for the clock.
        chain.distribution(&self.row, &mut Vec::new())?;
        let mut times = vec![0; self.row.len()];
        let start = Instant::now();
        for _ in 0..self.draws {
            times[chain.sample(&self.row)? as usize] += 1;
        }
        let ns_per_draw = (self.draws > 0).then(|| (start.elapsed().as_nanos() as f64 / self.draws as f64).round());
        let mut counts: Vec<_> = (0..).zip(times).filter(|&(_, times)| times > 0).collect();
        counts.sort_by_key(|&(_, times)| Reverse(times));
        Ok(Draws { counts, ns_per_draw })
    }

    fn answer(&self) -> Result<Value> {
        let (survivors, draws) = (self.survivors(&mut self.primed(self.chain.clone()))?, self.draw()?);
        let top: Vec<_> = survivors.iter().take(TOP).map(|&(token, p)| (token, number(p))).collect();
        Ok(json!({"count": survivors.len(), "top": top, "drawn": draws.counts, "ns_per_draw": draws.ns_per_draw}))
    }
}
