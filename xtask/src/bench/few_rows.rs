//! What a few rows in a call cost over one, in whole runs of the command. It needs no peer.

use anyhow::Result;

use super::Target::{AtLeast, AtMost};
use super::answers::Answers;
use super::{MODEL, RATE, Row};

pub(super) fn run() -> Result<Vec<Row>> {
    let single = Answers::run(MODEL, None, "-n 160 --draft none")?;
    let batched = Answers::run(MODEL, None, "-n 160 --draft none --batch 4")?;
    let tokens = single.sum("", "generated_tokens");
    let (one_by_one, together) = (tokens / single.seconds, tokens / batched.seconds);
    let greedy = step_milliseconds("--draft none")?;
    Ok(vec![
        Row::new("`--batch 4`, prompts included", RATE, together, ("`--batch 1`", one_by_one), AtLeast(2.6)),
        Row::new(
            "A step of 4 beams",
            "ms",
            step_milliseconds("--num-beams 4")?,
            ("a greedy step", greedy),
            AtMost(1.3),
        ),
    ])
}

/// The mean time of a step, over 40 tokens for each open prompt.
pub(super) fn step_milliseconds(flags: &str) -> Result<f64> {
    Ok(1e3 / Answers::run(MODEL, Some("open"), &format!("-n 40 --min-new-tokens 40 {flags}"))?.rate(""))
}
