//! What many families say of their layers in the same words.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Config;
use crate::{Activation, Result};

/// Far more than any model has.
const MAX_LAYERS: usize = 4096;

/// What a layer has in front of its MLP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LayerKind {
    Full,
    Sliding,
    Recurrent,
    Convolution,
}

impl LayerKind {
    /// Its name in `layer_types`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Full => "full_attention",
            Self::Sliding => "sliding_attention",
            Self::Recurrent => "linear_attention",
            Self::Convolution => "conv",
        }
    }

    fn is_named(self, name: &str) -> bool {
        name == self.name() || matches!((self, name), (Self::Full, "attention") | (Self::Recurrent, "mamba"))
    }

    /// Full attention in the last layer of each `period`, and this kind in the others.
    pub(crate) fn with_full_every(self, period: usize) -> impl Fn(usize) -> Self {
        move |index| if (index + 1) % period == 0 { Self::Full } else { self }
    }
}

/// The sizes of an attention block, and how its tensors are stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttentionShape {
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_dim: usize,
    pub(crate) input_bias: bool,
    pub(crate) output_bias: bool,
    /// Whether each head's queries are followed by as many gates.
    pub(crate) gated_queries: bool,
    pub(crate) output_name: &'static str,
}

/// The same for a gated MLP.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MlpShape {
    pub(crate) width: usize,
    pub(crate) activation: Activation,
    pub(crate) bias: bool,
    /// Those of the gate, the up and the down projection.
    pub(crate) names: [&'static str; 3],
}

impl AttentionShape {
    pub(crate) fn with_bias(self, bias: bool) -> Self {
        Self { input_bias: bias, output_bias: bias, ..self }
    }
}

impl MlpShape {
    pub(crate) fn with_bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }
}

impl Config {
    pub(crate) fn layers(&self) -> Result<usize> {
        self.at_most("num_hidden_layers", MAX_LAYERS)
    }

    /// A list with an item for each layer.
    pub(crate) fn for_each_layer<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<Vec<T>>> {
        let (list, layers) = (self.get::<Vec<T>>(key)?, self.layers()?);
        match list.as_ref().map(Vec::len) {
            Some(items) if items < layers => Err(self.malformed(key, format!("has {items} items for {layers} layers"))),
            _ => Ok(list.map(|list| list.into_iter().take(layers).collect())),
        }
    }

    /// The kind of each layer: from `layer_types`, or else as `usual` says for its index.
    pub(crate) fn layer_kinds(
        &self,
        known: &[LayerKind],
        usual: impl Fn(usize) -> LayerKind,
    ) -> Result<Vec<LayerKind>> {
        // transformers' cache would forget what is outside the window, even in a family whose masks have none.
        if !known.contains(&LayerKind::Sliding) && self.has_stray_window()? {
            return Err(self.refuse("sliding window attention in a family that has none", "sliding_window"));
        }
        let Some(names) = self.for_each_layer::<String>("layer_types")? else {
            return Ok((0..self.layers()?).map(usual).collect());
        };
        let kind = |name: &String| {
            let kind = known.iter().copied().find(|kind| kind.is_named(name));
            kind.ok_or_else(|| self.refuse(format!("layers of type `{name}`"), "layer_types"))
        };
        names.iter().map(kind).collect()
    }

    fn has_stray_window(&self) -> Result<bool> {
        let is_on = self.value("layer_types").is_none() && self.get("use_sliding_window")? != Some(false);
        let context = self.stretched_context()?;
        Ok(is_on && self.get::<usize>("sliding_window")?.is_some_and(|window| window < context))
    }

    /// The layers of a family in which all have the window, if there is one.
    pub(crate) fn layers_with_one_window(&self, is_on: bool) -> Result<Vec<LayerKind>> {
        let slides = is_on && self.value("sliding_window").is_some();
        let kind = if slides { LayerKind::Sliding } else { LayerKind::Full };
        self.layer_kinds(&[LayerKind::Full, LayerKind::Sliding], |_| kind)
    }

