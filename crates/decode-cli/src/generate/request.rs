//! What a request asks for, checked as far as that needs no model.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use decode_beam::{BeamOptions, BeamSearch, EarlyStopping};
use decode_core::{Rng, Stopper};
use serde_json::Value;
use spec_sampler::DraftSizer;
use token_data::{Chain, Preset, Stage};

use super::options::Options;
use super::values::{DraftKind, VerifyRule};

/// With more, or longer, stop strings every token would take noticeably longer.
const MAX_STOP_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Request {
    pub(super) options: Options,
    pub(super) method: Method,
    pub(super) max_time: Option<Duration>,
    pub(super) seed: u64,
}

#[derive(Debug)]
pub(super) enum Method {
    Beams(BeamOptions),
    /// One growing sequence. Without stages the pick is greedy.
    Chain {
        stages: Option<Vec<Stage>>,
        draft_size: Option<usize>,
    },
}

impl Request {
    pub(super) fn new(options: Options) -> Result<Self> {
        let o = &options;
        let prompts = [
            ("prompt", o.prompt.is_some()),
            ("prompt_ids", o.prompt_ids.is_some()),
            ("messages", o.messages.is_some()),
        ];
        ensure!(at_most_one(&prompts)?, "there is no prompt; give prompt, prompt_ids or messages");
        at_most_one(&[
            ("json_schema", o.json_schema.is_some()),
            ("regex", o.regex.is_some()),
            ("lark", o.lark.is_some()),
        ])?;
        ensure!(o.prompt.as_ref().is_none_or(|text| !text.is_empty()), "the prompt is empty; give some text");
        ensure!(o.messages.as_ref().is_none_or(|turns| !turns.0.is_empty()), "messages is empty; give at least one");
        ensure!(o.chat != Some(true) || o.prompt_ids.is_none(), "chat cannot apply to prompt_ids; give a text prompt");
        ensure!(o.chat != Some(false) || o.messages.is_none(), "messages need the chat template; leave out chat");
        let stop_bytes: usize = o.stop.iter().map(String::len).sum();
        ensure!(stop_bytes <= MAX_STOP_BYTES, "stop has {stop_bytes} bytes, over the limit of {MAX_STOP_BYTES}");
        let max_time = o.max_time.map(|seconds| {
            ensure!(seconds >= 0.0, "max_time is {seconds}; it must be 0 or more seconds");
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        });
        let method =
            if o.forces_words() || o.num_beams.is_some_and(|beams| beams != 1) { beams(o)? } else { chain(o)? };
        // A request that is run again, for lack of room, must repeat the text that it has already shown.
        let seed = o.seed.unwrap_or_else(Rng::random_seed);
        Ok(Self { max_time: max_time.transpose()?, method, seed, options })
    }
}

fn beams(o: &Options) -> Result<Method> {
    let sampling = [("do_sample", o.do_sample == Some(true)), ("chain", o.chain.is_some())];
    refuse(&sampling, "samples, and beam search does not; leave it out, or set num_beams to 1")?;
    refuse(&cuts(o), "is for sampling, and beam search does not sample; leave it out, or set num_beams to 1")?;
    let draft = [("draft", o.draft.is_some_and(|draft| draft != DraftKind::None))];
    refuse(
        &[&draft[..], &draft_settings(o)?].concat(),
        "is for speculation, which does not work with beams; leave it out",
    )?;
    let options = BeamOptions::new(o.num_beams.unwrap_or(1))
        .results(o.num_return_sequences.unwrap_or(1))
        .length_penalty(o.length_penalty.unwrap_or(1.0) as f32)
        .early_stopping(early_stopping(o)?)
        .groups(o.num_beam_groups.unwrap_or(1))
        .diversity_penalty(o.diversity_penalty.unwrap_or(0.0) as f32)
        .temperature(o.temperature.unwrap_or(1.0) as f32);
    preset(o)?;
    BeamSearch::new(options.clone(), Stopper::new(1))?;
    Ok(Method::Beams(options))
}

fn chain(o: &Options) -> Result<Method> {
    let beam_settings = [
        ("num_return_sequences", o.num_return_sequences.is_some_and(|count| count != 1)),
        ("length_penalty", o.length_penalty.is_some_and(|exponent| exponent != 1.0)),
        ("early_stopping", early_stopping(o)? != EarlyStopping::Heuristic),
        ("num_beam_groups", o.num_beam_groups.is_some_and(|count| count != 1)),
        ("diversity_penalty", o.diversity_penalty.is_some_and(|penalty| penalty != 0.0)),
    ];
    refuse(&beam_settings, "is for beam search, and there is 1 beam; leave it out, or raise num_beams")?;
    if o.draft == Some(DraftKind::None) {
        refuse(&draft_settings(o)?, "is for speculation, and draft is none; leave out one of the two")?;
    }
    ensure!(o.draft_branching != Some(0), "draft_branching is 0; it must be 1 or more");
    ensure!(
        o.verify != Some(VerifyRule::Rejection) || o.draft != Some(DraftKind::Ngram),
        "verify: rejection would be biased on n-gram drafts; use draft: model, or verify: match"
    );
    let stages = stages(o)?;
    Chain::new(stages.clone().unwrap_or_default())?;
    Ok(Method::Chain { stages, draft_size: draft_size(o)? })
}

