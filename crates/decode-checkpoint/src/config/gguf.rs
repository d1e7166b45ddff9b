//! From a GGUF file's keys to the settings that they were converted from. Defaults are those of llama.cpp.

use std::collections::{BTreeMap, BTreeSet};

use decode_files::Object;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Config, LayerKind};
use crate::Result;
use crate::families::Family;
use crate::weights::Tensors;

/// The settings that every family has: transformers' name, and GGUF's after the architecture.
const COMMON: [(&str, &str); 10] = [
    ("num_hidden_layers", "block_count"),
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("num_attention_heads", "attention.head_count"),
    ("num_key_value_heads", "attention.head_count_kv"),
    ("head_dim", "attention.key_length"),
    ("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
    ("is_causal", "attention.causal"),
    ("max_position_embeddings", "context_length"),
    ("original_max_position_embeddings", "rope.scaling.original_context_length"),
];

/// Numbers that change a model. A file that has one is refused, unless its family reads it or it is 0 or this value.
const WEIGHTY: [(&str, f64, &str); 19] = [
    ("expert_count", 0.0, "a mixture of experts"),
    ("expert_group_count", 1.0, "groups of experts"),
    ("expert_weights_scale", 1.0, "scaled experts"),
    ("nextn_predict_layers", 0.0, "a head that predicts further tokens"),
    ("embedding_scale", 1.0, "scaled embeddings"),
    ("residual_scale", 1.0, "scaled residuals"),
    ("logit_scale", 1.0, "scaled logits"),
    ("final_logit_softcapping", 0.0, "capped logits"),
    ("attn_logit_softcapping", 0.0, "capped attention scores"),
    ("attention.scale", 0.0, "scaled attention"),
    ("attention.temperature_scale", 0.0, "queries that grow with their position"),
    ("attention.max_alibi_bias", 0.0, "ALiBi positions"),
    ("attention.clamp_kqv", 0.0, "clamped attention"),
    ("rope.freq_base_swa", 0.0, "other rotary positions in windows"),
    ("rope.scaling.attn_factor", 1.0, "scaled attention"),
    ("rope.scaling.alpha", 0.0, "rotary scaling by its base"),
    ("rope.scaling.yarn_ext_factor", 1.0, "partial YaRN scaling"),
    ("realtime_delay_tokens", 0.0, "delayed input"),
    ("decision.block_count", 0.0, "a head that classifies"),
];

/// A GGUF file's keys while they are given transformers' names. Methods take a key's part after the architecture.
pub(crate) struct GgufKeys<'a> {
    file: &'a Object,
    architecture: String,
    pub(super) config: Config,
    pub(super) tensors: &'a mut Tensors,
    read: BTreeSet<String>,
}

impl Config {
    /// It takes the tensors that hold settings out of `tensors`.
    pub(crate) fn from_gguf(family: &Family, keys: &Object, tensors: &mut Tensors, vocab_size: usize) -> Result<Self> {
        let architecture: String = keys.require("general.architecture")?;
        let prefix = format!("{architecture}.");
        let own = keys.starting_with(&prefix).map(|(part, value)| (format!("{prefix}{part}"), value.clone()));
        let config = Self { keys: Object::new(keys.path(), own.collect()), stored_as: BTreeMap::new(), is_gguf: true };
        let mut keys = GgufKeys { file: keys, architecture, config, tensors, read: BTreeSet::new() };
        keys.map(&COMMON);
        keys.set("vocab_size", vocab_size);
        keys.set("tie_word_embeddings", true);
        keys.set("sliding_window", Value::Null);
        keys.translate_rotary()?;
        (family.from_gguf)(&mut keys)?;
        keys.merge_sizes_of_layers()?;
        keys.check_unread()?;
        keys.config.fill_in(family);
        Ok(keys.config)
    }
}

