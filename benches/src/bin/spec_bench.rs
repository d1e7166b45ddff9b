//! Answers each question in several modes, which take turns so that a noisy spell hits them all alike.
//!
//! usage: spec_bench MODEL MODE... < QUESTIONS.jsonl
//! A mode is `none`, `ngram` or `recycle`, then `:SIZE` for a fixed draft size, then `@TEMPERATURE` to sample, then
//! `/TOKENS` to cut its answers short. Each has its own sizer and its own cache, which starts empty. Prints one JSON line
//! for each question and mode.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use decode_checkpoint::{Checkpoint, Message};
use decode_core::{Decoder, Draft, DraftLimits, Drafter, History, Plain, Stopper, Strategy, TokenId, Verified};
use decode_cpu::CpuModel;
use ngram_cache::{CacheOptions, DraftCache};
use serde_json::{Value, json};
use spec_sampler::{DraftSizer, Speculative};
use token_data::{Chain, Stage};

const NEW_TOKENS: usize = 96;
/// The bound that the command gives a cache with no file.
const CACHE_BYTES: usize = 2 << 20;

type MakeDrafter = fn(&DraftCache) -> Box<dyn Drafter>;

struct Mode {
    name: String,
    drafter: Option<MakeDrafter>,
    temperature: Option<f32>,
    new_tokens: usize,
    sizer: DraftSizer,
    cache: DraftCache,
}

impl Mode {
    fn parse(name: String) -> Result<Self> {
        let (rest, new_tokens) = match name.split_once('/') {
            Some((rest, tokens)) => (rest, tokens.parse::<NonZeroUsize>()?.get()),
            None => (&name[..], NEW_TOKENS),
        };
        let (rest, temperature) = match rest.split_once('@') {
            Some((rest, temperature)) => (rest, Some(temperature.parse()?)),
            None => (rest, None),
        };
        let (kind, sizer) = match rest.split_once(':') {
            Some((kind, size)) => (kind, DraftSizer::fixed(size.parse()?)?),
            None => (rest, DraftSizer::adaptive()),
        };
        let drafter: Option<MakeDrafter> = match kind {
            "none" => None,
            "ngram" => Some(|cache| Box::new(cache.drafter())),
            "recycle" => Some(|cache| Box::new(cache.recycler())),
            _ => bail!("there is no mode {kind:?}; choose none, ngram or recycle"),
        };
        let cache = DraftCache::new(CacheOptions::default().max_bytes(CACHE_BYTES))?;
        Ok(Self { name, drafter, temperature, new_tokens, sizer, cache })
    }

    fn strategy<'a>(
        &self,
        stopper: Stopper,
        seed: u64,
        drafting: &'a Cell<Duration>,
    ) -> Result<Box<dyn Strategy + 'a>> {
        let chain = match self.temperature {
            Some(temperature) => Chain::new([Stage::temp(temperature)])?,
            None => Chain::greedy([])?,
        };
        let plain = Plain::new(chain.seed(seed), stopper);
        let Some(make) = self.drafter else { return Ok(Box::new(plain)) };
        let drafter = Timed { drafter: make(&self.cache), total: drafting };
        Ok(Box::new(Speculative::new(plain, drafter).sizer(self.sizer.clone())))
    }
}

/// Adds up the time that a drafter takes to draft and to learn.
struct Timed<'a> {
    drafter: Box<dyn Drafter>,
    total: &'a Cell<Duration>,
}

impl Timed<'_> {
    fn time<T>(&mut self, work: impl FnOnce(&mut dyn Drafter) -> T) -> T {
        let began = Instant::now();
        let outcome = work(&mut self.drafter);
        self.total.set(self.total.get() + began.elapsed());
        outcome
    }
}

impl Drafter for Timed<'_> {
    fn start(&mut self, prompt: &[TokenId]) -> decode_core::Result<()> {
        self.drafter.start(prompt)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
        self.time(|drafter| drafter.draft(history, limits, draft))
    }

    fn observe(&mut self, verified: Verified<'_>) -> decode_core::Result<()> {
        self.time(|drafter| drafter.observe(verified))
    }

    fn finish(&mut self, history: History<'_>) -> decode_core::Result<()> {
        self.time(|drafter| drafter.finish(history))
    }
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let checkpoint = Checkpoint::open(args.next().context("usage: spec_bench MODEL MODE... < QUESTIONS.jsonl")?)?;
    let mut modes = args.map(Mode::parse).collect::<Result<Vec<_>>>()?;
    // The decoder remembers the last sequence, so only a question's first mode evaluates its prompt.
    let mut decoder = Decoder::new(CpuModel::load(&checkpoint)?);
    for (number, line) in (1..).zip(std::io::stdin().lines()) {
        let question: Value = serde_json::from_str(&line?).with_context(|| format!("line {number}"))?;
        let text = question["prompt"].as_str().with_context(|| format!("line {number} has no prompt"))?;
        let prompt = checkpoint.tokenizer().encode_chat(&[Message::new("user", text)])?;
        for mode in &modes {
            let stopper = Stopper::new(mode.new_tokens).end_tokens(checkpoint.end_tokens().iter().copied());
            let drafting = Cell::new(Duration::ZERO);
            let output = decoder.generate(&prompt, mode.strategy(stopper, number, &drafting)?)?;
            let (tokens, drafts) = (&output.sequences[0].tokens, output.stats.drafts.unwrap_or_default());
            // The first token comes with the prompt, and is in none of the figures.
            let answer = json!({
                "question": number, "task": question["category"], "mode": mode.name, "token_ids": tokens,
                "tokens": tokens.len() - 1, "steps": tokens.len() - 1 - drafts.accepted(), "guesses": drafts.drafted(),
                "seconds": output.stats.decode.as_secs_f64(), "drafting_seconds": drafting.get().as_secs_f64(),
            });
            println!("{answer}");
        }
        modes.reverse();
    }
    Ok(())
}
