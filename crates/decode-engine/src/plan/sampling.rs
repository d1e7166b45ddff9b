//! The keys that say how a token is drawn.

use token_data::{Chain, Preset, Stage};

use super::{ConfigOnly, KeyedStage, at_most};
use crate::error::Blame;
use crate::request::Keys;
use crate::{Error, Key, Result};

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
        } else if keys.samples() {
            Some(stages(keys, keys.temperature, config_only)?)
        } else {
            None
        };
        let count = keys.num_return_sequences.unwrap_or(1);
        if count == 0 {
            return Err(Error::bad_value(Key::NumReturnSequences, "it is 0, and must be 1 or more"));
        }
        at_most(Key::NumReturnSequences, count, MAX_SAMPLES, "sequences")?;
        Ok(Self { stages, is_own_chain: keys.chain.is_some(), count, seed })
    }
}

/// The stages of the cuts and of `temperature`, in the order of `sampler_order`.
pub(super) fn stages(keys: &Keys, temperature: Option<f64>, config_only: &ConfigOnly) -> Result<Vec<Stage>> {
    let preset = keys.sampler_order.map_or(Preset::Transformers, Preset::from);
    let by_key = [
        (Key::Temperature, temperature.map(|t| Stage::temp(t as f32))),
        (Key::TopK, keys.top_k.map(|k| preset.top_k(usize::try_from(k).unwrap_or(0)))),
        (Key::TopP, keys.top_p.map(|p| Stage::top_p(p as f32))),
        (Key::MinP, keys.min_p.map(|p| Stage::min_p(p as f32))),
        (Key::TypicalP, keys.typical_p.map(|p| Stage::typical(p as f32))),
        (Key::TopH, keys.top_h.map(|h| Stage::top_h(h as f32))),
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
    let mut stages = Vec::new();
    for (index, stage) in keys.chain.iter().flatten().enumerate() {
        stages.push(serde_json::from_value(stage.clone()).blame(format!("chain[{index}]"))?);
    }
    Chain::new(stages.clone()).blame(Key::Chain)?;
    Ok(stages)
}
