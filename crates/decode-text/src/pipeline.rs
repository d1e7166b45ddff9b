//! The tokenizer that `tokenizer.json` describes, completed by the files beside it.

use std::path::Path;
use std::sync::OnceLock;

use decode_core::{TokenId, TokenTable, Vocabulary};
use decode_files::{FileError, names, read_text};
use serde_json::json;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::processors::template::TemplateProcessing;
use tokenizers::{DecoderWrapper, ModelWrapper, NormalizerWrapper};

use crate::class::Class;
use crate::config::TokenizerConfig;
use crate::continuation::{Continuation, edited, set_added_space};
use crate::error::without_panic;
use crate::spelling::{self, Spelling};
use crate::tokenizer::Splitter;
use crate::{Error, Markers, Result, screen};

pub(crate) struct Pipeline {
    inner: tokenizers::Tokenizer,
    continuation: OnceLock<Option<Continuation>>,
    plain: OnceLock<Option<Continuation>>,
    strips_first_space: bool,
    pub(crate) class: Class,
    /// How many ids `tokenizer.json` itself has.
    pub(crate) listed_ids: usize,
}

impl Pipeline {
    pub(crate) fn read(folder: &Path, config: &TokenizerConfig) -> Result<(Self, TokenTable)> {
        let path = folder.join(names::TOKENIZER);
        let text = read_text(&path)?;
        screen::check(&text, &path)?;
        without_panic(|| Self::parse(&text, config, &path)).map_err(|problem| Error::malformed(&path, problem))?
    }

    fn parse(text: &str, config: &TokenizerConfig, path: &Path) -> Result<(Self, TokenTable)> {
        let malformed = |error| Error::malformed(path, error);
        let mut inner: tokenizers::Tokenizer = text.parse().map_err(malformed)?;
        drop_training_settings(&mut inner).map_err(malformed)?;
        let is_byte_level = Spelling::new(&inner, path)?.byte_level;
        let class = config.class(is_byte_level);
        match class {
            Class::Llama | Class::CodeLlama => use_llama_spaces(&mut inner, config, class).map_err(malformed)?,
            Class::Gpt2 | Class::Qwen2 if is_byte_level => {
                let adds_space = config.file.flag("add_prefix_space", false)?;
                let steps = edited(inner.get_pre_tokenizer(), |step| set_added_space(step, adds_space));
                inner.with_pre_tokenizer(steps.ok_or_else(|| malformed("its pre-tokenizer cannot be changed".into()))?);
            }
            _ => {}
        }
        let spelling = Spelling::new(&inner, path)?;

        let new_ids = add_tokens(&mut inner, config, class, path)?;
        if let Some(bos) = config.named_tokens(class).get("bos_token").filter(|_| class == Class::CodeLlama) {
            begin_with(&mut inner, bos.as_str().unwrap_or_default()).map_err(malformed)?;
        }
        inner.set_encode_special_tokens(config.file.flag("split_special_tokens", false)?);
        let table = spelling::table(&inner, &spelling, path)?;
        let listed_ids = new_ids.into_iter().min().map_or(table.vocab_size(), |first| first as usize);
        let (continuation, plain, strips_first_space) = (OnceLock::new(), OnceLock::new(), spelling.strips_first_space);
        Ok((Self { inner, continuation, plain, strips_first_space, class, listed_ids }, table))
    }

    fn split(&self, steps: &Option<Continuation>, text: &str) -> Option<Vec<TokenId>> {
        without_panic(|| steps.as_ref()?.split(self.inner.get_model(), text)).ok()?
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

/// transformers' Llama classes decide by their own settings where a space is added, whatever `tokenizer.json` says.
fn use_llama_spaces(
    tokenizer: &mut tokenizers::Tokenizer,
    config: &TokenizerConfig,
    class: Class,
) -> tokenizers::Result<()> {
    let adds_space = config.file.flag("add_prefix_space", true)?;
    let scheme = match (adds_space, class == Class::Llama && config.file.flag("legacy", false)?) {
        (false, _) => PrependScheme::Never,
        (true, false) => PrependScheme::First,
        (true, true) => PrependScheme::Always,
    };
    let decoder: DecoderWrapper = serde_json::from_value(json!({"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": u8::from(adds_space || class == Class::CodeLlama), "stop": 0},
    ]}))?;
    tokenizer.with_normalizer(None::<NormalizerWrapper>)?;
    tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false))).with_decoder(Some(decoder));
    Ok(())
}

/// Makes every prompt begin with `bos`, and with nothing else.
fn begin_with(tokenizer: &mut tokenizers::Tokenizer, bos: &str) -> tokenizers::Result<()> {
    let id = tokenizer.token_to_id(bos).ok_or("it lacks the `bos_token`")?;
    let adding = TemplateProcessing::builder().try_single(vec![bos, "$A"])?.special_tokens(vec![(bos, id)]).build()?;
    tokenizer.with_post_processor(Some(adding));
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
        let encode = || self.inner.encode_fast(text, add_special_tokens).map_err(|error| error.to_string());
        let encoding = without_panic(encode).and_then(|encoding| encoding);
        Ok(encoding.map_err(|cause| Error::Tokenize { cause })?.get_ids().to_vec())
    }

    fn continuation(&self, text: &str) -> Option<Vec<TokenId>> {
        self.split(self.continuation.get_or_init(|| Continuation::exact(&self.inner)), text)
    }

    fn plain(&self, text: &str, markers: &Markers) -> Option<Vec<TokenId>> {
        self.split(self.plain.get_or_init(|| Continuation::without(&self.inner, markers)), text)
    }

    fn added_tokens(&self) -> Vec<TokenId> {
        let mut tokens = Vec::from_iter(self.inner.get_added_vocabulary().get_added_tokens_decoder().keys().copied());
        tokens.sort_unstable();
        tokens
    }

    fn token(&self, name: &str) -> Option<TokenId> {
        self.inner.token_to_id(name)
    }

    fn strips_first_space(&self) -> bool {
        self.strips_first_space
    }

    fn decode(&self, tokens: &[TokenId], skip_special_tokens: bool) -> Option<String> {
        without_panic(|| self.inner.decode(tokens, skip_special_tokens)).ok()?.ok()
    }
}
