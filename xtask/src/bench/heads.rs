//! Trained heads: what one costs at a real size, and what a small one that we trained gains.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Target::{AtLeast, AtMost};
use super::spec_bench::{Answers, SMALL_MODEL};
use super::{Outcome, RATE, Row, binary, figure};
use crate::shell::{self, command};

pub(super) fn costs(gguf: Option<&Path>) -> Result<Outcome> {
    let Some(gguf) = gguf else { return Ok(Err("pass --recurrent with a GGUF file that holds a head".into())) };
    let lines = shell::read_json(command(binary("head_costs"), "").arg(gguf))?;
    let row = |name, ours, (against, other), most| {
        let time = |key| figure(&lines, &json!({}), key);
        anyhow::Ok(Row::new(name, "ms", time(ours)?, (against, time(other)?), AtMost(most)))
    };
    Ok(Ok(vec![
        row("A draft's first level", "first_level_ms", ("a plain step", "call_ms"), 0.08)?,
        row("A later level", "later_level_ms", ("a plain step", "call_ms"), 0.08)?,
        row("A prompt of 256 tokens", "head_prefill_ms", ("no head", "plain_prefill_ms"), 1.08)?,
        row("A step, once the head is known to be wrong", "head_step_ms", ("no head", "plain_step_ms"), 1.02)?,
    ]))
}

pub(super) fn gains(head: Option<&Path>, questions: Option<&Path>) -> Result<Outcome> {
    let Some((head, questions)) = head.zip(questions) else {
        return Ok(Err(format!("pass --head with a head for {SMALL_MODEL}, and --questions")));
    };
    let modes = ["chain:7", "head:7", "joined:7", "recycle:7", "joined", "recycle", "none"];
    let answers = Answers::run(questions, (SMALL_MODEL, Some(head)), &modes.join(" "))?;
    modes.iter().try_for_each(|mode| answers.check_same_tokens(mode, "none"))?;
    let row = |name, (unit, per), ours, (against, other)| {
        let tokens = |mode| answers.ratio(mode, None, ["tokens", per]);
        Row::new(name, unit, tokens(ours), (against, tokens(other)), AtLeast(1.0))
    };
    let (per_step, per_second) = (("tokens/step", "steps"), (RATE, "seconds"));
    Ok(Ok(vec![
        row("The head's tree of 7", per_step, "head:7", ("its chain of 7", "chain:7")),
        row("The joined tree of 7", per_step, "joined:7", ("the head alone", "head:7")),
        row("The joined tree of 7", per_step, "joined:7", ("the recycler alone", "recycle:7")),
        row("Default settings", per_second, "joined", ("no head", "recycle")),
        row("Default settings", per_second, "joined", ("plain decoding", "none")),
    ]))
}
