//! Times the waits of a running answer while a long prompt is evaluated, with the engine's default settings.
//!
//! Usage: `pacing MODEL PROMPT_TOKENS`. Prints a line of JSON for the prompt alone, for one that arrives later than the
//! answer, and for one that arrives together with it.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use decode_benches::median;
use decode_benches::traffic::language;
use decode_engine::{Engine, Request, RequestId};
use serde_json::{Value, json};

const PROMPTS: &str = include_str!("../../peers/engine/prompts.jsonl");
/// The made-up text's ids are folded into these, which any real vocabulary has.
const TOKEN_IDS: std::ops::Range<u32> = 100..30_000;
/// The answer's steps before a later prompt arrives.
const STEPS_BEFORE: usize = 12;
/// The long prompt's own answer, so that its first steps are timed too.
const TOKENS_AFTER: usize = 8;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, tokens] = &arguments[..] else { bail!("usage: pacing MODEL PROMPT_TOKENS") };
    let tokens: usize = tokens.parse().context("PROMPT_TOKENS is not a number")?;
    let ids: Vec<_> = language(1, tokens).into_iter().map(|id| TOKEN_IDS.start + id % TOKEN_IDS.len() as u32).collect();
    let question: Value = serde_json::from_str(PROMPTS.lines().next().context("there are no prompts")?)?;
    // Scopes keep the cases from sharing a cached prefix or a draft.
    let long = |scope| json!({"prompt_ids": ids, "max_new_tokens": TOKENS_AFTER, "eos_token_id": [], "scope": scope});
    let answer =
        |scope| json!({"prompt": question["prompt"], "max_new_tokens": 6000, "eos_token_id": [], "scope": scope});

    // A new engine has timed no step yet, so the case that leaves it the least to go by comes first.
    let mut engine = Engine::open(model)?;
    let (prompt, running) = (submit(&mut engine, &long("together"))?, submit(&mut engine, &answer("together"))?);
    report("together", &mut engine, prompt, running)?;

    let running = submit(&mut engine, &answer("later"))?;
    (0..STEPS_BEFORE).for_each(|_| drop(engine.step()));
    let prompt = submit(&mut engine, &long("later"))?;
    report("later", &mut engine, prompt, running)?;

    let mut plain = answer("alone");
    plain["draft"] = "none".into();
    let plain = submit(&mut engine, &plain)?;
    let steps = (0..STEPS_BEFORE).map(|_| {
        let began = Instant::now();
        engine.step();
        began.elapsed().as_secs_f64()
    });
    let plain_step = median(steps.collect());
    engine.cancel(plain);
    let prefill = engine.generate(Request::from_json(&long("alone").to_string())?)?.stats.prefill;
    let rate = tokens as f64 / prefill.as_secs_f64();
    println!("{}", json!({"case": "alone", "plain_step_ms": 1e3 * plain_step, "prefill_tokens_per_s": rate}));
    Ok(())
}

fn submit(engine: &mut Engine, keys: &Value) -> Result<RequestId> {
    Ok(engine.submit(Request::from_json(&keys.to_string())?)?)
}

/// Steps until the request with the long `prompt` has ended, and prints what the `running` one went through meanwhile.
fn report(case: &str, engine: &mut Engine, prompt: RequestId, running: RequestId) -> Result<()> {
    let (mut last, mut waits, mut tokens, mut stats) = (Instant::now(), Vec::new(), 0, None);
    while stats.is_none() {
        for event in engine.step() {
            if event.id() == prompt {
                stats = event.into_outcome().transpose()?.map(|answer| answer.stats);
            } else if !event.tokens().is_empty() {
                waits.push(1e3 * std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64());
                tokens += event.tokens().len();
            }
        }
    }
    engine.cancel(running).context("the answer ended before the prompt")?;
    // An answer that arrives with the prompt first waits for a prompt of its own.
    let first_token = (case == "together").then(|| waits.remove(0));
    let stats = stats.context("the prompt has no answer")?;
    let line = json!({
        "case": case,
        "first_token_ms": first_token,
        "longest_wait_ms": waits.iter().copied().fold(0.0, f64::max),
        "median_wait_ms": median(waits.clone()),
        "prefill_tokens_per_s": stats.prompt_tokens as f64 / stats.prefill.as_secs_f64(),
        "answer_tokens": tokens,
        "waits_ms": waits.iter().map(|wait| wait.round()).collect::<Vec<_>>(),
    });
    println!("{line}");
    Ok(())
}
