//! One file for each family of models. It reads transformers' settings and tensors from top to bottom, and says what
//! GGUF files call them.

mod gemma3;
pub(crate) mod gemma4;
mod gpt2;
mod gpt_oss;
mod granite;
mod lfm2;
mod lfm3;
mod llama;
mod mistral;
mod muse_glimmer;
mod phi3;
mod qwen;
mod qwen3_5;
mod smollm3;

use std::cell::RefCell;

use decode_files::Object;
use serde_json::Value;

use crate::config::{Config, GgufKeys};
use crate::cursor::Weights;
use crate::weights::Tensors;
use crate::{Architecture, Error, Result};

pub(crate) struct Family {
    /// Its values of `model_type`.
    pub(crate) model_types: &'static [&'static str],
    /// The settings that have other names too, with the one that wins first.
    pub(crate) aliases: &'static [(&'static str, &'static [&'static str])],
    /// The defaults of its config class in transformers, but for a false flag and sizes that every file states.
    pub(crate) defaults: fn() -> Value,
    /// The settings that `per_layer_config` may change.
    pub(crate) per_layer: &'static [&'static str],
    pub(crate) read: fn(&Config, &Weights) -> Result<Architecture>,
    /// Whether its norms multiply by `1 + weight`.
    pub(crate) norms_less_one: bool,
    /// Its values of `general.architecture`.
    pub(crate) gguf_architectures: &'static [&'static str],
    /// Gives transformers' names to the keys that not every family has.
    pub(crate) from_gguf: fn(&mut GgufKeys) -> Result<()>,
    /// GGUF's names for tensors, where they are not the usual ones.
    pub(crate) gguf_tensors: &'static [(&'static str, &'static str)],
    /// Whether GGUF files put side by side the two dimensions of a head that turn together.
    pub(crate) gguf_pairs_rows: bool,
}

/// For a family without a norm after its blocks, where this name is that of the norm before the MLP.
pub(crate) const MLP_NORM: (&str, &str) = ("post_attention_layernorm", "ffn_norm");

/// What most families have.
pub(crate) const USUAL: Family = Family {
    model_types: &[],
    aliases: &[],
    defaults: || Value::Null,
    per_layer: &[],
    read: llama::read,
    norms_less_one: false,
    gguf_architectures: &[],
    from_gguf: |_| Ok(()),
    gguf_tensors: &[MLP_NORM],
    gguf_pairs_rows: false,
};

pub(crate) static ALL: [Family; 22] = [
    gemma3::GEMMA3,
    gemma4::GEMMA4,
    gemma4::UNIFIED,
    gpt2::GPT2,
    gpt_oss::GPT_OSS,
    granite::DENSE,
    granite::HYBRID,
    granite::MOE,
    lfm2::LFM2,
    lfm2::MOE,
    lfm3::LFM3,
    llama::LLAMA,
    mistral::MINISTRAL3,
    mistral::MISTRAL,
    muse_glimmer::MUSE_GLIMMER,
    phi3::PHI3,
    qwen::QWEN2,
    qwen::QWEN3,
    qwen::QWEN3_MOE,
    qwen3_5::DENSE,
    qwen3_5::MOE,
    smollm3::SMOLLM3,
];

/// The types of model that hold a text model beside other towers, and the type that it has unless it says.
const NESTING: [(&str, &str); 9] = [
    ("gemma3", "gemma3_text"),
    ("gemma4", "gemma4_text"),
    ("gemma4_unified", "gemma4_unified_text"),
    ("lfm2_vl", "lfm2"),
    ("lfm3_vl", "lfm3"),
    ("mistral3", "mistral"),
    ("muse_glimmer", "muse_glimmer_text"),
    ("qwen3_5", "qwen3_5_text"),
    ("qwen3_5_moe", "qwen3_5_moe_text"),
];

pub(crate) fn text_type(model_type: &str) -> Option<&'static str> {
    NESTING.iter().find(|(outer, _)| *outer == model_type).map(|(_, text)| *text)
}

pub(crate) fn model_types() -> impl Iterator<Item = &'static str> {
    NESTING.iter().map(|(outer, _)| *outer).chain(ALL.iter().flat_map(|family| family.model_types).copied())
}

/// Refuses as much of what cannot run as `config.json` shows alone, so that its weights need not be downloaded.
pub(crate) fn check(json: &Object) -> Result<()> {
    let (family, config) = Config::from_json(json)?;
    match family.place(&config, Tensors::default()) {
        Ok(_) | Err(Error::MissingTensor { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

impl Family {
    /// Gives each tensor its place.
    pub(crate) fn place(&self, config: &Config, tensors: Tensors) -> Result<Architecture> {
        config.check_attention()?;
        config.of_layer(0, self.per_layer)?;
        let mut model = self.read_all(config, tensors, |weights| {
            let model = (self.read)(config, weights)?;
            if !weights.are_gguf() {
                weights.discard(|name| !is_weight_of_a_layer(name));
            }
            Ok(model)
        })?;
        model.drop_idle_windows();
        Ok(model)
    }

    /// Runs `read` over the tensors, and refuses any that it leaves.
    pub(crate) fn read_all<T>(
        &self,
        config: &Config,
        tensors: Tensors,
        read: impl FnOnce(&Weights) -> Result<T>,
    ) -> Result<T> {
        let tensors = RefCell::new(tensors);
        let read = read(&Weights::new(&tensors, self, config)?)?;
        tensors.into_inner().check_all_taken()?;
        Ok(read)
    }
}

/// The keys of two objects, where those of `own` win. Anything but an object has no keys.
fn merged(mut shared: Value, own: Value) -> Value {
    if let (Value::Object(shared), Value::Object(own)) = (&mut shared, own) {
        shared.extend(own);
    }
    shared
}

/// Other towers and heads are not, and neither are the buffers that older files hold.
fn is_weight_of_a_layer(name: &str) -> bool {
    const BUFFERS: [&str; 3] = [".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"];
    (name.starts_with("layers.") || name.starts_with("h.")) && !BUFFERS.iter().any(|buffer| name.ends_with(buffer))
}
