use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode_core::TokenId;
use decode_files::{FileError, Object, names};
use serde_json::{Map, Value};

use crate::config::Config;
use crate::families::Family;
use crate::heads::{self, mtp};
use crate::weights::Tensors;
use crate::{Architecture, Error, Head, Loader, Metadata, Result, Tokenizer, gguf};

/// A model's layers, tokenizer and end tokens. Opening one checks every shape, and keeps no matrix in memory.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    layers: Layers,
    metadata: Metadata,
}

/// A model, and the trained head that goes with it.
#[derive(Clone, Debug)]
pub(crate) struct Layers {
    pub(crate) model: Architecture,
    head: Option<Head>,
}

impl Checkpoint {
    /// Opens a folder, a GGUF file, or a hub id such as `HuggingFaceTB/SmolLM2-135M-Instruct`. [`Loader`] has the
    /// options.
    pub fn open(id_or_folder: impl AsRef<Path>) -> Result<Self> {
        Loader::new().open(id_or_folder)
    }

    /// Reads a folder or a GGUF file.
    pub(crate) fn read(path: PathBuf, wants_head: bool) -> Result<Self> {
        if path.is_file() {
            let (layers, metadata) = gguf::read(&path, wants_head)?;
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            return Ok(Self { folder: folder.to_owned(), layers, metadata });
        }
        let config = Object::read(&path.join(names::CONFIG))?;
        let layers = read_layers(&config, &path, wants_head)?;
        let metadata = Metadata::read_folder(&path, &config, Some(layers.model.vocab_size))?;
        Ok(Self { folder: path, layers, metadata })
    }

    /// The model with the trained head that a folder or a GGUF file holds, in place of any that it has.
    /// [`Loader::fetch_draft`] finds one on the hub. A head that was made for another model is refused.
    pub fn with_head(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let none = || Error::BadHead { path: path.to_owned(), problem: "there is none in it".into() };
        let head = heads::read(path, self.architecture())?.ok_or_else(none)?;
        Ok(Self { layers: Layers { head: Some(head), ..self.layers }, ..self })
    }

    /// The sizes, layers and weights.
    pub fn architecture(&self) -> &Architecture {
        &self.layers.model
    }

    /// The trained head that guesses the model's later tokens, if it has one.
    pub fn head(&self) -> Option<&Head> {
        self.layers.head.as_ref()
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

impl Layers {
    /// Gives each tensor of the files at `path` its place.
    pub(crate) fn read(
        path: &Path,
        family: &Family,
        config: &Config,
        mut tensors: Tensors,
        wants_head: bool,
    ) -> Result<Self> {
        if mtp::is_alone(tensors.names()) {
            return Err(Error::HeadAsModel { path: path.to_owned() });
        }
        let of_head = mtp::take(config, &mut tensors)?.filter(|_| wants_head);
        let model = family.place(config, tensors)?;
        let head = of_head.map(|tensors| mtp::read(family, config, tensors, &model)).transpose();
        Ok(Self { head: head.map_err(heads::refusal(path))?, model })
    }
}

fn read_layers(json: &Object, folder: &Path, wants_head: bool) -> Result<Layers> {
    // transformers would change the weights as it loads them.
    let adapter = names::ADAPTER_CONFIG;
    if folder.join(adapter).symlink_metadata().is_ok() {
        return Err(Error::unsupported(format!("an adapter that is not merged into its weights (`{adapter}`)")));
    }
    if heads::is_config_of_head(json) {
        return Err(Error::HeadAsModel { path: folder.to_owned() });
    }
    let (family, config) = Config::from_json(json)?;
    Layers::read(folder, family, &config, Tensors::in_folder(folder)?, wants_head)
}
