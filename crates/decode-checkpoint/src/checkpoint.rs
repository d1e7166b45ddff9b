use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode_core::TokenId;
use serde_json::Value;

use crate::json::Object;
use crate::source::files;
use crate::{Architecture, Loader, Result, Tokenizer};

/// A model's layers, tokenizer and end tokens. Opening one checks every shape, and reads no matrix.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    architecture: Architecture,
    tokenizer: Arc<Tokenizer>,
    end_tokens: Vec<TokenId>,
}

impl Checkpoint {
    /// Opens a folder, or a hub id such as `HuggingFaceTB/SmolLM2-135M-Instruct`. [`Loader`] has the options.
    pub fn open(id_or_folder: impl AsRef<Path>) -> Result<Self> {
        Loader::new().open(id_or_folder)
    }

    pub(crate) fn read(folder: PathBuf) -> Result<Self> {
        let config = Object::read(&folder.join(files::CONFIG))?;
        let architecture = Architecture::read(&config, &folder)?;
        let tokenizer = Tokenizer::read(&folder)?;

        let mut end_tokens = listed_end_tokens(&config)?;
        end_tokens.extend(listed_end_tokens(&Object::read_optional(&folder.join(files::GENERATION_CONFIG))?)?);
        if end_tokens.is_empty() {
            end_tokens.extend(tokenizer.eos());
        }
        // Small models often keep a larger one's default id, which they can never produce.
        end_tokens.retain(|&token| (token as usize) < architecture.vocab_size);
        end_tokens.sort_unstable();
        end_tokens.dedup();
        Ok(Self { folder, architecture, tokenizer: Arc::new(tokenizer), end_tokens })
    }

    /// The sizes, layers and weights.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The tokenizer, with its chat template.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// The ids that end generation, rising: every `eos_token_id` of `config.json` and `generation_config.json`, or
    /// the tokenizer's `eos_token` if they name none.
    pub fn end_tokens(&self) -> &[TokenId] {
        &self.end_tokens
    }

    /// The folder that holds the files: for a hub id, a snapshot in the cache.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

fn listed_end_tokens(config: &Object) -> Result<Vec<TokenId>> {
    const KEY: &str = "eos_token_id";
    match config.value(KEY) {
        Some(Value::Array(_)) => Ok(config.get(KEY)?.unwrap_or_default()),
        _ => Ok(config.get(KEY)?.into_iter().collect()),
    }
}
