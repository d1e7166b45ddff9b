use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use decode_files::gguf::is_gguf;
use decode_files::{FileError, Object};

use crate::cache::Repo;
use crate::files::{self, Part};
use crate::gguf::first_part;
use crate::name::HubName;
use crate::search::{Check, Search};
use crate::settings::Settings;
use crate::{Error, Head, Refusal, Result};

/// How far a download has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The file's name, such as `model.safetensors`.
    pub file: String,
    /// The bytes of it that have arrived.
    pub done: u64,
    /// Its size, if that is known.
    pub total: Option<u64>,
}

/// Finds models, on disk or on the hub. An option that is not set comes from the environment.
pub struct Hub {
    settings: Settings,
    revision: Option<String>,
    progress: RefCell<Box<dyn FnMut(Progress)>>,
}

impl Hub {
    /// A hub with the environment's settings.
    pub fn new() -> Self {
        let settings = Settings::new(|name| std::env::var_os(name));
        Self { settings, revision: None, progress: RefCell::new(Box::new(|_| ())) }
    }

    /// Calls `report` as each download starts and advances. A folder or a cached model never calls it.
    #[must_use]
    pub fn progress(self, report: impl FnMut(Progress) + 'static) -> Self {
        Self { progress: RefCell::new(Box::new(report)), ..self }
    }

