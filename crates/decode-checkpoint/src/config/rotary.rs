//! Finds a layer's rotary settings.

use serde_json::Value;

use super::scaling::Scaling;
use super::{Config, LayerKind};
use crate::{LongContext, Result, Rotary};

pub(super) const DEFAULT_THETA: f32 = 10_000.0;
const PART: &str = "partial_rotary_factor";
pub(super) const ORIGINAL: &str = "original_max_position_embeddings";
/// Only GGUF files have these two: how many dimensions of a head turn, and a divisor for each frequency.
pub(super) const DIMENSIONS: &str = "rope.dimension_count";
pub(super) const DIVISORS: &str = "rope_freqs.weight";

/// A rotary table, and the contexts that it allows.
pub(crate) struct RotaryTable {
    pub(crate) rotary: Rotary,
    pub(crate) context: usize,
    pub(crate) long_context: Option<LongContext>,
}

impl Config {
    /// The table for layers of `kind`, in a family that turns whole heads.
    pub(crate) fn rotary(&self, kind: LayerKind, head_dim: usize) -> Result<RotaryTable> {
        let table = self.partial_rotary(kind, head_dim)?;
        if 2 * table.rotary.frequencies.len() < head_dim {
            return Err(self.refuse("partial rotary positions", if self.is_gguf { DIMENSIONS } else { PART }));
        }
        Ok(table)
    }

    /// The same, in a family that may turn only the start of a head.
    pub(crate) fn partial_rotary(&self, kind: LayerKind, head_dim: usize) -> Result<RotaryTable> {
        if self.flag("rope_interleaved")? {
            return Err(self.refuse("interleaved rotary positions", "rope_interleaved"));
        }
        let settings = self.rotary_settings(kind)?;
        let part: f64 = settings.get(PART)?.unwrap_or(1.0);
        let turned = settings.optional_size(DIMENSIONS)?.unwrap_or((head_dim as f64 * part) as usize);
        // Proportional tables span the whole head, and their slowest pairs stand still.
        let width = if settings.rope_type()? == "proportional" { head_dim } else { turned };
        if turned > head_dim || width == 0 || !width.is_multiple_of(2) {
            let problem = format!("is {head_dim}, and rotary positions need an even part of it, not {turned}");
            return Err(self.malformed("head_dim", problem));
        }
        let theta = settings.positive("rope_theta")?;
        let plain = |pair| if pair < turned / 2 { 1.0 / theta.powf((2 * pair) as f32 / width as f32) } else { 0.0 };
        let mut frequencies: Vec<f32> = (0..width / 2).map(plain).collect();
        if settings.value(DIVISORS).is_some() {
            frequencies = settings.divided(&frequencies, DIVISORS)?;
        }
        Scaling { settings: &settings, context: self.length("max_position_embeddings")? }.apply(frequencies)
    }

    /// The context that the rotary scaling of a model without windows allows.
    pub(super) fn stretched_context(&self) -> Result<usize> {
        let context = self.length("max_position_embeddings")?;
        match self.rotary_settings(LayerKind::Full) {
            Ok(settings) => Scaling { settings: &settings, context }.stretched_context(),
            // A model may have no such layers, and one that has them meets the error again.
            Err(_) => Ok(context),
        }
    }

    /// Older configs have `rope_theta` beside `rope_scaling`, which replaces the whole of the newer `rope_parameters`.
    pub(crate) fn rotary_settings(&self, kind: LayerKind) -> Result<Self> {
        let is_set = |value: &Value| value.as_object().is_none_or(|settings| !settings.is_empty());
        let key = if self.value("rope_scaling").is_some_and(is_set) { "rope_scaling" } else { "rope_parameters" };
        let mut settings = self.nested(key)?.unwrap_or_else(|| self.with_no_keys());
        if [LayerKind::Full, LayerKind::Sliding].iter().any(|kind| settings.keys.has(kind.name())) {
            let without = || self.refuse(format!("layers of type `{}` without rotary positions", kind.name()), key);
            settings = settings.nested(kind.name())?.ok_or_else(without)?;
            if settings.rope_type()? == "longrope" {
                return Err(self.refuse("LongRoPE for one type of layer", key));
            }
        } else if let Some(original) = self.value(ORIGINAL) {
            settings.set(ORIGINAL, original.clone());
        }
        let theta = self.value("rope_theta").cloned().unwrap_or(DEFAULT_THETA.into());
        for (key, outer) in [("rope_theta", theta), (PART, self.value(PART).cloned().into())] {
            if settings.value(key).is_none() {
                settings.set(key, outer);
            }
        }
        Ok(settings)
    }

    pub(super) fn rope_type(&self) -> Result<String> {
        match self.get::<String>("rope_type")?.or(self.get("type")?) {
            None if self.value("factor").is_some() => self.require("rope_type"),
            // Phi-3's first configs had these names for it.
            Some(name) if ["su", "yarn"].contains(&name.as_str()) && self.value("long_factor").is_some() => {
                Ok("longrope".into())
            }
            name => Ok(name.unwrap_or_else(|| "default".into())),
        }
    }

    /// Each frequency divided by its number in the list at `key`.
    pub(super) fn divided(&self, frequencies: &[f32], key: &str) -> Result<Vec<f32>> {
        /// What GGUF files have for a pair that stands still.
        const ENDLESS: f32 = 1e30;
        let divisors: Vec<f32> = self.require(key)?;
        if divisors.len() != frequencies.len() || !divisors.iter().all(|&divisor| divisor > 0.0) {
            return Err(self.malformed(key, format!("must have {} numbers above 0", frequencies.len())));
        }
        let divide = |(frequency, divisor)| if divisor < ENDLESS { frequency / divisor } else { 0.0 };
        Ok(frequencies.iter().zip(divisors).map(divide).collect())
    }
}
