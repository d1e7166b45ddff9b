use std::path::{Path, PathBuf};
use std::time::Duration;

use decode_hub::Hub;

use crate::{Checkpoint, Metadata, Progress, Result, Tokenizer, families};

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
}

impl Loader {
    /// A loader with the environment's settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`Hub::progress`].
    #[must_use]
    pub fn progress(self, report: impl FnMut(Progress) + 'static) -> Self {
        Self { hub: self.hub.progress(report) }
    }

    /// Sets [`Hub::revision`].
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { hub: self.hub.revision(revision) }
    }

    /// Sets [`Hub::cache`].
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { hub: self.hub.cache(folder) }
    }

    /// Sets [`Hub::endpoint`].
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { hub: self.hub.endpoint(url) }
    }

    /// Sets [`Hub::token`].
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { hub: self.hub.token(token) }
    }

    /// Sets [`Hub::offline`].
    #[must_use]
    pub fn offline(self, offline: bool) -> Self {
        Self { hub: self.hub.offline(offline) }
    }

    /// Sets [`Hub::timeout`].
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { hub: self.hub.timeout(timeout) }
    }

    /// Opens a folder or a GGUF file, or else a hub id: from the cache if it is whole there, with no use of the network.
    /// `OWNER/REPO:Q4_K_M` names the GGUF file of that quantisation.
    pub fn open(self, id_or_folder: impl AsRef<Path>) -> Result<Checkpoint> {
        Checkpoint::read(self.fetch(id_or_folder.as_ref())?)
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
        Ok(self.hub.fetch_if(id_or_folder, |config| Ok(families::check(config)?))?)
    }

    /// Whether [`fetch`](Self::fetch) would give a GGUF file. It uses no network.
    pub fn names_gguf(id_or_folder: impl AsRef<Path>) -> bool {
        Hub::names_gguf(id_or_folder)
    }
}