    pub(crate) fn window(&self, kind: LayerKind) -> Result<Option<usize>> {
        (kind == LayerKind::Sliding).then(|| self.length("sliding_window")).transpose()
    }

    /// The settings of one layer, with what `per_layer_config` changes for it.
    pub(crate) fn of_layer(&self, index: usize, may_differ: &[&str]) -> Result<Self> {
        const KEY: &str = "per_layer_config";
        let mut config = self.clone();
        for (layer, changes) in self.get::<BTreeMap<String, Map<String, Value>>>(KEY)?.unwrap_or_default() {
            let layer: usize = layer.parse().map_err(|_| self.malformed(KEY, format!("has the layer `{layer}`")))?;
            for (key, value) in changes {
                if !may_differ.contains(&key.as_str()) {
                    return Err(self.refuse(format!("layers that differ in `{key}`"), KEY));
                } else if layer == index {
                    config.set(&key, value);
                }
            }
        }
        Ok(config)
    }

    /// Attention without biases.
    pub(crate) fn attention(&self) -> Result<AttentionShape> {
        const HEADS: &str = "num_attention_heads";
        let heads = self.size(HEADS)?;
        let kv_heads = match self.value("num_key_value_heads") {
            Some(_) => heads / self.quotient(HEADS, "num_key_value_heads")?,
            None => heads,
        };
        let head_dim = match self.value("head_dim") {
            Some(_) => self.size("head_dim")?,
            None => self.quotient("hidden_size", HEADS)?,
        };
        let output_name = "o_proj";
        Ok(AttentionShape {
            heads,
            kv_heads,
            head_dim,
            input_bias: false,
            output_bias: false,
            gated_queries: false,
            output_name,
        })
    }

    /// An MLP without biases, whose width is at `key`.
    pub(crate) fn mlp(&self, key: &str) -> Result<MlpShape> {
        let names = ["gate_proj", "up_proj", "down_proj"];
        Ok(MlpShape { width: self.size(key)?, activation: self.activation()?, bias: false, names })
    }

    pub(crate) fn activation(&self) -> Result<Activation> {
        match self.get::<String>("hidden_act")?.as_deref() {
            None | Some("silu" | "swish") => Ok(Activation::Silu),
            Some("gelu_new" | "gelu_pytorch_tanh" | "gelu_python_tanh" | "gelu_fast" | "gelu_accurate") => {
                Ok(Activation::GeluTanh)
            }
            Some(other) => Err(self.refuse(format!("the activation `{other}`"), "hidden_act")),
        }
    }

    /// For the recurrent blocks, whose convolutions are followed by the model's activation.
    pub(crate) fn check_silu(&self) -> Result<()> {
        match self.activation()? {
            Activation::Silu => Ok(()),
            _ => Err(self.refuse("recurrent layers with an activation other than SiLU", "hidden_act")),
        }
    }

    /// The number of experts, which is at `key`, and how many of them a token takes.
    pub(crate) fn experts(&self, key: &str) -> Result<(usize, usize)> {
        let count = self.size(key)?;
        Ok((count, self.at_most("num_experts_per_tok", count)?))
    }

    /// Refuses attention that no family's layers describe.
    pub(crate) fn check_attention(&self) -> Result<()> {
        let both_ways = self.value("use_bidirectional_attention").is_some_and(|value| value == true || value == "all");
        if both_ways {
            return Err(self.refuse("attention to later tokens", "use_bidirectional_attention"));
        }
        if self.get("is_causal")? == Some(false) {
            return Err(self.refuse("attention to later tokens", "is_causal"));
        }
        let context = self.stretched_context()?;
        if self.get::<usize>("attention_chunk_size")?.is_some_and(|chunk| chunk < context) {
            return Err(self.refuse("chunked attention", "attention_chunk_size"));
        }
        match self.optional_positive("attn_logit_softcapping")? {
            Some(_) => Err(self.refuse("capped attention scores", "attn_logit_softcapping")),
            None => Ok(()),
        }
    }
}
