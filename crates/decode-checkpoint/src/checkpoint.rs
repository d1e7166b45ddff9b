use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode_core::TokenId;
use decode_files::{Object, names};
use serde_json::{Map, Value};

use crate::config::Config;
use crate::weights::Tensors;
use crate::{Architecture, Error, Loader, Metadata, Result, Tokenizer, gguf};

/// A model's layers, tokenizer and end tokens. Opening one checks every shape, and keeps no matrix in memory.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    architecture: Architecture,
    metadata: Metadata,
}

impl Checkpoint {
    /// Opens a folder, a GGUF file, or a hub id such as `HuggingFaceTB/SmolLM2-135M-Instruct`. [`Loader`] has the
    /// options.
    pub fn open(id_or_folder: impl AsRef<Path>) -> Result<Self> {
        Loader::new().open(id_or_folder)
    }

    /// Reads a folder or a GGUF file.
    pub(crate) fn read(path: PathBuf) -> Result<Self> {
        if path.is_file() {
            let (architecture, metadata) = gguf::read(&path)?;
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            return Ok(Self { folder: folder.to_owned(), architecture, metadata });
        }
        let config = Object::read(&path.join(names::CONFIG))?;
        let architecture = read_layers(&config, &path)?;
        let metadata = Metadata::read_folder(&path, &config, Some(architecture.vocab_size))?;
        Ok(Self { folder: path, architecture, metadata })
    }

    /// The sizes, layers and weights.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The tokenizer, with its chat template.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        self.metadata.tokenizer()
    }

    /// The ids that end generation, rising. [`Metadata::end_tokens`] says how they are found.
    pub fn end_tokens(&self) -> &[TokenId] {
        self.metadata.end_tokens()
    }

    /// The model's own defaults for generation. [`Metadata::generation_config`] says how they are found.
    pub fn generation_config(&self) -> &Map<String, Value> {
        self.metadata.generation_config()
    }

    /// The folder that holds the files: for a hub id, a snapshot in the cache.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

fn read_layers(json: &Object, folder: &Path) -> Result<Architecture> {
    // transformers would change the weights as it loads them.
    let adapter = names::ADAPTER_CONFIG;
    if folder.join(adapter).symlink_metadata().is_ok() {
        return Err(Error::unsupported(format!("an adapter that is not merged into its weights (`{adapter}`)")));
    }
    let (family, config) = Config::from_json(json)?;
    family.place(&config, Tensors::in_folder(folder)?)
}
