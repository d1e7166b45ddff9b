pub(crate) mod files;

use std::path::{Path, PathBuf};

use self::files::Part;
use crate::{Checkpoint, Error, Result, Tokenizer};

/// How far a download has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The file's name, such as `model.safetensors`.
    pub file: String,
    /// The bytes of it that have arrived.
    pub done: u64,
    /// Its size, if the hub gave one.
    pub total: Option<u64>,
}

/// Opens checkpoints, with options.
#[derive(Default)]
pub struct Loader {
    progress: Option<Box<dyn FnMut(Progress)>>,
}

impl std::fmt::Debug for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Loader").finish_non_exhaustive()
    }
}

impl Loader {
    /// A loader with the environment's settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `report` as each download advances.
    #[must_use]
    pub fn progress(mut self, report: impl FnMut(Progress) + 'static) -> Self {
        self.progress = Some(Box::new(report));
        self
    }

    /// Opens a folder or a cached hub id.
    pub fn open(self, id_or_folder: impl AsRef<Path>) -> Result<Checkpoint> {
        Checkpoint::read(self.locate(id_or_folder.as_ref(), Part::Everything)?)
    }

    /// Opens only the tokenizer and chat template.
    pub fn open_tokenizer(self, id_or_folder: impl AsRef<Path>) -> Result<Tokenizer> {
        Tokenizer::read(&self.locate(id_or_folder.as_ref(), Part::Tokenizer)?)
    }

    fn locate(self, path: &Path, part: Part) -> Result<PathBuf> {
        let mut folder = path.to_owned();
        if !folder.is_dir() {
            let name = format!(".cache/huggingface/hub/models--{}", path.display().to_string().replace('/', "--"));
            let repo = std::env::home_dir().ok_or(Error::NoCacheFolder)?.join(name);
            let commit = std::fs::read_to_string(repo.join("refs/main"));
            folder = repo.join("snapshots").join(commit.map_err(|_| Error::NoSuchPath { path: folder })?);
        }
        files::check(&folder, part).map(|()| folder)
    }
}