/// The sampling stages in order, unless decoding is greedy.
fn stages(o: &Options) -> Result<Option<Vec<Stage>>> {
    let preset = preset(o)?;
    let active = [&cuts(o)[..], &[("temperature", o.temperature.is_some_and(|t| t != 1.0))]].concat();
    if let Some(chain) = &o.chain {
        let order = [("sampler_order", preset != Preset::Transformers)];
        refuse(&[&active[..], &order].concat(), "does not combine with chain, which lists every stage in order")?;
        let stage = |(index, stage): (usize, &Value)| {
            serde_json::from_value(stage.clone()).with_context(|| format!("chain[{index}]"))
        };
        return chain.0.iter().enumerate().map(stage).collect::<Result<_>>().map(Some);
    }
    let stages = [
        o.temperature.map(|t| Stage::temp(t as f32)),
        o.top_k.map(|k| preset.top_k(usize::try_from(k).unwrap_or(0))),
        o.top_p.map(|p| Stage::top_p(p as f32)),
        o.min_p.map(|p| Stage::min_p(p as f32)),
        o.typical_p.map(|p| Stage::typical(p as f32)),
    ];
    let mut stages: Vec<_> = stages.into_iter().flatten().collect();
    preset.sort(&mut stages);
    let samples = match o.do_sample {
        Some(samples) => samples || active.iter().any(|&(_, active)| active),
        None => !stages.is_empty(),
    };
    Ok(samples.then_some(stages))
}

/// The keys that cut tokens, and whether each has a value that does so.
fn cuts(o: &Options) -> [(&'static str, bool); 4] {
    [
        ("top_k", o.top_k.is_some_and(|k| k > 0)),
        ("top_p", o.top_p.is_some_and(|p| p < 1.0)),
        ("min_p", o.min_p.is_some_and(|p| p > 0.0)),
        ("typical_p", o.typical_p.is_some_and(|p| p < 1.0)),
    ]
}

fn draft_settings(o: &Options) -> Result<[(&'static str, bool); 3]> {
    Ok([
        ("draft_size", draft_size(o)?.is_some_and(|size| size > 0)),
        ("draft_branching", o.draft_branching.is_some()),
        ("verify", o.verify == Some(VerifyRule::Rejection)),
    ])
}

fn draft_size(o: &Options) -> Result<Option<usize>> {
    let Some(size) = o.draft_size.as_ref().filter(|size| *size != "adaptive") else { return Ok(None) };
    let count = size.as_u64().and_then(|size| usize::try_from(size).ok());
    let count =
        count.ok_or_else(|| anyhow!("draft_size is {size}; it must be a whole number from 0, or \"adaptive\""))?;
    DraftSizer::fixed(count).context("draft_size")?;
    Ok(Some(count))
}

fn preset(o: &Options) -> Result<Preset> {
    o.sampler_order.as_deref().map_or(Ok(Preset::Transformers), str::parse).context("sampler_order")
}

fn early_stopping(o: &Options) -> Result<EarlyStopping> {
    match &o.early_stopping {
        None | Some(Value::Bool(false)) => Ok(EarlyStopping::Heuristic),
        Some(Value::Bool(true)) => Ok(EarlyStopping::WhenFull),
        Some(word) if word == "never" => Ok(EarlyStopping::Exact),
        Some(other) => bail!("early_stopping is {other}; it must be true, false or \"never\""),
    }
}

/// Fails for the first of `keys` that is set.
fn refuse(keys: &[(&str, bool)], why: &str) -> Result<()> {
    keys.iter().find(|&&(_, set)| set).map_or(Ok(()), |(key, _)| bail!("{key} {why}"))
}

/// Whether one of `keys` is set. Two are an error.
fn at_most_one(keys: &[(&str, bool)]) -> Result<bool> {
    match keys.iter().filter(|&&(_, set)| set).collect::<Vec<_>>()[..] {
        [(first, _), (second, _), ..] => bail!("{first} and {second} are both set; give only one"),
        ref set => Ok(!set.is_empty()),
    }
}
