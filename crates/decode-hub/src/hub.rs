use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use decode_files::{Object, gguf};

use crate::cache::Repo;
#[cfg(feature = "download")]
use crate::download;
use crate::files::{self, Part};
use crate::name::HubName;
use crate::settings::Settings;
use crate::{Error, Refusal, Result};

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
    progress: Box<dyn FnMut(Progress)>,
    check: Box<Check>,
}

/// Says whether the model that a config describes is worth its weights.
pub(crate) type Check = dyn Fn(&Object) -> Result<(), Refusal>;

impl Hub {
    /// A hub with the environment's settings.
    pub fn new() -> Self {
        Self {
            settings: Settings::new(|name| std::env::var_os(name)),
            revision: None,
            progress: Box::new(|_| ()),
            check: Box::new(|_| Ok(())),
        }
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

    /// Finds a folder or a GGUF file, or else a hub id, and returns where the model is: a folder, or a GGUF file (the
    /// first, if the model is split). A model that is whole in the cache needs no network. `OWNER/REPO:Q4_K_M` names
    /// the GGUF file of that quantisation.
    pub fn fetch(self, id_or_folder: impl AsRef<Path>) -> Result<PathBuf> {
        self.fetch_if(id_or_folder, |_| Ok(()))
    }

    /// As [`fetch`](Self::fetch), but `check` sees `config.json` before any weights are downloaded, and can refuse them.
    pub fn fetch_if(
        mut self,
        id_or_folder: impl AsRef<Path>,
        check: impl Fn(&Object) -> Result<(), Refusal> + 'static,
    ) -> Result<PathBuf> {
        self.check = Box::new(check);
        self.locate(id_or_folder.as_ref(), Part::Everything)
    }

    /// As [`fetch`](Self::fetch), but a folder needs no weights, and none are downloaded for it.
    pub fn fetch_tokenizer(self, id_or_folder: impl AsRef<Path>) -> Result<PathBuf> {
        self.locate(id_or_folder.as_ref(), Part::Tokenizer)
    }

    /// Whether [`fetch`](Self::fetch) would give a GGUF file. It uses no network.
    pub fn names_gguf(id_or_folder: impl AsRef<Path>) -> bool {
        let path = id_or_folder.as_ref();
        gguf::is_gguf(path) || !path.exists() && HubName::parse(path).is_some_and(|name| name.quantisation.is_some())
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
        let name = HubName::parse(path).ok_or_else(|| Error::NoSuchPath { path: path.to_owned() })?;
        let cache = self.settings.cache.as_deref().ok_or(Error::NoCacheFolder)?;
        let repo = Repo::new(cache, name.id, self.revision.as_deref().unwrap_or("main"))?;
        if let Some(quantisation) = name.quantisation {
            return match repo.gguf(quantisation) {
                Some(file) => Ok(file),
                None => self.ask_hub(&repo, Wanted::Gguf(quantisation)).map_err(|failure| failure.error),
            };
        }
        match repo.commit().filter(|commit| repo.is_whole(commit, part)) {
            Some(commit) if repo.is_settled(&commit) => Ok(repo.snapshot(&commit)),
            Some(commit) => self.settle(&repo, &commit, part),
            None => {
                let may_be_path = self.revision.is_none() && name.may_be_path();
                self.ask_hub(&repo, Wanted::Checkpoint { revision: &repo.revision, part }).map_err(|failure| {
                    let is_mistyped = may_be_path && failure.found_nothing && !repo.exists();
                    if is_mistyped { Error::NoSuchPath { path: path.to_owned() } } else { failure.error }
                })
            }
        }
    }

    /// Adds to a whole snapshot the optional files that nobody has asked the hub for yet.
    fn settle(self, repo: &Repo, commit: &str, part: Part) -> Result<PathBuf> {
        let snapshot = repo.snapshot(commit);
        let Err(failure) = self.ask_hub(repo, Wanted::Checkpoint { revision: commit, part }) else {
            return Ok(snapshot);
        };
        // A cached model runs without the hub. But when the hub is there and fails, a chat must not run without the
        // template that it may have.
        let is_shut_out = failure.found_nothing || matches!(failure.error, Error::AccessDenied { .. });
        if is_shut_out || files::has_chat_template(&snapshot)? { Ok(snapshot) } else { Err(failure.error) }
    }

    #[cfg(feature = "download")]
    fn ask_hub(mut self, repo: &Repo, wanted: Wanted<'_>) -> Result<PathBuf, Failure> {
        if self.settings.offline {
            let error = repo.not_cached("offline mode is on; unset HF_HUB_OFFLINE to download it");
            return Err(Failure { error, found_nothing: true });
        }
        download::download(&self.settings, repo, wanted, &*self.check, &mut self.progress)
    }

    #[cfg(not(feature = "download"))]
    fn ask_hub(self, repo: &Repo, _: Wanted<'_>) -> Result<PathBuf, Failure> {
        drop((self.progress, self.check));
        let error = repo.not_cached(
            "this build cannot download; turn on the feature `hub` of decode-checkpoint, or `download` of decode-hub",
        );
        Err(Failure { error, found_nothing: true })
    }
}

/// What the hub is asked for.
#[cfg_attr(not(feature = "download"), allow(dead_code, reason = "only downloads read it"))]
pub(crate) enum Wanted<'a> {
    Checkpoint { revision: &'a str, part: Part },
    Gguf(&'a str),
}

/// Why the hub did not give it.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// The hub was not asked, could not be reached, or knows no such model.
    pub(crate) found_nothing: bool,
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
