//! Our side of whole generation: the `decode` command, on the peers' prompts.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{binary, peer};
use crate::shell::command;

/// The peers' prompts of one category or of all, as lines of JSON.
pub(super) fn prompts(category: Option<&str>) -> Result<Vec<String>> {
    let wanted = |line: &&str| category.is_none_or(|category| line.contains(&format!("\"category\": \"{category}\"")));
    Ok(std::fs::read_to_string(peer("engine/prompts.jsonl"))?.lines().filter(wanted).map(str::to_owned).collect())
}

/// The answers of one `decode generate`.
pub(super) struct Answers {
    pub(super) lines: Vec<Value>,
    /// The process's largest resident size, where the system tells it.
    pub(super) peak_bytes: Option<f64>,
}

impl Answers {
    pub(super) fn run(model: impl AsRef<Path>, category: Option<&str>, flags: &str) -> Result<Self> {
        Self::to(model, &prompts(category)?, flags)
    }

    pub(super) fn to(model: impl AsRef<Path>, requests: &[String], flags: &str) -> Result<Self> {
        let mut decode = Decode::start(model.as_ref(), flags)?;
        decode.answer(requests)?;
        decode.finish()
    }

    /// One process for each set of flags. They take turns at each request, and at going first, so that a drift in the
    /// machine's speed hits both alike.
    pub(super) fn in_turns(model: &Path, requests: &[String], flags: [&str; 2]) -> Result<[Self; 2]> {
        let mut both = [Decode::start(model, flags[0])?, Decode::start(model, flags[1])?];
        for (index, request) in requests.chunks(1).enumerate() {
            both[index % 2].answer(request)?;
            both[1 - index % 2].answer(request)?;
        }
        let [first, second] = both;
        Ok([first.finish()?, second.finish()?])
    }

    /// The total of a statistic over the answers with this category or id; over all for "".
    pub(super) fn sum(&self, label: &str, key: &str) -> f64 {
        self.chosen(label).filter_map(|answer| answer["stats"][key].as_f64()).sum()
    }

    fn chosen<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a Value> {
        self.lines.iter().filter(move |answer| label.is_empty() || answer["category"] == label || answer["id"] == label)
    }

    /// Each first token is left out, as it comes with the prompt.
    pub(super) fn rate(&self, label: &str) -> f64 {
        (self.sum(label, "generated_tokens") - self.chosen(label).count() as f64) * 1e3 / self.sum(label, "decode_ms")
    }

    pub(super) fn prefill(&self, label: &str) -> f64 {
        (self.sum(label, "prompt_tokens") - self.sum(label, "cached_tokens")) * 1e3 / self.sum(label, "prefill_ms")
    }
}

/// A running `decode generate`, and its answers so far.
struct Decode {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    answers: Vec<Value>,
}

impl Decode {
    fn start(model: &Path, flags: &str) -> Result<Self> {
        let mut decode = command(binary("decode"), &format!("generate --json --input - {flags} -m"));
        let mut child = decode.arg(model).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut output = BufReader::new(output).lines();
        // A request that needs no token is answered as soon as the model has loaded.
        writeln!(input, "{}", json!({"prompt": "a", "max_new_tokens": 0, "min_new_tokens": 0}))?;
        output.next().with_context(|| format!("decode generate {flags} did not start"))??;
        Ok(Self { child, input, output, answers: Vec::new() })
    }

    fn answer(&mut self, requests: &[String]) -> Result<()> {
        writeln!(self.input, "{}", requests.join("\n"))?;
        for line in self.output.by_ref().take(requests.len()) {
            self.answers.push(serde_json::from_str(&line?)?);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Answers> {
        // The process lives until its input closes.
        let peak_bytes = peak_bytes(self.child.id());
        drop(self.input);
        ensure!(self.child.wait()?.success(), "decode generate failed");
        Ok(Answers { lines: self.answers, peak_bytes })
    }
}

fn peak_bytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(1024.0 * kibibytes.trim().parse::<f64>().ok()?)
}
