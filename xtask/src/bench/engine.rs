//! Whole generation on real models.

use std::path::Path;

use anyhow::{Context, Result};

use super::Target::{AtLeast, Faster};
use super::answers::Answers;
use super::{MODEL, Outcome, RATE, Row, peer};
use crate::shell::{self, command};

pub(super) fn draft_model() -> Result<Outcome> {
    let rate = |flags| anyhow::Ok(Answers::run("HuggingFaceTB/SmolLM2-1.7B-Instruct", Some("open"), flags)?.rate(""));
    let plain = ("our plain decoding", rate("-n 160 --draft none")?);
    let drafted = rate("-n 160 --draft-model HuggingFaceTB/SmolLM2-135M-Instruct")?;
    Ok(Ok(vec![Row::new("1.7B drafted by 135M, open", RATE, drafted, plain, AtLeast(1.4))]))
}

pub(super) fn beams(python: &Path) -> Result<Outcome> {
    if !shell::works(command(python, "-c").arg("import torch, transformers, ctranslate2")) {
        return Ok(Err("pass --python with a Python that has torch, transformers and ctranslate2".into()));
    }
    let theirs = shell::read_json(command(python, "").args([peer("engine/beams.py"), peer("engine/prompts.jsonl")]))?;
    let steps = theirs.iter().filter_map(|line| line["engine"].as_str().zip(line["step_ms"].as_f64()));
    let fastest = steps.min_by(|a, b| a.1.total_cmp(&b.1)).context("beams.py timed nothing")?;
    let ours = 1e3 / Answers::run(MODEL, Some("open"), "-n 40 --min-new-tokens 40 --num-beams 4")?.rate("");
    Ok(Ok(vec![Row::new("A step of 4 beams", "ms", ours, fastest, Faster(2.0))]))
}
