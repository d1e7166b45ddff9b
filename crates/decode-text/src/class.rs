//! What transformers' tokenizer classes supply where a checkpoint's files are silent.

/// The classes of the architectures that we run. Any other adds nothing to the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Plain,
    CodeLlama,
    Gemma,
    Gpt2,
    Llama,
    /// Also that of Qwen3.5, which differs only in a rule that `tokenizer.json` repeats.
    Qwen2,
}

impl Class {
    /// The class that `AutoTokenizer` picks.
    pub(crate) fn pick(declared: Option<&str>, model_type: Option<&str>, is_byte_level: bool) -> Self {
        let model_type = model_type.unwrap_or_default();
        let is_any = |families: &[&str]| families.iter().any(|family| model_type.starts_with(family));
        match declared.map(|name| name.trim_end_matches("Fast")) {
            // The class that checkpoints of these types declare is not believed.
            _ if ["qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text"].contains(&model_type) => Self::Qwen2,
            _ if is_any(&["granite", "mistral", "ministral", "mixtral", "phi3"]) => Self::Plain,
            Some("CodeLlamaTokenizer") if !is_byte_level => Self::CodeLlama,
            Some("LlamaTokenizer") if !is_byte_level => Self::Llama,
            Some("GemmaTokenizer") if !is_byte_level => Self::Gemma,
            Some("GPT2Tokenizer") => Self::Gpt2,
            Some("Qwen2Tokenizer" | "Qwen3_5Tokenizer") => Self::Qwen2,
            None if is_any(&["gemma3"]) && !is_byte_level => Self::Gemma,
            None if model_type == "gpt2" => Self::Gpt2,
            None if is_any(&["qwen3"]) => Self::Qwen2,
            _ => Self::Plain,
        }
    }

    /// The names of special tokens, such as `eos_token`, with their text.
    pub(crate) fn default_tokens(self) -> &'static [(&'static str, &'static str)] {
        const END: &str = "<|endoftext|>";
        match self {
            Self::Plain => &[],
            Self::CodeLlama => &[
                ("bos_token", "<s>"),
                ("eos_token", "</s>"),
                ("unk_token", "<unk>"),
                ("prefix_token", "▁<PRE>"),
                ("middle_token", "▁<MID>"),
                ("suffix_token", "▁<SUF>"),
                ("eot_token", "▁<EOT>"),
            ],
            Self::Gemma => &[
                ("bos_token", "<bos>"),
                ("eos_token", "<eos>"),
                ("unk_token", "<unk>"),
                ("pad_token", "<pad>"),
                ("mask_token", "<mask>"),
            ],
            Self::Gpt2 => &[("bos_token", END), ("eos_token", END), ("unk_token", END)],
            Self::Llama => &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")],
            Self::Qwen2 => &[("eos_token", END), ("unk_token", END), ("pad_token", END)],
        }
    }
}
