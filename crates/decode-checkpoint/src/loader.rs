use std::path::{Path, PathBuf};
use std::time::Duration;

use decode_hub::Hub;

use crate::{Checkpoint, Error, Metadata, Progress, Result, Tokenizer, families, heads};

/// Opens checkpoints, with options. An option that is not set comes from the environment.
///
/// ```no_run
/// let checkpoint = decode_checkpoint::Loader::new()
///     .progress(|progress| eprint!("\r{}: {} MB", progress.file, progress.done >> 20))
///     .open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// # Ok::<(), decode_checkpoint::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Loader {
    hub: Hub,
    skips_head: bool,
}

/// What drafts for another model, and where it is: in a folder or a GGUF file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DraftFiles {
    /// A whole model, which [`Loader::open`] takes.
    Model(PathBuf),
    /// A trained head, which [`Checkpoint::with_head`] takes.
    Head(PathBuf),
}

impl Loader {
    /// A loader with the environment's settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a model gets the trained head that its files hold, or else the `mtp-` file beside its GGUF file. It does
    /// by default. With `false` no head is downloaded or read.
    #[must_use]
    pub fn head(self, is_wanted: bool) -> Self {
        Self { skips_head: !is_wanted, ..self }
    }

    /// Sets [`Hub::progress`].
    #[must_use]
    pub fn progress(self, report: impl FnMut(Progress) + 'static) -> Self {
        Self { hub: self.hub.progress(report), ..self }
    }

    /// Sets [`Hub::revision`].
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { hub: self.hub.revision(revision), ..self }
    }

    /// Sets [`Hub::cache`].
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { hub: self.hub.cache(folder), ..self }
    }

    /// Sets [`Hub::endpoint`].
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { hub: self.hub.endpoint(url), ..self }
    }

    /// Sets [`Hub::token`].
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { hub: self.hub.token(token), ..self }
    }

    /// Sets [`Hub::offline`].
    #[must_use]
    pub fn offline(self, offline: bool) -> Self {
        Self { hub: self.hub.offline(offline), ..self }
    }

    /// Sets [`Hub::timeout`].
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { hub: self.hub.timeout(timeout), ..self }
    }

    /// Opens a folder or a GGUF file, or else a hub id: from the cache if it is whole there, with no use of the network.
    /// `OWNER/REPO:Q4_K_M` names the GGUF file of that quantisation.
    pub fn open(self, id_or_folder: impl AsRef<Path>) -> Result<Checkpoint> {
        let name = id_or_folder.as_ref();
        let path = self.fetch_model(name)?;
        let checkpoint = Checkpoint::read(path, !self.skips_head)?;
        if self.skips_head || checkpoint.head().is_some() || !Self::names_gguf(name) {
            return Ok(checkpoint);
        }
        match self.hub.fetch_head_in_reach(name, decode_hub::Head::Mtp)? {
            // A whole model can have the mark in its name too.
            Some(beside) if heads::is_head(&beside).map_err(heads::refusal(&beside))? => checkpoint.with_head(beside),
            _ => Ok(checkpoint),
        }
    }

    /// Downloads a draft model or a trained head, and says which it is. A GGUF file can be of any architecture.
    pub fn fetch_draft(self, id_or_folder: impl AsRef<Path>) -> Result<DraftFiles> {
        let path = self.hub.fetch_weights_if(id_or_folder, |config| match heads::is_config_of_head(config) {
            true => Ok(()),
            false => Ok(families::check(config)?),
        })?;
        Ok(if heads::is_head(&path)? { DraftFiles::Head(path) } else { DraftFiles::Model(path) })
    }

    /// Opens only the tokenizer and chat template, so the model can be of any architecture and needs no weights.
    pub fn open_tokenizer(self, id_or_folder: impl AsRef<Path>) -> Result<Tokenizer> {
        let path = self.hub.fetch_tokenizer(id_or_folder.as_ref())?;
        Ok(Tokenizer::open(path)?)
    }

    /// Opens all but the layers, so the model can be of any architecture and needs no weights.
    pub fn open_metadata(self, id_or_folder: impl AsRef<Path>) -> Result<Metadata> {
        Metadata::read(&self.hub.fetch_tokenizer(id_or_folder.as_ref())?)
    }

    /// Downloads what [`open`](Self::open) would, and returns where it is: a folder, or a GGUF file (the first, if the
    /// model is split). A GGUF file is not read, so it can be of any architecture.
    pub fn fetch(self, id_or_folder: impl AsRef<Path>) -> Result<PathBuf> {
        self.fetch_model(id_or_folder.as_ref())
    }

    fn fetch_model(&self, name: &Path) -> Result<PathBuf> {
        // A head has no tokenizer, and the hub would report that first.
        if name.is_dir() && heads::is_head(name).unwrap_or(false) {
            return Err(Error::HeadAsModel { path: name.to_owned() });
        }
        Ok(self.hub.fetch_if(name, |config| match heads::is_config_of_head(config) {
            true => Err(Error::HeadAsModel { path: name.to_owned() }.into()),
            false => Ok(families::check(config)?),
        })?)
    }

    /// Whether [`fetch`](Self::fetch) would give a GGUF file. It uses no network.
    pub fn names_gguf(id_or_folder: impl AsRef<Path>) -> bool {
        Hub::names_gguf(id_or_folder)
    }
}
