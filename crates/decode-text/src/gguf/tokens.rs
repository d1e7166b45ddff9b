//! The list of tokens, and the roles that llama.cpp gives them: by the file's keys, and by their names.

use std::collections::HashMap;

use decode_core::TokenId;
use decode_files::{FileError, Object};

use crate::fill::{BOUNDARIES, PARTS, Role};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    ByteLevel,
    /// BPE over characters, as in Gemma 4.
    Characters,
    SentencePiece,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A piece of text, in the scheme's spelling.
    Normal,
    /// A special token.
    Control,
    /// Text that is one token wherever it occurs.
    UserDefined,
    /// One byte, named as `<0x0A>`.
    Byte,
    /// Padding, which stands for no text.
    Unused,
}

pub(super) struct Tokens {
    pub(super) scheme: Scheme,
    pub(super) names: Vec<String>,
    pub(super) kinds: Vec<Kind>,
    pub(super) ids: HashMap<String, TokenId>,
    pub(super) bos: Option<TokenId>,
    pub(super) eos: Option<TokenId>,
    /// The prefix, the suffix and the middle of a fill-in-the-middle prompt.
    pub(super) fill: [Option<TokenId>; 3],
    /// Those that end generation.
    pub(super) ends: Vec<TokenId>,
}

/// Names that end generation whatever the keys say, as files often list only one of a model's end tokens.
const END_NAMES: [&str; 24] = [
    "</s>",
    "<EOT>",
    "_<EOT>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<eos>",
    "<turn|>",
    "<|call|>",
    "<|calls|>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|eot|>",
    "<|flush|>",
    "<|ifm|im_end|>",
    "<|im_end|>",
    "<|return|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
    "[EOS]",
    "[EOT]",
    "[e~[",
];

impl Tokens {
    pub(super) fn read(keys: &mut Object) -> Result<Self> {
        let scheme = match keys.require::<String>("tokenizer.ggml.model")?.as_str() {
            "gemma4" => Scheme::Characters,
            "gpt2" if keys.get::<String>("tokenizer.ggml.pre")?.is_some_and(|pre| pre == "gemma4") => {
                Scheme::Characters
            }
            "gpt2" => Scheme::ByteLevel,
            "llama" => Scheme::SentencePiece,
            "none" | "no_vocab" => return Err(keys.malformed("it holds no tokenizer").into()),
            other => return Err(Error::needs_llama_cpp(format!("the tokenizer `{other}` (`tokenizer.ggml.model`)"))),
        };
        let mut names: Vec<String> = keys.take("tokenizer.ggml.tokens")?;
        if names.is_empty() {
            return Err(keys.malformed("`tokenizer.ggml.tokens` is empty").into());
        }
        let mut ids = HashMap::with_capacity(names.len());
        for (id, name) in (0..).zip(&mut names) {
            if name.is_empty() {
                *name = format!("[EMPTY_{id}]");
            }
            if ids.insert(name.clone(), id).is_some() {
                return Err(keys.malformed(format!("the token {name:?} is listed twice")).into());
            }
        }
        let types = per_token(keys, "tokenizer.ggml.token_type", names.len(), 1)?;
        let kinds = types.into_iter().map(Kind::from_type).collect();

        let mut tokens = Self { scheme, names, kinds, ids, bos: None, eos: None, fill: [None; 3], ends: Vec::new() };
        // SentencePiece has these two at fixed places.
        let usual = |id: TokenId| (scheme == Scheme::SentencePiece && (id as usize) < tokens.len()).then_some(id);
        let (bos, eos) = (tokens.keyed(keys, "bos")?.or(usual(1)), tokens.keyed(keys, "eos")?.or(usual(2)));
        (tokens.bos, tokens.eos) = (bos, eos);
        tokens.find_fill_tokens(keys)?;
        tokens.find_ends(keys)?;
        Ok(tokens)
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    pub(super) fn id(&self, name: &str) -> Option<TokenId> {
        self.ids.get(name).copied()
    }

    /// The token that the keys give a role, such as `bos`. Converters write an id out of range for none.
    pub(super) fn keyed(&self, keys: &Object, role: &str) -> Result<Option<TokenId>> {
        let id = keys.get::<i64>(&format!("tokenizer.ggml.{role}_token_id"))?;
        Ok(id.and_then(|id| TokenId::try_from(id).ok()).filter(|&id| (id as usize) < self.len()))
    }

    /// Gives a kind to the token of this name, if there is one.
    fn mark(&mut self, name: &str, kind: Kind) -> Option<TokenId> {
        let id = self.id(name)?;
        self.kinds[id as usize] = kind;
        Some(id)
    }

    fn find_fill_tokens(&mut self, keys: &Object) -> Result<()> {
        for (part, role) in PARTS.iter().enumerate() {
            self.fill[part] = self.find(keys, role)?;
        }
        for role in &BOUNDARIES {
            let token = self.find(keys, role)?;
            self.ends.extend(token);
        }
        Ok(())
    }

    fn find(&mut self, keys: &Object, role: &Role) -> Result<Option<TokenId>> {
        let mut token = None;
        for key in role.keys {
            token = self.keyed(keys, key)?.or(token);
        }
        Ok(token.or_else(|| role.names.split(' ').find_map(|name| self.mark(name, Kind::Control))))
    }

    fn find_ends(&mut self, keys: &Object) -> Result<()> {
        let by_name = END_NAMES.map(|name| self.mark(name, Kind::Control));
        let by_key = [self.eos, self.keyed(keys, "eot")?, self.keyed(keys, "eom")?];
        self.ends.extend(by_name.into_iter().chain(by_key).flatten());

        // In the Harmony chat format these mark the parts of one answer, and are shown.
        for name in ["<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"] {
            self.mark(name, Kind::UserDefined);
        }
        let has_any = |names: [&str; 2]| names.iter().any(|name| self.ids.contains_key(*name));
        let is_harmony = has_any(["<|call|>", "<|calls|>"]) && has_any(["<|return|>", "<|flush|>"]);
        // Beside these, `</s>` is only the HTML tag.
        let has_html_tag = has_any(["<|tool_response>", "<rfl:parameter name=\""]);
        for (applies, name, kind) in [(is_harmony, "<|end|>", Kind::UserDefined), (has_html_tag, "</s>", Kind::Normal)]
        {
            if applies && let Some(id) = self.mark(name, kind) {
                self.ends.retain(|&end| end != id);
            }
        }
        Ok(())
    }
}

impl Kind {
    fn from_type(token_type: i32) -> Self {
        match token_type {
            1 => Self::Normal,
            2 | 3 => Self::Control,
            4 => Self::UserDefined,
            6 => Self::Byte,
            _ => Self::Unused,
        }
    }
}

/// An optional array with a number for each token.
pub(super) fn per_token<T>(keys: &Object, key: &str, count: usize, default: T) -> Result<Vec<T>>
where
    T: serde::de::DeserializeOwned + Clone,
{
    let mut numbers = keys.get(key)?.unwrap_or_else(|| vec![default; count]);
    if numbers.len() < count {
        return Err(keys.malformed(format!("`{key}` has {} items for {count} tokens", numbers.len())).into());
    }
    numbers.truncate(count);
    Ok(numbers)
}
