//! What transformers' tokenizer classes supply where a checkpoint's files are silent.

/// The classes of the architectures that we run. Any other adds nothing to the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Plain,
    Gpt2,
    Llama,
    Qwen2,
}

impl Class {
    /// The class that `AutoTokenizer` picks.
    pub(crate) fn pick(declared: Option<&str>, model_type: Option<&str>, is_byte_level: bool) -> Self {
        match (declared.map(|name| name.trim_end_matches("Fast")), model_type) {
            // The class that checkpoints of these two types declare is not believed.
            (_, Some("qwen2")) => Self::Qwen2,
            (Some(_), Some("mistral")) => Self::Plain,
            (Some("LlamaTokenizer"), _) if !is_byte_level => Self::Llama,
            (Some("GPT2Tokenizer"), _) | (None, Some("gpt2")) => Self::Gpt2,
            (Some("Qwen2Tokenizer"), _) | (None, Some("qwen3")) => Self::Qwen2,
            _ => Self::Plain,
        }
    }

    pub(crate) fn default_tokens(self) -> &'static [(&'static str, &'static str)] {
        const END: &str = "<|endoftext|>";
        match self {
            Self::Plain => &[],
            Self::Gpt2 => &[("bos_token", END), ("eos_token", END), ("unk_token", END)],
            Self::Llama => &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")],
            Self::Qwen2 => &[("eos_token", END), ("unk_token", END), ("pad_token", END)],
        }
    }
}
