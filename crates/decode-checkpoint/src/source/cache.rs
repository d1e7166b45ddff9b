//! The hub cache: `refs/<revision>` names a commit, and `snapshots/<commit>/<file>` links to `blobs/<etag>`.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{self, Part};
use crate::{Error, Result};

/// One revision of one model in the cache.
pub(super) struct Repo {
    pub(super) id: String,
    pub(super) revision: String,
    pub(super) cache: PathBuf,
}

impl Repo {
    pub(super) fn new(cache: &Path, id: &str, revision: &str) -> Result<Self> {
        if !revision.split('/').all(files::is_plain_name) {
            let expected = "a branch, a tag or a commit hash";
            return Err(Error::BadSetting { name: "the revision", value: revision.into(), expected });
        }
        Ok(Self { id: id.into(), revision: revision.into(), cache: cache.to_owned() })
    }

    pub(super) fn folder_name(&self) -> String {
        format!("models--{}", self.id.replace('/', "--"))
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.cache.join(self.folder_name())
    }

    pub(super) fn exists(&self) -> bool {
        self.folder().is_dir()
    }

    pub(super) fn reference(&self) -> PathBuf {
        self.folder().join("refs").join(&self.revision)
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder().join("snapshots").join(commit)
    }

    /// The revision's snapshot, if it has every required file and no link to a lost one.
    pub(super) fn whole_snapshot(&self, part: Part) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.reference()).unwrap_or_else(|_| self.revision.clone());
        let snapshot = self.snapshot(Some(commit.trim()).filter(|commit| files::is_plain_name(commit))?);
        let is_lost = |file: &&str| snapshot.join(file).is_symlink() && !snapshot.join(file).exists();
        (files::check(&snapshot, part).is_ok() && !files::OPTIONAL.iter().any(is_lost)).then_some(snapshot)
    }

    pub(super) fn not_cached(&self, why: &'static str) -> Error {
        Error::NotCached { model: self.id.clone(), cache: self.cache.clone(), why }
    }
}
