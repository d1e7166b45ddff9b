mod cache;
pub(crate) mod files;
#[cfg(feature = "hub")]
mod hub;
mod settings;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::cache::Repo;
use self::files::Part;
use self::settings::Settings;
use crate::{Checkpoint, Error, Metadata, Result, Tokenizer, gguf};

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

/// Opens checkpoints, with options. An option that is not set comes from the environment.
///
/// ```no_run
/// let checkpoint = decode_checkpoint::Loader::new()
///     .progress(|progress| eprint!("\r{}: {} MB", progress.file, progress.done >> 20))
///     .open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// # Ok::<(), decode_checkpoint::Error>(())
/// ```
pub struct Loader {
    settings: Settings,
    revision: Option<String>,
    progress: Box<dyn FnMut(Progress)>,
}

impl Loader {
    /// A loader with the environment's settings.
    pub fn new() -> Self {
        Self { settings: Settings::new(|name| std::env::var_os(name)), revision: None, progress: Box::new(|_| ()) }
    }

    /// Calls `report` as each download starts and advances. A folder or a cached model never calls it.
    #[must_use]
    pub fn progress(self, report: impl FnMut(Progress) + 'static) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// The branch, tag or commit hash of a hub model. The default is `main`.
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

    /// Opens a folder or a GGUF file, or else a hub id: from the cache if it is whole there, with no use of the network.
    pub fn open(self, id_or_folder: impl AsRef<Path>) -> Result<Checkpoint> {
        Checkpoint::read(self.locate(id_or_folder.as_ref(), Part::Everything)?)
    }

    /// Opens only the tokenizer and chat template, so the model can be of any architecture and needs no weights.
    pub fn open_tokenizer(self, id_or_folder: impl AsRef<Path>) -> Result<Tokenizer> {
        let path = self.locate(id_or_folder.as_ref(), Part::Tokenizer)?;
        if path.is_file() { gguf::read_tokenizer(&path) } else { Tokenizer::read(&path) }
    }

    /// Opens all but the layers, so the model can be of any architecture and needs no weights.
    pub fn open_metadata(self, id_or_folder: impl AsRef<Path>) -> Result<Metadata> {
        Metadata::read(&self.locate(id_or_folder.as_ref(), Part::Tokenizer)?)
    }

    fn locate(self, path: &Path, part: Part) -> Result<PathBuf> {
        if path.is_dir() {
            if let Some(value) = self.revision {
                return Err(Error::BadSetting { name: "the revision", value, expected: "left out for a folder" });
            }
            return files::check(path, part).map(|()| path.to_owned());
        }
        if gguf::is_gguf(path) {
            return match self.revision {
                Some(value) => Err(Error::BadSetting { name: "the revision", value, expected: "left out for a file" }),
                None => Ok(path.to_owned()),
            };
        }
        if path.try_exists().map_err(Error::io(path))? {
            return Err(Error::NotAFolder { path: path.to_owned() });
        }
        let no_such_path = || Error::NoSuchPath { path: path.to_owned() };
        let id = path.to_str().filter(|name| is_hub_id(name)).ok_or_else(no_such_path)?;
        let cache = self.settings.cache.as_deref().ok_or(Error::NoCacheFolder)?;
        let repo = Repo::new(cache, id, self.revision.as_deref().unwrap_or("main"))?;
        if let Some(snapshot) = repo.whole_snapshot(part) {
            return Ok(snapshot);
        }
        // `models/smol` beside a folder `models`, or a bare `smol`, is more likely a mistyped path than an id.
        let may_be_path =
            self.revision.is_none() && id.split_once('/').is_none_or(|(owner, _)| Path::new(owner).is_dir());
        self.download(&repo, part).map_err(|error| match error {
            Error::NotFound { .. } | Error::NotCached { .. } | Error::AccessDenied { .. } | Error::Download { .. }
                if may_be_path && !repo.exists() =>
            {
                no_such_path()
            }
            error => error,
        })
    }

    #[cfg(feature = "hub")]
    fn download(mut self, repo: &Repo, part: Part) -> Result<PathBuf> {
        if self.settings.offline {
            return Err(repo.not_cached("offline mode is on; unset HF_HUB_OFFLINE to download it"));
        }
        hub::download(&self.settings, repo, part, &mut self.progress)
    }

    #[cfg(not(feature = "hub"))]
    fn download(self, repo: &Repo, _: Part) -> Result<PathBuf> {
        drop(self.progress);
        Err(repo.not_cached("this build cannot download; turn on the feature `hub` of decode-checkpoint"))
    }
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { cache, offline, .. } = &self.settings;
        f.debug_struct("Loader").field("cache", cache).field("offline", offline).finish_non_exhaustive()
    }
}

/// `owner/name`, or the bare `name` of the hub's oldest models.
fn is_hub_id(name: &str) -> bool {
    let is_part = |part: &str| files::is_plain_name(part) && !part.starts_with(['.', '-']) && !part.contains("--");
    let is_file = [".gguf", ".safetensors", ".json", ".bin"].iter().any(|ending| name.ends_with(ending));
    name.split('/').count() <= 2 && name.split('/').all(is_part) && !is_file
}