    /// The branch, tag or commit hash of a hub model. The hub is asked what a branch or a tag is now, so `main` updates
    /// a cached model. Without a revision, `main` is used as it is cached.
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// The hub cache, in place of `HF_HUB_CACHE`.
    #[must_use]
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.cache = Some(folder.into());
        self
    }

    /// The hub's URL, in place of `HF_ENDPOINT`.
    #[must_use]
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.settings.endpoint = url.into();
        self
    }

    /// The access token, in place of `HF_TOKEN` and the token file. An empty one sends none.
    #[must_use]
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.settings.token = Some(token.into());
        self
    }

    /// Whether downloads are forbidden, in place of `HF_HUB_OFFLINE`.
    #[must_use]
    pub fn offline(mut self, offline: bool) -> Self {
        self.settings.offline = offline;
        self
    }

    /// How long the hub may stay silent, in place of `HF_HUB_DOWNLOAD_TIMEOUT`. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout.as_secs_f64().to_string();
        self
    }

    /// How long a request is tried again while the hub is busy or the connection breaks. The default is 20 seconds.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Finds a folder or a GGUF file, or else a hub id, and returns where the model is: a folder, or a GGUF file (the
    /// first, if the model is split). A model that is whole in the cache needs no network. `OWNER/REPO:Q4_K_M` names
    /// the GGUF file of that quantisation.
    pub fn fetch(&self, id_or_folder: impl AsRef<Path>) -> Result<PathBuf> {
        self.fetch_if(id_or_folder, |_| Ok(()))
    }

    /// As [`fetch`](Self::fetch), but `check` sees `config.json` before any weights are downloaded, and can refuse them.
    pub fn fetch_if(
        &self,
        id_or_folder: impl AsRef<Path>,
        check: impl Fn(&Object) -> Result<(), Refusal>,
    ) -> Result<PathBuf> {
        self.locate(id_or_folder.as_ref(), Part::Everything, &check)
    }

    /// As [`fetch_if`](Self::fetch_if), but a folder needs no tokenizer, since a trained head has none.
    pub fn fetch_weights_if(
        &self,
        id_or_folder: impl AsRef<Path>,
        check: impl Fn(&Object) -> Result<(), Refusal>,
    ) -> Result<PathBuf> {
        self.locate(id_or_folder.as_ref(), Part::Weights, &check)
    }

    /// As [`fetch`](Self::fetch), but a folder needs no weights, and none are downloaded for it.
    pub fn fetch_tokenizer(&self, id_or_folder: impl AsRef<Path>) -> Result<PathBuf> {
        self.locate(id_or_folder.as_ref(), Part::Tokenizer, &|_| Ok(()))
    }

    /// Fetches a GGUF model, and returns the file of the trained head that lies beside it, if there is one. A folder or a
    /// safetensors checkpoint has none.
    pub fn fetch_head(&self, id_or_file: impl AsRef<Path>, head: Head) -> Result<Option<PathBuf>> {
        self.locate_head(id_or_file.as_ref(), head, true)
    }

    /// As [`fetch_head`](Self::fetch_head), but a head that is not cached is left out if the hub is out of reach or
    /// shuts us out. So a cached model still opens.
    pub fn fetch_head_in_reach(&self, id_or_file: impl AsRef<Path>, head: Head) -> Result<Option<PathBuf>> {
        self.locate_head(id_or_file.as_ref(), head, false)
    }

    fn locate_head(&self, path: &Path, head: Head, is_needed: bool) -> Result<Option<PathBuf>> {
        if self.is_local(path)? {
            return Ok(path.is_file().then(|| head_beside(path, head)).flatten());
        }
        let name = HubName::parse(path).ok_or_else(|| Error::NoSuchPath { path: path.to_owned() })?;
        let Some(quantisation) = name.quantisation else { return Ok(None) };
        let mut search = self.search(name.id)?;
        let model = search.gguf(quantisation)?;
        match search.head(&model, head) {
            Err(failure) if !is_needed && failure.is_shut_out() => Ok(None),
            found => Ok(found?),
        }
    }

    /// Whether [`fetch`](Self::fetch) would give a GGUF file. It uses no network.
    pub fn names_gguf(id_or_folder: impl AsRef<Path>) -> bool {
        let path = id_or_folder.as_ref();
        is_gguf(path) || !path.exists() && HubName::parse(path).is_some_and(|name| name.quantisation.is_some())
    }

    fn locate(&self, path: &Path, part: Part, check: Check<'_>) -> Result<PathBuf> {
        if self.is_local(path)? {
            return if path.is_dir() { files::check(path, part).map(|()| path.to_owned()) } else { first_part(path) };
        }
        let no_such_path = || Error::NoSuchPath { path: path.to_owned() };
        let name = HubName::parse(path).ok_or_else(no_such_path)?;
        let may_be_path = self.revision.is_none() && name.may_be_path();
        let mut search = self.search(name.id)?;
        if let Some(quantisation) = name.quantisation {
            let file = search.gguf(quantisation)?;
            return Ok(search.repo.path(&file));
        }
        search.checkpoint(part, check).map_err(|failure| {
            let is_mistyped = may_be_path && failure.found_nothing() && !search.repo.exists();
            if is_mistyped { no_such_path() } else { failure.error }
        })
    }

    /// Whether `path` is a folder or a GGUF file. Any other thing that is there is an error.
    fn is_local(&self, path: &Path) -> Result<bool> {
        if !path.is_dir() && !is_gguf(path) {
            let exists = path.try_exists().map_err(Error::io(path))?;
            return if exists { Err(Error::NotAFolder { path: path.to_owned() }) } else { Ok(false) };
        }
        let expected = if path.is_dir() { "left out for a folder" } else { "left out for a file" };
        self.revision.clone().map_or(Ok(true), |value| Err(Error::BadSetting { name: "the revision", value, expected }))
    }

    fn search(&self, id: &str) -> Result<Search<'_>> {
        let cache = self.settings.cache.as_deref().ok_or(Error::NoCacheFolder)?;
        let repo = Repo::new(cache, id, self.revision.as_deref().unwrap_or("main"))?;
        let updates = self.revision.is_some() && !repo.is_pinned();
        Ok(Search { repo, updates, settings: self.settings.clone(), progress: &self.progress })
    }
}

/// The head for a GGUF file, among the files of its folder.
fn head_beside(model: &Path, head: Head) -> Option<PathBuf> {
    let folder = model.with_file_name(".").read_dir().ok()?;
    let files: Vec<_> = folder.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    Some(model.with_file_name(head.choose(&files, model.file_name()?.to_str()?, false)?.first()?))
}

impl Default for Hub {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { cache, offline, .. } = &self.settings;
        f.debug_struct("Hub").field("cache", cache).field("offline", offline).finish_non_exhaustive()
    }
}
