//! The hub cache: `refs/<revision>` names a commit, and `snapshots/<commit>/<file>` links to `blobs/<etag>`.
//! An empty `.no_exist/<commit>/<file>` says that the model has no such file.
//!
//! That much is shared with `huggingface_hub`. Under `.decode` we also keep `listings/<commit>.json`, which names every
//! file of a commit, and `history/<revision>`, which has the commits that a revision has named, newest first.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use decode_files::Object;

use crate::files::{self, Part};
use crate::gguf;
use crate::{Error, Result};

/// One revision of one model in the cache.
pub(crate) struct Repo {
    pub(crate) id: String,
    pub(crate) revision: String,
    pub(crate) cache: PathBuf,
}

/// A file in a snapshot.
pub(crate) struct Cached {
    pub(crate) commit: String,
    pub(crate) file: String,
}

impl Repo {
    pub(crate) fn new(cache: &Path, id: &str, revision: &str) -> Result<Self> {
        if !files::is_inner_path(revision) {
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

    pub(crate) fn listing_file(&self, commit: &str) -> PathBuf {
        self.folder().join(".decode/listings").join(format!("{commit}.json"))
    }

    pub(crate) fn history_file(&self) -> PathBuf {
        self.folder().join(".decode/history").join(&self.revision)
    }

    /// Whether the revision is a full commit hash, and so can never name other files.
    pub(crate) fn is_pinned(&self) -> bool {
        self.revision.len() == 40 && self.revision.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The commits that the revision has named, newest first. Deleting its reference forgets them all.
    pub(crate) fn commits(&self) -> Vec<String> {
        let text = match fs::read_to_string(self.reference()) {
            Ok(newest) => format!("{newest}\n{}", fs::read_to_string(self.history_file()).unwrap_or_default()),
            Err(_) => self.revision.clone(),
        };
        let mut seen = HashSet::new();
        let commits = text.split_whitespace().filter(|&commit| files::is_plain_name(commit) && seen.insert(commit));
        commits.map(str::to_owned).collect()
    }

    /// Every file that the hub has at a commit, if we or `huggingface_hub` have kept the list.
    pub(crate) fn listing(&self, commit: &str) -> Option<Vec<String>> {
        let ours = Object::read(&self.listing_file(commit)).and_then(|listing| listing.require("files"));
        ours.ok().or_else(|| {
            let tree = Object::read(&self.folder().join("trees").join(format!("{commit}.json"))).ok()?;
            Some(tree.object("files").ok()??.into_fields().into_iter().map(|(name, _)| name).collect())
        })
    }

    /// Whether the commit's snapshot has every required file and no link to a lost one.
    pub(crate) fn is_whole(&self, commit: &str, part: Part) -> bool {
        let snapshot = self.snapshot(commit);
        let is_lost = |file: &&str| snapshot.join(file).is_symlink() && !snapshot.join(file).exists();
        files::check(&snapshot, part).is_ok() && !files::OPTIONAL.iter().any(is_lost)
    }

    /// Whether a file is either there or known to be absent. Another program may have fetched only some.
    pub(crate) fn knows(&self, commit: &str, file: &str) -> bool {
        self.snapshot(commit).join(file).exists() || self.absence_mark(commit, file).exists()
    }

    /// The first of `parts`, in the newest snapshot that has them all.
    fn find(&self, parts: &[&str]) -> Option<Cached> {
        let has_all = |commit: &String| parts.iter().all(|part| self.snapshot(commit).join(part).is_file());
        Some(Cached { commit: self.commits().into_iter().find(has_all)?, file: (*parts.first()?).to_owned() })
    }

    /// The GGUF file of a quantisation, if all its parts are in the cache. The newest listing that has the name says
    /// which file it means, so that what happens to be cached does not.
    pub(crate) fn gguf(&self, quantisation: &str) -> Option<Cached> {
        for commit in self.commits() {
            let unlisted = || gguf::unmistakable(files::under(&self.snapshot(&commit)), quantisation);
            match gguf::choose(&self.id, &self.listing(&commit).unwrap_or_else(unlisted), quantisation) {
                Ok(parts) => return self.find(&parts),
                Err(Error::NoSuchQuantization { .. }) => {}
                Err(_) => break,
            }
        }
        None
    }

    pub(crate) fn path(&self, cached: &Cached) -> PathBuf {
        self.snapshot(&cached.commit).join(&cached.file)
    }

    pub(crate) fn not_cached(&self, why: &'static str) -> Error {
        Error::NotCached { model: self.id.clone(), cache: self.cache.clone(), why }
    }
}
