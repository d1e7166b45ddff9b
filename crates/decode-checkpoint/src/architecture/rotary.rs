use std::f32::consts::TAU;

use crate::json::Object;
use crate::{Error, Result};

/// The settings of rotary positions.
#[derive(Debug)]
pub(super) struct Rotary {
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
        Self { theta: 10_000.0, scaling: Scaling::Linear { factor: 1.0 } }
    }
}

impl Rotary {
    /// Older configs have `rope_theta` beside `rope_scaling`; newer ones nest everything in `rope_parameters`.
    pub(super) fn read(json: &Object, context: usize) -> Result<Self> {
        let mut rotary = Self::default();
        let nested = [json.object("rope_parameters")?, json.object("rope_scaling")?];
        for settings in [json].into_iter().chain(nested.iter().flatten()) {
            rotary.theta = settings.positive("rope_theta", Some(rotary.theta))?;
            let part = settings.positive("partial_rotary_factor", Some(1.0))?;
            if part != 1.0 {
                return Err(Error::unsupported(format!("partial rotary positions (`partial_rotary_factor` {part})")));
            }
        }
        for settings in nested.iter().flatten() {
            if let Some(scaling) = Scaling::read(settings, context)? {
                rotary.scaling = scaling;
            }
        }
        if json.flag("rope_interleaved", false)? {
            return Err(Error::unsupported("interleaved rotary positions (`rope_interleaved`)"));
        }
        Ok(rotary)
    }

    pub(super) fn inverse_frequencies(&self, head_dim: usize) -> Vec<f32> {
        let plain = (0..head_dim / 2).map(|pair| 1.0 / self.theta.powf((2 * pair) as f32 / head_dim as f32));
        plain.map(|frequency| self.scaling.apply(frequency)).collect()
    }
}

impl Scaling {
    fn read(json: &Object, context: usize) -> Result<Option<Self>> {
        match json.get::<String>("rope_type")?.or(json.get("type")?).as_deref() {
            None if json.value("factor").is_some() => Err(json.missing("rope_type")),
            None | Some("default") => Ok(None),
            Some("linear") => Ok(Some(Self::Linear { factor: json.positive("factor", None)? })),
            Some("llama3") => {
                let (low, high) = (json.positive("low_freq_factor", None)?, json.positive("high_freq_factor", None)?);
                if high <= low {
                    return Err(
                        json.malformed(format!("`high_freq_factor` ({high}) is not above `low_freq_factor` ({low})"))
                    );
                }
                let original_context = json.size("original_max_position_embeddings", Some(context))? as f32;
                Ok(Some(Self::Llama3 { factor: json.positive("factor", None)?, low, high, original_context }))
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
