//! The ways to stretch rotary positions over a longer context, as transformers computes them.

use std::f64::consts::TAU;

use super::rotary::ORIGINAL;
use super::{Config, RotaryTable};
use crate::{DynamicScaling, LongContext, Result, Rotary};

pub(super) struct Scaling<'a> {
    /// One layer's `rope_parameters`.
    pub(super) settings: &'a Config,
    /// The context that the model states.
    pub(super) context: usize,
}

impl Scaling<'_> {
    pub(super) fn apply(&self, frequencies: Vec<f32>) -> Result<RotaryTable> {
        let mut rotary = Rotary { frequencies, amplitude: 1.0, dynamic: None };
        let slow_down = |rotary: &mut Rotary, factor| rotary.frequencies.iter_mut().for_each(|one| *one /= factor);
        match self.settings.rope_type()?.as_str() {
            "default" => {}
            "linear" => slow_down(&mut rotary, self.settings.positive("factor")?),
            "proportional" => slow_down(&mut rotary, self.settings.optional_positive("factor")?.unwrap_or(1.0)),
            "dynamic" => {
                let factor = self.settings.positive("factor")?;
                rotary.dynamic = Some(DynamicScaling { original_context: self.context, factor });
            }
            "llama3" => self.llama3(&mut rotary.frequencies)?,
            "yarn" => self.yarn(&mut rotary)?,
            "longrope" => return self.long_rope(&rotary.frequencies),
            other => return Err(self.settings.refuse(format!("rotary scaling of type `{other}`"), "rope_type")),
        }
        Ok(RotaryTable { rotary, context: self.stretched_context()?, long_context: None })
    }

    /// With linear and dynamic scaling a config states the context from before the scaling, and with YaRN it may.
    pub(super) fn stretched_context(&self) -> Result<usize> {
        let before = match self.settings.rope_type()?.as_str() {
            "linear" | "dynamic" => self.context,
            "yarn" => self.original_context()?,
            _ => return Ok(self.context),
        };
        Ok(self.context.max((before as f64 * self.factor()?) as u32 as usize))
    }

    fn original_context(&self) -> Result<usize> {
        self.settings.value(ORIGINAL).map_or(Ok(self.context), |_| self.settings.length(ORIGINAL))
    }

    fn factor(&self) -> Result<f64> {
        match self.settings.optional_positive("factor")? {
            Some(factor) => Ok(factor.into()),
            None => Ok(self.context as f64 / self.original_context()? as f64),
        }
    }

    /// Waves that turn fewer than `low` times over the original context slow down by the factor, those that turn more
    /// than `high` times stay, and those between blend the two.
    fn llama3(&self, frequencies: &mut [f32]) -> Result<()> {
        let (low, high) = (self.settings.positive("low_freq_factor")?, self.settings.positive("high_freq_factor")?);
        if high <= low {
            let problem = format!("({high}) is not above `low_freq_factor` ({low})");
            return Err(self.settings.malformed("high_freq_factor", problem));
        }
        let (factor, original_context) = (self.settings.positive("factor")?, self.original_context()? as f32);
        for frequency in frequencies {
            let turns = original_context / (TAU as f32 / *frequency);
            *frequency = blend(*frequency, factor, (turns - low) / (high - low));
        }
        Ok(())
    }

    /// The same idea, but the blend is even over the pairs' indices, and the turned dimensions grow.
    fn yarn(&self, rotary: &mut Rotary) -> Result<()> {
        let number = |key| Ok::<_, crate::Error>(self.settings.optional_positive(key)?.map(f64::from));
        let (factor, original_context) = (self.factor()?, self.original_context()? as f64);
        let (pairs, theta) = (rotary.frequencies.len() as f64, f64::from(self.settings.positive("rope_theta")?));
        let pair_that_turns = |times: f64| pairs * (original_context / (times * TAU)).ln() / theta.ln();
        let mut first = pair_that_turns(number("beta_fast")?.unwrap_or(32.0));
        let mut last = pair_that_turns(number("beta_slow")?.unwrap_or(1.0));
        if self.settings.get("truncate")? != Some(false) {
            (first, last) = (first.floor(), last.ceil());
        }
        let (first, last) = (first.max(0.0), last.min(2.0 * pairs - 1.0));
        let span = if last == first { 0.001 } else { last - first };
        for (pair, frequency) in rotary.frequencies.iter_mut().enumerate() {
            *frequency = blend(*frequency, factor as f32, (1.0 - (pair as f64 - first) / span) as f32);
        }

        let growth = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
        let usual = match (number("mscale")?, number("mscale_all_dim")?) {
            (Some(turned), Some(all)) => growth(turned) / growth(all),
            _ => growth(1.0),
        };
        rotary.amplitude = number("attention_factor")?.unwrap_or(usual) as f32;
        Ok(())
    }

    /// One list of divisors serves sequences within the original context, and another all longer ones.
    fn long_rope(&self, frequencies: &[f32]) -> Result<RotaryTable> {
        let original_context = self.original_context()?;
        let usual = (1.0 + self.factor()?.max(1.0).ln() / (original_context.max(2) as f64).ln()).sqrt();
        let amplitude = self.settings.optional_positive("attention_factor")?.unwrap_or(usual as f32);
        let table = |key| {
            self.settings.divided(frequencies, key).map(|frequencies| Rotary { frequencies, amplitude, dynamic: None })
        };
        let long_context = LongContext { context: self.context, rotaries: vec![table("long_factor")?] };
        Ok(RotaryTable {
            rotary: table("short_factor")?,
            context: self.context.min(original_context),
            long_context: (self.context > original_context).then_some(long_context),
        })
    }
}

/// `frequency` where `kept` is 1 or more, and slower by `factor` where it is 0 or less.
fn blend(frequency: f32, factor: f32, kept: f32) -> f32 {
    let kept = kept.clamp(0.0, 1.0);
    (1.0 - kept) * frequency / factor + kept * frequency
}
