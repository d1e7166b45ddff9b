//! The hub cache: `refs/<revision>` names a commit, and `snapshots/<commit>/<file>` links to `blobs/<etag>`.
//! An empty `.no_exist/<commit>/<file>` says that the model has no such file.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files::{self, Part};
use crate::quantisation;
use crate::{Error, Result};

/// One revision of one model in the cache.
pub(crate) struct Repo {
    pub(crate) id: String,
    pub(crate) revision: String,
    pub(crate) cache: PathBuf,
}

impl Repo {
    pub(crate) fn new(cache: &Path, id: &str, revision: &str) -> Result<Self> {
        if !files::is_plain_path(revision) {
            let expected = "a branch, a tag or a commit hash";
            return Err(Error::BadSetting { name: "the revision", value: revision.into(), expected });
        }
        Ok(Self { id: id.into(), revision: revision.into(), cache: cache.to_owned() })
    }

    pub(crate) fn folder_name(&self) -> String {
        format!("models--{}", self.id.replace('/', "--"))
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.cache.join(self.folder_name())
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder().is_dir()
    }

    pub(crate) fn reference(&self) -> PathBuf {
        self.folder().join("refs").join(&self.revision)
    }

    pub(crate) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder().join("snapshots").join(commit)
    }

    pub(crate) fn absence_mark(&self, commit: &str, file: &str) -> PathBuf {
        self.folder().join(".no_exist").join(commit).join(file)
    }

    /// The commit that the cache has for the revision.
    pub(crate) fn commit(&self) -> Option<String> {
        let commit = fs::read_to_string(self.reference()).unwrap_or_else(|_| self.revision.clone());
        Some(commit.trim().to_owned()).filter(|commit| files::is_plain_name(commit))
    }

    /// Whether the commit's snapshot has every required file and no link to a lost one.
    pub(crate) fn is_whole(&self, commit: &str, part: Part) -> bool {
        let snapshot = self.snapshot(commit);
        let is_lost = |file: &&str| snapshot.join(file).is_symlink() && !snapshot.join(file).exists();
        files::check(&snapshot, part).is_ok() && !files::OPTIONAL.iter().any(is_lost)
    }

    /// Whether each optional file is either there or known to be absent. Another program may have fetched only some.
    pub(crate) fn is_settled(&self, commit: &str) -> bool {
        let is_known =
            |file: &str| self.snapshot(commit).join(file).exists() || self.absence_mark(commit, file).exists();
        is_known(files::CONFIG) && files::OPTIONAL.into_iter().all(is_known)
    }

    /// The first GGUF file of a quantisation, if all its parts are in the cache.
    pub(crate) fn gguf(&self, quantisation: &str) -> Option<PathBuf> {
        let snapshot = self.snapshot(&self.commit()?);
        let cached = files_under(&snapshot);
        let parts = quantisation::choose(&self.id, &cached, quantisation).ok()?;
        Some(snapshot.join(parts.first()?))
    }

    pub(crate) fn not_cached(&self, why: &'static str) -> Error {
        Error::NotCached { model: self.id.clone(), cache: self.cache.clone(), why }
    }
}

/// The files in a folder and below it, named as the hub names them.
fn files_under(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_under(&entry.path()).into_iter().map(|inner| format!("{name}/{inner}")));
        } else if entry.path().is_file() {
            found.push(name);
        }
    }
    found
}
