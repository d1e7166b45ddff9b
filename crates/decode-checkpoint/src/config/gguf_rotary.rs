//! From a GGUF file's rotary keys and tensors to `rope_parameters`.

use serde_json::{Value, json};

use super::rotary::{DEFAULT_THETA, DIMENSIONS, DIVISORS, ORIGINAL};
use super::{GgufKeys, LayerKind};
use crate::Result;

const KIND: &str = "rope.scaling.type";

/// transformers' names for YaRN's settings, and GGUF's.
const YARN: [(&str, &str); 6] = [
    (ORIGINAL, "rope.scaling.original_context_length"),
    ("beta_fast", "rope.scaling.yarn_beta_fast"),
    ("beta_slow", "rope.scaling.yarn_beta_slow"),
    ("truncate", "rope.scaling.yarn_truncate"),
    ("attention_factor", "rope.scaling.yarn_attn_factor"),
    ("mscale_all_dim", "rope.scaling.yarn_log_multiplier"),
];

impl GgufKeys<'_> {
    pub(super) fn translate_rotary(&mut self) -> Result<()> {
        let mut settings = json!({
            "rope_theta": self.optional_positive("rope.freq_base")?.unwrap_or(DEFAULT_THETA),
            DIMENSIONS: self.get::<u32>(DIMENSIONS)?,
            DIVISORS: self.tensors.whole_vector(DIVISORS)?,
        });
        // Older files have another name for the factor.
        let factor = self.optional_positive("rope.scaling.factor")?.or(self.optional_positive("rope.scale_linear")?);
        settings["factor"] = factor.unwrap_or(1.0).into();
        settings["rope_type"] = match self.get::<String>(KIND)?.as_deref() {
            _ if self.tensors.contains("rope_factors_long.weight") => {
                settings["long_factor"] = self.tensors.whole_vector("rope_factors_long.weight")?.into();
                settings["short_factor"] = self.tensors.whole_vector("rope_factors_short.weight")?.into();
                settings["attention_factor"] =
                    self.optional_positive("rope.scaling.attn_factor")?.unwrap_or(1.0).into();
                "longrope"
            }
            Some("none") => "default",
            None | Some("linear") => "linear",
            Some("yarn") => {
                for (setting, part) in YARN {
                    settings[setting] = self.get::<Value>(part)?.into();
                }
                settings["mscale"] = 1.into();
                "yarn"
            }
            Some(other) => return Err(self.refuse(&format!("rotary scaling of type `{other}`"), KIND)),
        }
        .into();
        self.set("rope_parameters", settings);
        self.set("partial_rotary_factor", Value::Null);
        Ok(())
    }

    /// Gives the layers with a window a plain table of their own.
    pub(crate) fn plain_rotary_in_windows(&mut self) -> Result<()> {
        let sliding = json!({
            "rope_theta": self.optional_positive("rope.freq_base_swa")?.unwrap_or(DEFAULT_THETA),
            DIMENSIONS: self.get::<u32>("rope.dimension_count_swa")?,
        });
        let full = self.config.value("rope_parameters");
        self.set("rope_parameters", json!({LayerKind::Full.name(): full, LayerKind::Sliding.name(): sliding}));
        Ok(())
    }

    /// Sets one of the rotary settings, if the file did not.
    pub(crate) fn rotary_default(&mut self, setting: &str, value: impl Into<Value>) -> Result<()> {
        let mut settings: Value = self.config.require("rope_parameters")?;
        if settings[setting].is_null() {
            settings[setting] = value.into();
        }
        self.set("rope_parameters", settings);
        Ok(())
    }

    /// A number above 0, where 0 stands for none.
    pub(crate) fn optional_positive(&mut self, part: &str) -> Result<Option<f32>> {
        let key = self.key(part);
        self.config.optional_positive(&key)
    }
}
