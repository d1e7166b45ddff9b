//! What a GGUF file's keys say of its layers, checked. Defaults are those of llama.cpp.

use decode_files::Object;
use serde_json::Value;

use crate::architecture::{Family, Rotary};
use crate::{Error, Result};

pub(super) struct Config {
    pub(super) family: Family,
    pub(super) context: usize,
    pub(super) hidden: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_dim: usize,
    pub(super) mlp_width: usize,
    pub(super) layers: usize,
    pub(super) epsilon: f32,
    pub(super) rotary: Rotary,
}

impl Config {
    pub(super) fn read(keys: &Object) -> Result<Self> {
        if let Some(kind) = keys.get::<String>("general.type")?.filter(|kind| kind != "model") {
            return Err(Error::unsupported(format!("a GGUF file of type `{kind}` in place of a whole model")));
        }
        let name: String = keys.require("general.architecture")?;
        let family = match name.as_str() {
            "llama" => Family::Llama,
            "qwen2" => Family::Qwen2,
            "qwen3" => Family::Qwen3,
            "gpt2" => Family::Gpt2,
            _ => {
                return Err(Error::needs_llama_cpp(format!(
                    "the architecture `{name}` (not llama, qwen2, qwen3 or gpt2)"
                )));
            }
        };
        let model = ModelKeys { keys, name };
        let (hidden, heads) = (model.size("embedding_length", None)?, model.size("attention.head_count", None)?);
        let kv_heads = model.size("attention.head_count_kv", Some(heads))?;
        if !heads.is_multiple_of(kv_heads) {
            return Err(keys
                .malformed(format!("its {heads} heads are not a multiple of its {kv_heads} key heads"))
                .into());
        }
        let (epsilon_key, rotary) = match family {
            Family::Gpt2 => ("attention.layer_norm_epsilon", Rotary::default()),
            _ => ("attention.layer_norm_rms_epsilon", model.rotary()?),
        };
        let config = Self {
            family,
            context: rotary.stretched(model.size("context_length", None)?),
            hidden,
            heads,
            kv_heads,
            head_dim: model.size("attention.key_length", Some(hidden / heads))?,
            mlp_width: model.size("feed_forward_length", None)?,
            layers: model.size("block_count", None)?,
            epsilon: keys.positive(&model.key(epsilon_key), None)?,
            rotary,
        };
        config.check_attention(&model)?;
        if keys.get::<u32>(&model.key("expert_count"))?.is_some_and(|experts| experts > 0) {
            return Err(model.refuse("a mixture of experts", "expert_count"));
        }
        if keys.value("prism.hadamard.version").is_some() {
            return Err(Error::needs_llama_cpp("weights with a Hadamard transform (`prism.hadamard.version`)"));
        }
        Ok(config)
    }

    fn check_attention(&self, model: &ModelKeys) -> Result<()> {
        if !model.keys.flag(&model.key("attention.causal"), true)? {
            return Err(Error::unsupported(format!("attention to later tokens (`{}`)", model.key("attention.causal"))));
        }
        let window = model.keys.get::<usize>(&model.key("attention.sliding_window"))?;
        if window.is_some_and(|window| (1..self.context).contains(&window)) {
            return Err(model.refuse("sliding window attention", "attention.sliding_window"));
        }
        if model.size("attention.value_length", Some(self.head_dim))? != self.head_dim {
            return Err(model.refuse("keys and values of different widths", "attention.value_length"));
        }
        if self.family == Family::Gpt2 {
            return Ok(());
        }
        if model.size("rope.dimension_count", Some(self.head_dim))? != self.head_dim {
            return Err(model.refuse("partial rotary positions", "rope.dimension_count"));
        }
        if !self.head_dim.is_multiple_of(2) {
            let problem = format!("its heads are {} wide, and rotary positions need an even width", self.head_dim);
            return Err(model.keys.malformed(problem).into());
        }
        Ok(())
    }
}

/// The keys that start with the architecture's name.
struct ModelKeys<'a> {
    keys: &'a Object,
    name: String,
}

impl ModelKeys<'_> {
    fn key(&self, part: &str) -> String {
        format!("{}.{part}", self.name)
    }

    /// A size, which a file may also give for each layer.
    fn size(&self, part: &str, default: Option<usize>) -> Result<usize> {
        let key = self.key(part);
        let Some(Value::Array(_)) = self.keys.value(&key) else { return Ok(self.keys.size(&key, default)?) };
        let mut sizes: Vec<u32> = self.keys.require(&key)?;
        sizes.dedup();
        match sizes[..] {
            [size] if size > 0 => Ok(size as usize),
            _ => Err(self.refuse("layers of different sizes", part)),
        }
    }

    fn rotary(&self) -> Result<Rotary> {
        let theta = self.keys.positive(&self.key("rope.freq_base"), Some(Rotary::DEFAULT_THETA))?;
        if self.keys.positive(&self.key("rope.scaling.attn_factor"), Some(1.0))? != 1.0 {
            return Err(self.refuse("scaled attention", "rope.scaling.attn_factor"));
        }
        let factor = match self.keys.get::<String>(&self.key("rope.scaling.type"))?.as_deref() {
            Some("none") => 1.0,
            None | Some("linear") => self.linear_factor()?,
            Some(other) => return Err(self.refuse(&format!("rotary scaling of type `{other}`"), "rope.scaling.type")),
        };
        Ok(Rotary::linear(theta, factor))
    }

    /// Older files have another name for the factor, and 0 stands for none.
    fn linear_factor(&self) -> Result<f32> {
        for key in ["rope.scaling.factor", "rope.scale_linear"].map(|part| self.key(part)) {
            match self.keys.get::<f32>(&key)? {
                None => {}
                Some(0.0) => break,
                Some(_) => return Ok(self.keys.positive(&key, None)?),
            }
        }
        Ok(1.0)
    }

    fn refuse(&self, feature: &str, part: &str) -> Error {
        Error::needs_llama_cpp(format!("{feature} (`{}`)", self.key(part)))
    }
}
