//! Times what a model's trained head costs on `decode-cpu`, beside the same model without it.
//!
//! usage: head_costs MODEL
//! Prints one JSON line of milliseconds. The two models take turns, so that a noisy spell hits both alike.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use decode_benches::median;
use decode_checkpoint::Loader;
use decode_core::{Decoder, Greedy, HeadLevel, Model, Node, Plain, Prompt, Rng, Scheduler, Stopper, Strategy, TokenId};
use decode_cpu::CpuModel;
use spec_sampler::{DraftHead, Speculative};

const PROMPT_TOKENS: usize = 256;
const PREFILLS: usize = 7;
const STEPS: usize = 41;
/// The steps in which the sizer learns, and those that are then timed.
const LEARNING_STEPS: usize = 100;
const LEARNED_STEPS: usize = 400;

fn main() -> Result<()> {
    let name = std::env::args().nth(1).context("usage: head_costs MODEL")?;
    let load = |head| anyhow::Ok(CpuModel::load(&Loader::new().head(head).open(&name)?)?);
    let (mut plain, mut with_head) = (load(false)?, load(true)?);
    ensure!(with_head.limits().has_head, "{name} has no trained head");
    let (mut rng, vocab_size) = (Rng::new(1), plain.limits().vocab_size as u64);
    // Most tokens of a text are frequent ones, which have low numbers.
    let mut token = || (rng.next_u64() % if rng.uniform() < 0.8 { vocab_size / 32 } else { vocab_size }) as TokenId;
    let prompt: Vec<TokenId> = (0..PROMPT_TOKENS).map(|_| token()).collect();

    let (mut prefills, mut tip) = ([const { Vec::new() }; 2], None);
    for _ in 0..PREFILLS {
        let nodes = Node::chain(&prompt, None);
        tip = nodes.last().map(Node::id);
        for (model, times) in [&mut plain, &mut with_head].into_iter().zip(&mut prefills) {
            model.retain(&[])?;
            times.push(milliseconds(|| model.extend(&nodes).map(drop))?);
        }
    }

    let (mut steps, mut levels) = (Vec::new(), [const { Vec::new() }; 2]);
    for _ in 0..STEPS {
        let node = Node::new(token(), tip);
        steps.push(milliseconds(|| plain.extend(&[node]).map(drop))?);
        with_head.extend(&[node])?;
        let mut above = node;
        for times in &mut levels {
            above = Node::new(token(), Some(above.id()));
            times.push(milliseconds(|| with_head.guess(&[above], HeadLevel::GUESSES_PER_NODE).map(drop))?);
        }
        tip = Some(node.id());
        plain.retain(&[node.id()])?;
        with_head.retain(&[node.id()])?;
    }

    let greedy = || Plain::new(Greedy, Stopper::new(usize::MAX));
    let mut schedulers = [
        start(plain, &prompt, Box::new(greedy()))?,
        start(with_head, &prompt, Box::new(Speculative::new(greedy(), ()).head(DraftHead::new())))?,
    ];
    let mut totals = [0.0; 2];
    for step in 0..LEARNING_STEPS + LEARNED_STEPS {
        for (scheduler, total) in schedulers.iter_mut().zip(&mut totals) {
            let began = Instant::now();
            ensure!(scheduler.step().iter().all(|update| update.outcome.is_none()), "an answer ended early");
            *total += if step < LEARNING_STEPS { 0.0 } else { began.elapsed().as_secs_f64() * 1e3 };
        }
    }

    let ([plain_prefill, head_prefill], [first_level, later_level]) = (prefills.map(median), levels.map(median));
    let [plain_step, head_step] = totals.map(|total| total / LEARNED_STEPS as f64);
    let line = serde_json::json!({
        "plain_prefill_ms": plain_prefill, "head_prefill_ms": head_prefill,
        "call_ms": median(steps), "first_level_ms": first_level, "later_level_ms": later_level,
        "plain_step_ms": plain_step, "head_step_ms": head_step,
    });
    println!("{line}");
    Ok(())
}

fn milliseconds(work: impl FnOnce() -> decode_core::Result<()>) -> Result<f64> {
    let began = Instant::now();
    work()?;
    Ok(began.elapsed().as_secs_f64() * 1e3)
}

fn start(
    model: CpuModel,
    prompt: &[TokenId],
    strategy: Box<dyn Strategy>,
) -> Result<Scheduler<CpuModel, Box<dyn Strategy>>> {
    let mut scheduler = Scheduler::new(Decoder::new(model));
    scheduler.submit(Prompt::new(prompt), strategy)?;
    Ok(scheduler)
}
