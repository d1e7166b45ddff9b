//! The tokenizer that `tokenizer.json` describes, completed by the files beside it.

use std::path::Path;
use std::sync::OnceLock;

use decode_core::{TokenId, TokenTable, Vocabulary};
use decode_files::{names, read_text};
use serde_json::json;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{DecoderWrapper, ModelWrapper, NormalizerWrapper};

use crate::class::Class;
use crate::config::TokenizerConfig;
use crate::continuation::Continuation;
use crate::spelling::{self, Spelling};
use crate::tokenizer::Splitter;
use crate::{Error, Result};

pub(crate) struct Pipeline {
    inner: tokenizers::Tokenizer,
    continuation: OnceLock<Option<Continuation>>,
    strips_first_space: bool,
    pub(crate) class: Class,
    /// How many ids `tokenizer.json` itself has.
    pub(crate) listed_ids: usize,
}

impl Pipeline {
    pub(crate) fn read(folder: &Path, config: &TokenizerConfig) -> Result<(Self, TokenTable)> {
        let path = folder.join(names::TOKENIZER);
        let malformed = |error| Error::malformed(&path, error);
        let mut inner: tokenizers::Tokenizer = read_text(&path)?.parse().map_err(malformed)?;
        drop_training_settings(&mut inner).map_err(malformed)?;
        let class = config.class(Spelling::new(&inner, &path)?.byte_level);
        if class == Class::Llama {
            use_llama_spaces(&mut inner, config).map_err(malformed)?;
        }
        let spelling = Spelling::new(&inner, &path)?;

        let new_ids = add_tokens(&mut inner, config, class, &path)?;
        let table = spelling::table(&inner, &spelling, &path)?;
        let listed_ids = new_ids.into_iter().min().map_or(table.vocab_size(), |first| first as usize);
        let strips_first_space = spelling.strips_first_space;
        Ok((Self { inner, continuation: OnceLock::new(), strips_first_space, class, listed_ids }, table))
    }
}

/// These would silently cut or pad a prompt, or split it at random.
fn drop_training_settings(tokenizer: &mut tokenizers::Tokenizer) -> tokenizers::Result<()> {
    tokenizer.with_padding(None).with_truncation(None)?;
    if let ModelWrapper::BPE(model) = tokenizer.get_model()
        && model.dropout.is_some()
    {
        let mut model = model.clone();
        model.dropout = None;
        tokenizer.with_model(model);
    }
    Ok(())
}

/// transformers' Llama class decides by its own settings where a space is added, whatever `tokenizer.json` says.
fn use_llama_spaces(tokenizer: &mut tokenizers::Tokenizer, config: &TokenizerConfig) -> tokenizers::Result<()> {
    let adds_space = config.file.flag("add_prefix_space", true)?;
    let scheme = match (adds_space, config.file.flag("legacy", false)?) {
        (false, _) => PrependScheme::Never,
        (true, false) => PrependScheme::First,
        (true, true) => PrependScheme::Always,
    };
    let decoder: DecoderWrapper = serde_json::from_value(json!({"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": u8::from(adds_space), "stop": 0},
    ]}))?;
    tokenizer.with_normalizer(None::<NormalizerWrapper>)?;
    tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false))).with_decoder(Some(decoder));
    Ok(())
}

/// Adds the tokens that only the other files know, in transformers' order. Returns the ids that are new.
fn add_tokens(
    tokenizer: &mut tokenizers::Tokenizer,
    config: &TokenizerConfig,
    class: Class,
    path: &Path,
) -> Result<Vec<TokenId>> {
    let malformed = |error| Error::malformed(path, error);
    let special_tokens = config.special_tokens(class);
    let named = config.named_tokens(class);
    let mut listed = config.listed_tokens(&special_tokens)?;
    for token in &mut listed {
        token.special |= named.values().any(|content| *content == token.content);
    }
    let names = listed.iter().chain(&special_tokens).map(|token| token.content.clone());
    let new_names: Vec<String> = names.filter(|name| tokenizer.token_to_id(name).is_none()).collect();
    if !listed.is_empty() {
        tokenizer.add_tokens(listed).map_err(malformed)?;
    }

    for token in special_tokens {
        let added = tokenizer.get_added_vocabulary();
        if added.get_vocab().contains_key(&token.content) {
            continue;
        }
        // A name alone does not make an id that the model has no row for.
        let has_room = || config.model_rows().is_none_or(|rows| (tokenizer.get_vocab_size(true) as u64) < rows);
        if tokenizer.token_to_id(&token.content).is_some() || has_room() {
            tokenizer.add_tokens([token]).map_err(malformed)?;
        }
    }
    Ok(new_names.iter().filter_map(|name| tokenizer.token_to_id(name)).collect())
}

impl Splitter for Pipeline {
    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>> {
        let encoding = self.inner.encode_fast(text, add_special_tokens);
        Ok(encoding.map_err(|error| Error::Tokenize { cause: error.to_string() })?.get_ids().to_vec())
    }

    fn continuation(&self, text: &str) -> Option<Vec<TokenId>> {
        self.continuation.get_or_init(|| Continuation::new(&self.inner)).as_ref()?.split(self.inner.get_model(), text)
    }

    fn token(&self, name: &str) -> Option<TokenId> {
        self.inner.token_to_id(name)
    }

    fn strips_first_space(&self) -> bool {
        self.strips_first_space
    }

    fn decode(&self, tokens: &[TokenId], skip_special_tokens: bool) -> Option<String> {
        self.inner.decode(tokens, skip_special_tokens).ok()
    }
}
