use std::f32::consts::TAU;

use decode_files::Object;
use serde_json::Value;

use super::window::FULL;
use crate::{Error, Result};

/// The settings of rotary positions.
#[derive(Debug)]
pub(crate) struct Rotary {
    theta: f32,
    scaling: Scaling,
}

#[derive(Debug)]
enum Scaling {
    Linear {
        factor: f32,
    },
    /// Waves that turn fewer than `low` times over the original context slow down by `factor`, those that turn more
    /// than `high` times stay, and those between blend the two.
    Llama3 {
        factor: f32,
        low: f32,
        high: f32,
        original_context: f32,
    },
}

impl Default for Rotary {
    fn default() -> Self {
        Self::linear(Self::DEFAULT_THETA, 1.0)
    }
}

impl Rotary {
    pub(crate) const DEFAULT_THETA: f32 = 10_000.0;

    pub(crate) fn linear(theta: f32, factor: f32) -> Self {
        Self { theta, scaling: Scaling::Linear { factor } }
    }

    /// Older configs have `rope_theta` beside `rope_scaling`; newer ones nest everything in `rope_parameters`.
    pub(super) fn read(json: &Object, context: usize) -> Result<Self> {
        let nested = nested_settings(json)?;
        let mut rotary = Self::default();
        for settings in [json].into_iter().chain(&nested) {
            rotary.theta = settings.positive("rope_theta", Some(rotary.theta))?;
            let part = settings.positive("partial_rotary_factor", Some(1.0))?;
            if part != 1.0 {
                return Err(Error::unsupported(format!("partial rotary positions (`partial_rotary_factor` {part})")));
            }
        }
        if let Some(settings) = &nested {
            rotary.scaling = Scaling::read(json, settings, context)?;
        }
        if json.flag("rope_interleaved", false)? {
            return Err(Error::unsupported("interleaved rotary positions (`rope_interleaved`)"));
        }
        Ok(rotary)
    }

    /// The context that a stated one becomes. With linear scaling a config states the one from before the scaling.
    pub(crate) fn stretched(&self, context: usize) -> usize {
        match self.scaling {
            Scaling::Linear { factor } if factor > 1.0 => (context as f64 * f64::from(factor)) as u32 as usize,
            _ => context,
        }
    }

    pub(crate) fn inverse_frequencies(&self, head_dim: usize) -> Vec<f32> {
        let plain = (0..head_dim / 2).map(|pair| 1.0 / self.theta.powf((2 * pair) as f32 / head_dim as f32));
        plain.map(|frequency| self.scaling.apply(frequency)).collect()
    }
}

/// The object that holds the settings. As in transformers, `rope_scaling` replaces the whole of `rope_parameters`.
fn nested_settings(json: &Object) -> Result<Option<Object>> {
    let is_set = |value: &Value| value.as_object().is_none_or(|settings| !settings.is_empty());
    let key = if json.value("rope_scaling").is_some_and(is_set) { "rope_scaling" } else { "rope_parameters" };
    let Some(settings) = json.object(key)? else { return Ok(None) };

    // There can be one object for each type of layer.
    let kinds = json.get::<Vec<String>>("layer_types")?.unwrap_or_default();
    let first = kinds.first().map_or(FULL, String::as_str);
    if !settings.has(first) && !settings.starting_with("").any(|(_, value)| value.is_object()) {
        return Ok(Some(settings));
    }
    if kinds.iter().any(|kind| settings.value(kind) != settings.value(first)) {
        return Err(Error::unsupported(format!("rotary positions that differ between layers (`{key}`)")));
    }
    let without = || Error::unsupported(format!("layers of type `{first}` without rotary positions (`{key}`)"));
    settings.object(first)?.ok_or_else(without).map(Some)
}

impl Scaling {
    fn read(config: &Object, json: &Object, context: usize) -> Result<Self> {
        match json.get::<String>("rope_type")?.or(json.get("type")?).as_deref() {
            None if json.value("factor").is_some() => Err(json.missing("rope_type").into()),
            None | Some("default") => Ok(Self::Linear { factor: 1.0 }),
            Some("linear") => Ok(Self::Linear { factor: json.positive("factor", None)? }),
            Some("llama3") => {
                let (low, high) = (json.positive("low_freq_factor", None)?, json.positive("high_freq_factor", None)?);
                if high <= low {
                    return Err(json
                        .malformed(format!("`high_freq_factor` ({high}) is not above `low_freq_factor` ({low})"))
                        .into());
                }
                // In transformers this key wins if it is also at the top of the config.
                const ORIGINAL: &str = "original_max_position_embeddings";
                let original_context = config.size(ORIGINAL, Some(json.size(ORIGINAL, Some(context))?))? as f32;
                Ok(Self::Llama3 { factor: json.positive("factor", None)?, low, high, original_context })
            }
            Some(other) => Err(Error::unsupported(format!("rotary scaling of type `{other}` (`rope_type`)"))),
        }
    }

    fn apply(&self, frequency: f32) -> f32 {
        match *self {
            Self::Linear { factor } => frequency / factor,
            Self::Llama3 { factor, low, high, original_context } => {
                let turns = original_context / (TAU / frequency);
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            }
        }
    }
}
