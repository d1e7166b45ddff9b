mod blob;
mod client;
mod store;

use std::path::PathBuf;

use self::client::Client;
use super::cache::Repo;
use super::files::{self, Part};
use super::{Progress, Settings};
use crate::architecture::Config;
use crate::json::Object;
use crate::{Error, Result};

/// Brings a model into the cache, and returns its snapshot.
///
/// A snapshot counts as whole once it has the required files, so those appear only after every optional one.
pub(super) fn download(
    settings: &Settings,
    repo: &Repo,
    part: Part,
    progress: &mut dyn FnMut(Progress),
) -> Result<PathBuf> {
    let mut client = Client::new(settings, &repo.id)?;
    let first = if part == Part::Everything { files::CONFIG } else { files::TOKENIZER };
    let remote = client.describe(&repo.revision, first)?.ok_or_else(|| missing(repo, first))?;
    // Later files are asked for by commit, in case the branch moves meanwhile.
    let mut download = Download { client, repo, commit: remote.commit.clone(), progress };
    let first_blob = download.blob(first, &remote)?;
    if part == Part::Everything {
        // Refuse a model that cannot run before fetching its weights.
        Config::read(&Object::read(&first_blob)?)?;
    }
    for file in files::OPTIONAL {
        download.file(file)?;
    }
    store::link(&first_blob, &download.snapshot().join(first))?;
    if part == Part::Everything {
        download.require(files::TOKENIZER)?;
        download.weights()?;
    }
    if download.commit != repo.revision {
        store::write(&repo.reference(), &download.commit)?;
    }
    Ok(download.snapshot())
}

struct Download<'a> {
    client: Client,
    repo: &'a Repo,
    commit: String,
    progress: &'a mut dyn FnMut(Progress),
}

impl Download<'_> {
    fn snapshot(&self) -> PathBuf {
        self.repo.snapshot(&self.commit)
    }

    fn weights(&mut self) -> Result<()> {
        if !self.file(files::WEIGHTS)? && !self.file(files::WEIGHTS_INDEX)? {
            return Err(missing(self.repo, files::WEIGHTS));
        }
        files::weights(&self.snapshot())?.iter().try_for_each(|shard| self.require(shard))
    }

    fn require(&mut self, file: &str) -> Result<()> {
        if self.file(file)? { Ok(()) } else { Err(missing(self.repo, file)) }
    }

    /// Puts `file` in the snapshot. False if the model has no such file.
    fn file(&mut self, file: &str) -> Result<bool> {
        let place = self.snapshot().join(file);
        if !place.is_file() {
            let Some(remote) = self.client.describe(&self.commit, file)? else { return Ok(false) };
            store::link(&self.blob(file, &remote)?, &place)?;
        }
        Ok(true)
    }
}

fn missing(repo: &Repo, file: &str) -> Error {
    Error::MissingFile { model: repo.id.clone(), file: file.into() }
}
