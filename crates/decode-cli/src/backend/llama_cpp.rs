use std::path::Path;

use anyhow::Result;
use decode_checkpoint::Message;
use decode_core::TokenId;
use decode_llama_cpp::{LlamaCppModel, LlamaCppOptions, Tokenizer};

use super::{Encoder, Loaded, Options};

pub(super) fn load(path: &Path, options: &Options) -> Result<Loaded> {
    let mut settings = LlamaCppOptions::new();
    if let Some(threads) = options.threads {
        settings = settings.threads(threads.into());
    }
    if let Some(layers) = options.gpu_layers {
        settings = settings.gpu_layers(layers);
    }
    if let Some(tokens) = options.context {
        settings = settings.context(tokens);
    }
    let model = LlamaCppModel::open_with(path, &settings)?;
    Ok(Loaded { encoder: model.tokenizer().clone(), end_tokens: model.end_tokens().to_vec(), model: Box::new(model) })
}

impl Encoder for Tokenizer {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        Ok(self.encode(text)?)
    }

    fn has_chat_template(&self) -> bool {
        self.has_chat_template()
    }

    fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>> {
        Ok(self.encode_chat(messages)?)
    }
}
