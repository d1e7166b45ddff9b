//! Prompts that ask for the text between two others.

use decode_core::TokenId;

use crate::markers::{added_around, split, split_plain};
use crate::{Encoder, Result};

/// A token of such prompts, as llama.cpp finds it: by a GGUF file's keys, or else by its name.
pub(crate) struct Role {
    /// Each is the `ROLE` of a key `tokenizer.ggml.ROLE_token_id`.
    pub(crate) keys: &'static [&'static str],
    /// Separated by spaces.
    pub(crate) names: &'static str,
}

/// The prefix, the suffix and the middle.
pub(crate) const PARTS: [Role; 3] = [
    Role {
        keys: &["fim_pre", "prefix"],
        names: "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|>",
    },
    Role {
        keys: &["fim_suf", "suffix"],
        names: "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|>",
    },
    Role {
        keys: &["fim_mid", "middle"],
        names: "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|>",
    },
];

/// Padding, and the starts of another repository and of another file.
pub(crate) const BOUNDARIES: [Role; 3] = [
    Role { keys: &["fim_pad"], names: "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]" },
    Role { keys: &["fim_rep"], names: "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>" },
    Role { keys: &["fim_sep"], names: "<|file_sep|>" },
];

/// These end a middle, although a model that was tuned for chats may not list them as end tokens.
const ENDS_OF_DOCUMENTS: &str = "<|endoftext|> <|end_of_text|> <EOT> ▁<EOT> <file_sep> <|file_separator|>";

/// The tokens with which a model fills in the middle between two texts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FillTokens {
    /// Comes before the text that precedes the gap.
    pub prefix: TokenId,
    /// Comes before the text that follows the gap.
    pub suffix: TokenId,
    /// Asks for the text of the gap.
    pub middle: TokenId,
    /// These end that text, besides the model's own end tokens.
    pub ends: Vec<TokenId>,
}

impl FillTokens {
    /// The tokens for the prefix, the suffix and the middle, with the `ends` that `encoder` has.
    pub fn new(encoder: &(impl Encoder + ?Sized), [prefix, suffix, middle]: [TokenId; 3]) -> Self {
        let names = BOUNDARIES.iter().map(|role| role.names).chain([ENDS_OF_DOCUMENTS]);
        let ends = names.flat_map(|names| named(encoder, names)).collect();
        Self { prefix, suffix, middle, ends }
    }

    /// The prompt for the gap between `before` and `after`. In both, a marker's name stays text.
    pub fn prompt(&self, encoder: &(impl Encoder + ?Sized), before: &str, after: &str) -> Result<Vec<TokenId>> {
        let ([bos, _], markers) = (added_around(encoder)?, encoder.markers());
        // SentencePiece models saw a space added to the first text only.
        let (before, after) = (split(encoder, &markers, before, &[])?, split_plain(encoder, &markers, after)?);
        Ok([bos, vec![self.prefix], before, vec![self.suffix], after, vec![self.middle]].concat())
    }

    pub(crate) fn by_name(encoder: &(impl Encoder + ?Sized)) -> Option<Self> {
        let [prefix, suffix, middle] = PARTS.map(|role| named(encoder, role.names).first().copied());
        Some(Self::new(encoder, [prefix?, suffix?, middle?]))
    }
}

/// The added tokens that have one of these names.
fn named(encoder: &(impl Encoder + ?Sized), names: &str) -> Vec<TokenId> {
    let mut tokens = encoder.added_tokens();
    tokens.retain(|&token| names.split(' ').any(|name| encoder.bytes(token) == name.as_bytes()));
    tokens
}
