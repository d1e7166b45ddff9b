//! A recurrent model on our own runner, and in `llama-bench`. Its weights can be random, so no text is timed.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Target::{AtLeast, AtMost};
use super::server::{call_of_five, llama_bench};
use super::{MEGABYTE, Outcome, RATE, Row, binary, figure};
use crate::shell::{self, command};

pub(super) fn run(gguf: Option<&Path>) -> Result<Outcome> {
    let Some(gguf) = gguf else { return Ok(Err("pass --recurrent with a GGUF file of a Qwen3.5 model".into())) };
    let theirs = llama_bench(gguf, "-p 128 -n 32 -r 3")?;
    let theirs = |matching| anyhow::Ok(("`llama-bench`", figure(&theirs, &matching, "avg_ts")?));
    let calls = shell::read_json(command(binary("cpu_calls"), "").arg(gguf).arg("0"))?;
    let five = call_of_five(gguf, &calls, 1.8)?;
    let steps = shell::read_json(command(binary("recurrent_steps"), "").arg(gguf))?;
    let ours = |key| figure(&steps, &json!({}), key);

    let prefill = figure(&calls, &json!({}), "prefill_tokens_per_s")?;
    let (chain, early_beams) = (("a chain of 8", ours("chain_ms")?), ("after 10", ours("beams_after_10_ms")?));
    let one_sequence = ("a sequence of one token", ours("one_sequence_bytes")? / MEGABYTE);
    Ok(Ok(vec![
        Row::new("Plain decoding", RATE, 1e3 / ours("single_ms")?, theirs(json!({"n_prompt": 0}))?, AtLeast(1.3))
            .headline("Qwen3.5-0.8B's shape, plain, against llama-bench"),
        Row::new("Prefill", RATE, prefill, theirs(json!({"n_gen": 0}))?, AtLeast(1.8)),
        five,
        Row::new("A tree of 8, with its rollback", "ms", ours("tree_ms")?, chain, AtMost(1.1)),
        Row::new("A step of 4 beams after 200 tokens", "ms", ours("beams_after_200_ms")?, early_beams, AtMost(1.15)),
        Row::new(
            "The memory that a tree of 32 adds",
            "MB",
            ours("tree_of_32_bytes")? / MEGABYTE,
            one_sequence,
            AtMost(2.0),
        ),
    ]))
}