impl GgufKeys<'_> {
    /// A key's whole name. It then counts as read.
    pub(super) fn key(&mut self, part: &str) -> String {
        self.read.insert(part.into());
        format!("{}.{part}", self.architecture)
    }

    /// Says which key holds each of these settings. If that is absent, the family's default does not apply.
    pub(crate) fn map(&mut self, settings: &[(&'static str, &str)]) {
        for (setting, part) in settings {
            let key = self.key(part);
            self.config.stored_as.insert(setting, key);
        }
    }

    pub(crate) fn map_experts(&mut self) {
        self.map(&[
            ("num_experts", "expert_count"),
            ("num_experts_per_tok", "expert_used_count"),
            ("moe_intermediate_size", "expert_feed_forward_length"),
        ]);
    }

    pub(crate) fn set(&mut self, setting: &str, value: impl Into<Value>) {
        self.config.set(setting, value);
    }

    /// All the file's keys, by their whole names.
    pub(crate) fn file(&self) -> &Object {
        self.file
    }

    /// The settings so far.
    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn get<T: DeserializeOwned>(&mut self, part: &str) -> Result<Option<T>> {
        let key = self.key(part);
        self.config.get(&key)
    }

    pub(crate) fn size(&mut self, part: &str) -> Result<usize> {
        let key = self.key(part);
        self.config.size(&key)
    }

    /// A value for each layer, which a file may give once for all.
    pub(crate) fn for_each_layer<T: DeserializeOwned + Clone>(&mut self, part: &str) -> Result<Option<Vec<T>>> {
        let key = self.key(part);
        if self.config.value(&key).is_some_and(Value::is_array) {
            return self.config.for_each_layer(&key);
        }
        let layers = self.config.layers()?;
        Ok(self.config.get(&key)?.map(|value| vec![value; layers]))
    }

    pub(crate) fn refuse(&mut self, feature: &str, part: &str) -> crate::Error {
        let key = self.key(part);
        self.config.refuse(feature, &key)
    }

    pub(crate) fn tensors(&mut self) -> &mut Tensors {
        self.tensors
    }

    /// Whether any layer has a tensor whose name ends so.
    pub(crate) fn some_layer_has(&self, ending: &str) -> Result<bool> {
        Ok((0..self.config.layers()?).any(|layer| self.tensors.contains(&format!("blk.{layer}.{ending}"))))
    }

    pub(crate) fn set_layer_kinds(&mut self, kinds: &[LayerKind]) {
        self.set("layer_types", kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>());
    }

    /// Reads the window, and which layers have it. Unless the file says, all but the last of each `period` do.
    pub(crate) fn windows(&mut self, period: usize) -> Result<Vec<LayerKind>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        self.map(&[("sliding_window", "attention.sliding_window")]);
        let (layers, key) = (self.config.layers()?, self.key(PATTERN));
        let slides: Vec<bool> = match self.config.value(&key) {
            _ if self.config.get::<u32>("sliding_window")?.unwrap_or(0) == 0 => vec![false; layers],
            Some(Value::Array(_)) => self.for_each_layer(PATTERN)?.unwrap_or_default(),
            _ => {
                let period = self.get(PATTERN)?.unwrap_or(period);
                (1..=layers).map(|count| !count.is_multiple_of(period)).collect()
            }
        };
        let kind = |slides| if slides { LayerKind::Sliding } else { LayerKind::Full };
        let kinds: Vec<_> = slides.into_iter().map(kind).collect();
        self.set_layer_kinds(&kinds);
        Ok(kinds)
    }

    /// Makes the layers that have no key heads `other`. The rest stay as `kinds` has them, or have full attention.
    pub(crate) fn mark_layers_without_keys(&mut self, other: LayerKind, kinds: Option<Vec<LayerKind>>) -> Result<()> {
        let mut kinds = kinds.unwrap_or(vec![LayerKind::Full; self.config.layers()?]);
        let heads = self.for_each_layer::<u32>("attention.head_count_kv")?.unwrap_or_default();
        kinds.iter_mut().zip(heads).filter(|(_, heads)| *heads == 0).for_each(|(kind, _)| *kind = other);
        self.set_layer_kinds(&kinds);
        Ok(())
    }

    /// A size may be given for each layer, with 0 for the layers that have no such part.
    fn merge_sizes_of_layers(&mut self) -> Result<()> {
        for (setting, key) in self.config.stored_as.clone() {
            if !self.config.value(setting).is_some_and(Value::is_array) {
                continue;
            }
            let mut sizes: BTreeSet<u32> = self.config.require(setting)?;
            sizes.remove(&0);
            if sizes.len() > 1 {
                return Err(self.config.refuse("layers of different sizes", setting));
            }
            self.config.keys.insert(&key, json!(sizes.first()));
        }
        Ok(())
    }

    fn check_unread(&mut self) -> Result<()> {
        for (part, harmless, feature) in WEIGHTY {
            if !self.read.contains(part)
                && self.get(part)?.is_some_and(|number: f64| ![0.0, harmless].contains(&number))
            {
                return Err(self.refuse(feature, part));
            }
        }
        const WINDOW: &str = "attention.sliding_window";
        let context = self.config.stretched_context()?;
        if !self.read.contains(WINDOW) && self.get(WINDOW)?.is_some_and(|window| (1..context).contains(&window)) {
            return Err(self.refuse("sliding window attention", WINDOW));
        }
        for ending in ["", "_swa"] {
            let (keys, values) = (format!("attention.key_length{ending}"), format!("attention.value_length{ending}"));
            let Some(width) = self.get::<usize>(&values)? else { continue };
            if width != self.get(&keys)?.map_or_else(|| self.config.attention().map(|shape| shape.head_dim), Ok)? {
                return Err(self.refuse("keys and values of different widths", &values));
            }
        }
        Ok(())
    }
}
