//! Answers each question in several modes, which take turns so that a noisy spell hits them all alike.
//!
//! usage: spec_bench MODEL [--head PATH] MODE... < QUESTIONS.jsonl
//! A mode is `none`, `ngram`, `recycle`, the `head` alone, its `chain`, or the head and the recycler `joined`. Then come
//! `:SIZE` for a fixed draft size, `@TEMPERATURE` to sample, and `/TOKENS` to cut its answers short. Each has its own
//! sizer and its own cache, which starts empty. Prints one JSON line for each question and mode.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use decode_checkpoint::{Checkpoint, Loader, Message};
use decode_core::{Decoder, Drafter, Plain, Stopper, Strategy};
use decode_cpu::CpuModel;
use ngram_cache::{CacheOptions, DraftCache};
use serde_json::{Value, json};
use spec_sampler::{DraftHead, DraftSizer, Speculative};
use token_data::{Chain, Stage};

const USAGE: &str = "usage: spec_bench MODEL [--head PATH] MODE... < QUESTIONS.jsonl";
const NEW_TOKENS: usize = 96;
/// The bound that the command gives a cache with no file.
const CACHE_BYTES: usize = 2 << 20;

type MakeDrafter = fn(&DraftCache) -> Box<dyn Drafter>;

struct Mode {
    name: String,
    drafter: Option<MakeDrafter>,
    head: Option<DraftHead>,
    branching: usize,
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
            "recycle" | "joined" => Some(|cache| Box::new(cache.recycler())),
            "head" | "chain" => Some(|_| Box::new(())),
            _ => bail!("there is no mode {kind:?}; choose none, ngram, recycle, head, chain or joined"),
        };
        let head = matches!(kind, "head" | "chain" | "joined").then(DraftHead::new);
        let branching = if kind == "chain" { 1 } else { usize::MAX };
        let cache = DraftCache::new(CacheOptions::default().max_bytes(CACHE_BYTES))?;
        Ok(Self { name, drafter, head, branching, temperature, new_tokens, sizer, cache })
    }

    fn strategy(&self, stopper: Stopper, seed: u64) -> Result<Box<dyn Strategy>> {
        let chain = match self.temperature {
            Some(temperature) => Chain::new([Stage::temp(temperature)])?,
            None => Chain::greedy([])?,
        };
        let plain = Plain::new(chain.seed(seed), stopper);
        let Some(make) = self.drafter else { return Ok(Box::new(plain)) };
        let strategy = Speculative::new(plain, make(&self.cache)).sizer(self.sizer.clone()).branching(self.branching);
        Ok(Box::new(match &self.head {
            Some(head) => strategy.head(head.clone()),
            None => strategy,
        }))
    }
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1).peekable();
    let checkpoint = Loader::new().head(false).open(args.next().context(USAGE)?)?;
    let head = args.next_if_eq("--head").map(|_| args.next().context(USAGE)).transpose()?;
    let mut modes = args.map(Mode::parse).collect::<Result<Vec<_>>>()?;
    // A decoder remembers the last sequence, so only a question's first mode on it evaluates the prompt.
    let load = |checkpoint: &Checkpoint| anyhow::Ok(Decoder::new(CpuModel::load(checkpoint)?));
    let mut without_head = load(&checkpoint)?;
    let mut with_head = head.map(|head| load(&checkpoint.clone().with_head(head)?)).transpose()?;
    for (number, line) in (1..).zip(std::io::stdin().lines()) {
        let question: Value = serde_json::from_str(&line?).with_context(|| format!("line {number}"))?;
        let text = question["prompt"].as_str().with_context(|| format!("line {number} has no prompt"))?;
        let prompt = checkpoint.tokenizer().encode_chat(&[Message::new("user", text)])?;
        for mode in &modes {
            let stopper = Stopper::new(mode.new_tokens).end_tokens(checkpoint.end_tokens().iter().copied());
            let decoder = match mode.head {
                Some(_) => with_head.as_mut().with_context(|| format!("the mode {} needs --head", mode.name))?,
                None => &mut without_head,
            };
            let output = decoder.generate(&prompt, mode.strategy(stopper, number)?)?;
            let (tokens, drafts) = (&output.sequences[0].tokens, output.stats.drafts.unwrap_or_default());
            // The first token comes with the prompt, and is in none of the figures.
            let answer = json!({
                "question": number, "task": question["category"], "mode": mode.name, "token_ids": tokens,
                "tokens": tokens.len() - 1, "steps": tokens.len() - 1 - drafts.accepted(), "guesses": drafts.drafted(),
                "seconds": output.stats.decode.as_secs_f64(), "drafting_seconds": output.stats.drafting.as_secs_f64(),
            });
            println!("{answer}");
        }
        modes.reverse();
    }
    Ok(())
}
