//! The keys that say how a token is drawn.

use token_data::{Chain, Preset, Stage};

use super::{ConfigOnly, KeyedStage, Setting, at_most, refuse};
use crate::error::Blame;
use crate::request::keys::Keys;
use crate::{Error, Result};

/// Every sample takes a row in each step, and is built before the first.
const MAX_SAMPLES: usize = 1024;

pub(crate) struct Sampling {
    /// The stages after the processors, in order, unless the pick is greedy.
    pub(crate) stages: Option<Vec<Stage>>,
    /// Whether they are the request's own `chain`, which may hold token ids and bans.
    pub(crate) is_own_chain: bool,
    /// How many sequences to draw. Sequence `i` has the seed `seed + i`.
    pub(crate) count: usize,
    pub(crate) seed: u64,
}

impl Sampling {
    pub(super) fn new(keys: &Keys, config_only: &ConfigOnly, seed: u64) -> Result<Self> {
        let stages = if keys.chain.is_some() {
            Some(own_chain(keys)?)
        } else if samples(keys) {
            Some(stages(keys, keys.temperature, config_only)?)
        } else {
            preset(keys)?;
            None
        };
        let count = keys.num_return_sequences.unwrap_or(1);
        if count == 0 {
            return Err(Error::bad_value("num_return_sequences", "it is 0, and must be 1 or more"));
        }
        at_most("num_return_sequences", count, MAX_SAMPLES, "sequences")?;
        refuse(
            &[("num_return_sequences", count > 1 && stages.is_none())],
            "is for beam search or sampling, and decoding is greedy; set do_sample, or raise num_beams",
        )?;
        Ok(Self { stages, is_own_chain: keys.chain.is_some(), count, seed })
    }
}

/// Whether the keys turn sampling on, in a request without beams or a chain. Beside `do_sample: false`, only a value that
/// has an effect does.
pub(super) fn samples(keys: &Keys) -> bool {
    match keys.do_sample {
        Some(samples) => samples || settings(keys).iter().any(|&(_, is_set)| is_set),
        None => {
            let numbers = [keys.temperature, keys.top_p, keys.min_p, keys.typical_p, keys.top_h];
            keys.top_k.is_some() || numbers.iter().any(Option::is_some)
        }
    }
}

/// The stages of the cuts and of `temperature`, in the order of `sampler_order`.
pub(super) fn stages(keys: &Keys, temperature: Option<f64>, config_only: &ConfigOnly) -> Result<Vec<Stage>> {
    let preset = preset(keys)?;
    let by_key = [
        ("temperature", temperature.map(|t| Stage::temp(t as f32))),
        ("top_k", keys.top_k.map(|k| preset.top_k(usize::try_from(k).unwrap_or(0)))),
        ("top_p", keys.top_p.map(|p| Stage::top_p(p as f32))),
        ("min_p", keys.min_p.map(|p| Stage::min_p(p as f32))),
        ("typical_p", keys.typical_p.map(|p| Stage::typical(p as f32))),
        ("top_h", keys.top_h.map(|h| Stage::top_h(h as f32))),
    ];
    let mut stages = Vec::new();
    for (key, stage) in by_key {
        if let Some(stage) = stage {
            stages.push(KeyedStage::new(key, stage)?.stage);
        }
    }
    stages.extend(config_only.cuts());
    preset.sort(&mut stages);
    Ok(stages)
}

fn own_chain(keys: &Keys) -> Result<Vec<Stage>> {
    let mut settings = settings(keys);
    settings.push(("sampler_order", preset(keys)? != Preset::Transformers));
    refuse(&settings, "does not combine with chain, which lists every stage in order")?;
    let mut stages = Vec::new();
    for (index, stage) in keys.chain.iter().flatten().enumerate() {
        stages.push(serde_json::from_value(stage.clone()).blame(&format!("chain[{index}]"))?);
    }
    Chain::new(stages.clone()).blame("chain")?;
    Ok(stages)
}

pub(super) fn cuts(keys: &Keys) -> [Setting; 5] {
    [
        ("top_k", keys.top_k.is_some_and(|k| k > 0)),
        ("top_p", keys.top_p.is_some_and(|p| p < 1.0)),
        ("min_p", keys.min_p.is_some_and(|p| p > 0.0)),
        ("typical_p", keys.typical_p.is_some_and(|p| p < 1.0)),
        ("top_h", keys.top_h.is_some()),
    ]
}

fn settings(keys: &Keys) -> Vec<Setting> {
    let mut settings = cuts(keys).to_vec();
    settings.push(("temperature", keys.temperature.is_some_and(|temperature| temperature != 1.0)));
    settings
}

pub(super) fn preset(keys: &Keys) -> Result<Preset> {
    match &keys.sampler_order {
        Some(name) => name.parse().blame("sampler_order"),
        None => Ok(Preset::Transformers),
    }
}
