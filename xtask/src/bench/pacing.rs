//! What a long prompt and a running answer cost each other. It needs no peer.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Target::{AtLeast, AtMost};
use super::server::converted;
use super::{RATE, Row, binary, figure};
use crate::shell::{self, command};

const PROMPT_TOKENS: usize = 4000;

pub(super) fn run(model: Option<&Path>) -> Result<Vec<Row>> {
    let model =
        model.map_or_else(|| converted("HuggingFaceTB/SmolLM2-1.7B-Instruct", "q4_k_m"), |path| Ok(path.into()))?;
    let lines = shell::read_json(command(binary("pacing"), "").arg(model).arg(PROMPT_TOKENS.to_string()))?;
    let of = |case, key| figure(&lines, &json!({"case": case}), key);
    let limit = ("the limit", f64::max(250.0, 5.0 * of("alone", "plain_step_ms")?));
    let wait = |name, case| anyhow::Ok(Row::new(name, "ms", of(case, "longest_wait_ms")?, limit, AtMost(1.0)));
    let beside =
        |name, key, least| anyhow::Ok(Row::new(name, RATE, of("later", key)?, ("alone", of("alone", key)?), least));
    Ok(vec![
        wait("The longest wait, if it arrives later", "later")?,
        wait("The longest wait, if together", "together")?,
        beside("The prompt, beside the answer", "prefill_tokens_per_s", AtLeast(0.5))?,
    ])
}
