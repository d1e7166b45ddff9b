//! `decode serve` beside llama.cpp's server, timed by one client.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Target::{AtLeast, AtMost, Faster};
use super::server::native;
use super::{Outcome, RATE, Row, binary, peer};
use crate::shell::{self, command};

const OURS: &str = "decode";
const PEER: &str = "llama.cpp's best mode";

pub(super) fn run(gguf: Option<&Path>) -> Result<Outcome> {
    let Some(gguf) = gguf else { return Ok(Err("it needs --agent-model FILE".into())) };
    let mut client = command("python3", "-B");
    client.arg(peer("serving/client.py")).arg(binary("decode")).arg(native("llama-server")?);
    let lines = shell::read_json(client.arg(std::path::absolute(gguf)?))?;
    // Times compare only where both sides wrote about as many tokens, which these lines show.
    lines.iter().for_each(|line| eprintln!("{line}"));

    let seconds = |line: &Value| line["seconds"].as_f64();
    let fastest = |task: &str, is_peer: bool| {
        let of_side = |line: &&Value| is_peer != (line["mode"] == OURS || line["mode"] == "overhead");
        let timed = lines.iter().filter(|line| line["task"] == task).filter(of_side);
        let runs = timed.filter_map(|line| Some((seconds(line)?, line["tokens"].as_f64()?)));
        runs.min_by(|one, other| one.0.total_cmp(&other.0)).with_context(|| format!("the task {task} was not timed"))
    };
    let time = |task, is_peer| fastest(task, is_peer).map(|(seconds, _)| seconds);
    let rate = |is_peer| fastest("clients", is_peer).map(|(seconds, tokens)| tokens / seconds);
    Ok(Ok(vec![
        Row::new("An agent's three turns", "s", time("agent", false)?, (PEER, time("agent", true)?), Faster(2.5)),
        Row::new("Editing a file", "s", time("edit", false)?, (PEER, time("edit", true)?), Faster(3.0)),
        Row::new("Four clients", RATE, rate(false)?, (PEER, rate(true)?), AtLeast(2.0)),
        Row::new(
            "A stream over HTTP",
            "s",
            time("streamed", false)?,
            ("`decode generate`", time("piped", false)?),
            AtMost(1.02),
        ),
    ]))
}
