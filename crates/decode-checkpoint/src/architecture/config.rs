use decode_files::{Object, names};

use super::rotary::Rotary;
use super::{Activation, window};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    Gpt2,
}

/// What `config.json` says, checked. Defaults are those of transformers.
#[derive(Debug)]
pub(crate) struct Config {
    pub(super) family: Family,
    pub(super) vocab_size: usize,
    pub(super) context: usize,
    pub(super) hidden: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_dim: usize,
    pub(super) mlp_width: usize,
    pub(super) layers: usize,
    pub(super) epsilon: f32,
    pub(super) activation: Activation,
    pub(super) tied: bool,
    pub(super) attention_bias: bool,
    pub(super) mlp_bias: bool,
    pub(super) rotary: Rotary,
}

impl Config {
    pub(crate) fn read(json: &Object) -> Result<Self> {
        let family = family(json)?;
        if json.value("quantization_config").is_some() || json.value("quantization").is_some() {
            return Err(Error::unsupported("quantised weights (`quantization_config`)"));
        }
        if json.value("per_layer_config").is_some_and(|layers| layers.as_object().is_none_or(|all| !all.is_empty())) {
            return Err(Error::unsupported("layers with settings of their own (`per_layer_config`)"));
        }
        if let Some(file) = json.get::<String>("transformers_weights")?
            && ![names::WEIGHTS, names::WEIGHTS_INDEX].contains(&file.as_str())
        {
            return Err(Error::unsupported(format!("weights in a file named `{file}` (`transformers_weights`)")));
        }
        let config = if family == Family::Gpt2 { Self::gpt2(json)? } else { Self::llama(json, family)? };
        window::check(json, family, config.layers, config.context)?;
        Ok(config)
    }

    /// A key that is left out has the default of the family's config class in transformers.
    fn llama(json: &Object, family: Family) -> Result<Self> {
        let (hidden, heads) = (json.size("hidden_size", None)?, json.size("num_attention_heads", None)?);
        let usual_kv_heads = if family == Family::Mistral && !json.has("num_key_value_heads") { 8 } else { heads };
        let kv_heads = json.size("num_key_value_heads", Some(usual_kv_heads))?;
        divide(json, ("num_attention_heads", heads), ("num_key_value_heads", kv_heads))?;
        let head_dim = match json.value("head_dim") {
            None if family != Family::Qwen3 => divide(json, ("hidden_size", hidden), ("num_attention_heads", heads))?,
            _ => json.size("head_dim", Some(128))?,
        };
        if head_dim % 2 != 0 {
            return Err(json
                .malformed(format!("`head_dim` is {head_dim}, and rotary positions need an even one"))
                .into());
        }
        let usual_context = match family {
            Family::Mistral => 131_072,
            Family::Qwen2 | Family::Qwen3 => 32_768,
            _ => 2048,
        };
        let context = json.size("max_position_embeddings", Some(usual_context))?;
        let rotary = Rotary::read(json, context)?;
        Ok(Self {
            family,
            vocab_size: json.size("vocab_size", None)?,
            context: rotary.stretched(context),
            hidden,
            heads,
            kv_heads,
            head_dim,
            mlp_width: json.size("intermediate_size", None)?,
            layers: json.size("num_hidden_layers", None)?,
            epsilon: json.positive("rms_norm_eps", Some(1e-6))?,
            activation: activation(json, "hidden_act", Activation::Silu)?,
            tied: json.flag("tie_word_embeddings", false)?,
            attention_bias: matches!(family, Family::Llama | Family::Qwen3) && json.flag("attention_bias", false)?,
            mlp_bias: family == Family::Llama && json.flag("mlp_bias", false)?,
            rotary,
        })
    }

    /// The defaults are those of transformers, which are the sizes of the smallest GPT-2.
    fn gpt2(json: &Object) -> Result<Self> {
        for (key, usual) in
            [("scale_attn_weights", true), ("scale_attn_by_inverse_layer_idx", false), ("add_cross_attention", false)]
        {
            if json.flag(key, usual)? != usual {
                return Err(Error::unsupported(format!("attention with `{key}` set to {}", !usual)));
            }
        }
        // Each size also goes by the name that other models use, which wins.
        let size = |key, alias, default| json.size(alias, Some(json.size(key, Some(default))?));
        let (hidden, heads) = (size("n_embd", "hidden_size", 768)?, size("n_head", "num_attention_heads", 12)?);
        Ok(Self {
            family: Family::Gpt2,
            vocab_size: json.size("vocab_size", Some(50257))?,
            context: size("n_positions", "max_position_embeddings", 1024)?,
            hidden,
            heads,
            kv_heads: heads,
            head_dim: divide(json, ("n_embd", hidden), ("n_head", heads))?,
            mlp_width: json.size("n_inner", Some(hidden.saturating_mul(4)))?,
            layers: size("n_layer", "num_hidden_layers", 12)?,
            epsilon: json.positive("layer_norm_epsilon", Some(1e-5))?,
            activation: activation(json, "activation_function", Activation::GeluTanh)?,
            tied: json.flag("tie_word_embeddings", true)?,
            attention_bias: true,
            mlp_bias: true,
            rotary: Rotary::default(),
        })
    }
}

fn family(json: &Object) -> Result<Family> {
    let classes = json.get::<Vec<String>>("architectures")?.unwrap_or_default();
    let name = json.get::<String>("model_type")?.or_else(|| classes.first().cloned());
    let name = name.ok_or_else(|| json.missing("model_type"))?;
    // Llama and Mistral are often converted into each other by changing only the type, which is what counts.
    let (family, stems): (_, &[&str]) = match name.as_str() {
        "llama" | "LlamaForCausalLM" => (Family::Llama, &["llama", "mistral"]),
        "mistral" | "MistralForCausalLM" => (Family::Mistral, &["llama", "mistral"]),
        "qwen2" | "Qwen2ForCausalLM" => (Family::Qwen2, &["qwen2"]),
        "qwen3" | "Qwen3ForCausalLM" => (Family::Qwen3, &["qwen3"]),
        "gpt2" | "GPT2LMHeadModel" => (Family::Gpt2, &["gpt2"]),
        _ => return Err(Error::UnknownArchitecture { name }),
    };
    // A classifier, or a class with code of its own, can share a model type with the ones that we run.
    let generates = |class: &String| {
        let class = class.to_lowercase();
        let rest = stems.iter().find_map(|stem| class.strip_prefix(stem));
        matches!(rest, Some("forcausallm" | "lmheadmodel" | "doubleheadsmodel" | "model"))
    };
    match classes.first() {
        Some(class) if !classes.iter().any(generates) => Err(Error::UnknownArchitecture { name: class.clone() }),
        _ => Ok(family),
    }
}

fn activation(json: &Object, key: &str, default: Activation) -> Result<Activation> {
    match json.get::<String>(key)?.as_deref() {
        None => Ok(default),
        Some("silu" | "swish") => Ok(Activation::Silu),
        Some("gelu_new" | "gelu_pytorch_tanh" | "gelu_python_tanh" | "gelu_fast" | "gelu_accurate") => {
            Ok(Activation::GeluTanh)
        }
        Some(other) => Err(Error::unsupported(format!("the activation `{other}` (`{key}`)"))),
    }
}

fn divide(json: &Object, (whole_key, whole): (&str, usize), (parts_key, parts): (&str, usize)) -> Result<usize> {
    if whole % parts == 0 {
        Ok(whole / parts)
    } else {
        Err(json.malformed(format!("`{whole_key}` ({whole}) is not a multiple of `{parts_key}` ({parts})")).into())
    }
}
