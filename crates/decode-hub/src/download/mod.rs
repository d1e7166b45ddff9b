mod address;
mod blob;
mod client;
mod retry;
mod store;
mod token;
mod transport;

use std::path::PathBuf;

use decode_files::Object;
use serde_json::json;

use self::client::{Client, Listing};
use crate::cache::Repo;
use crate::files::{self, Part};
use crate::search::{Check, Failure, Wanted};
use crate::settings::Settings;
use crate::{Error, Progress, Result, gguf};

/// Brings files into the cache.
pub(crate) fn download(
    settings: &Settings,
    repo: &Repo,
    wanted: Wanted<'_>,
    progress: &mut dyn FnMut(Progress),
) -> Result<(), Failure> {
    let client = &mut Client::new(settings, &repo.id)?;
    let result = match wanted {
        Wanted::Checkpoint { revision, part, check } => checkpoint(client, repo, revision, part, check, progress),
        Wanted::Gguf { quantisation } => quantised(client, repo, quantisation, progress),
        Wanted::Listing { commit } => client.list(commit).map(|listing| keep(repo, &listing)),
        Wanted::Files { commit, files } => {
            Download { client, repo, commit: commit.into(), progress }.require_all(files)
        }
    };
    result.map_err(|error| match error {
        Error::BadSetting { .. } => error.into(),
        _ => Failure { error, is_out_of_reach: !client.has_answered(), denies_model: client.denies_model() },
    })
}

/// A snapshot counts as whole once it has the required files, so those appear only after every optional one.
fn checkpoint(
    client: &mut Client,
    repo: &Repo,
    revision: &str,
    part: Part,
    check: Check<'_>,
    progress: &mut dyn FnMut(Progress),
) -> Result<()> {
    let first = if part == Part::Tokenizer { files::TOKENIZER } else { files::CONFIG };
    let Some(remote) = client.describe(revision, first)? else { return Err(no_checkpoint(client, repo, first)) };
    // Later files are asked for by commit, in case the branch moves meanwhile.
    let mut download = Download { client, repo, commit: remote.commit.clone(), progress };
    let place = download.snapshot().join(first);
    let new_blob = if place.is_file() { None } else { Some(download.blob(first, &remote)?) };
    if part != Part::Tokenizer {
        // Refuse a model that cannot run before fetching its weights.
        check(&Object::read(new_blob.as_ref().unwrap_or(&place))?).map_err(Error::Refused)?;
    } else {
        download.file(files::CONFIG)?;
    }
    for file in files::RARE.into_iter().chain(files::OPTIONAL) {
        download.file(file)?;
    }
    if let Some(blob) = new_blob {
        store::link(&blob, &download.snapshot(), first)?;
    }
    if part != Part::Tokenizer {
        if !download.file(files::TOKENIZER)? && part == Part::Everything {
            return Err(missing(repo, files::TOKENIZER));
        }
        download.weights()?;
    }
    download.finish(revision)
}

fn quantised(client: &mut Client, repo: &Repo, wanted: &str, progress: &mut dyn FnMut(Progress)) -> Result<()> {
    let listing = client.list(&repo.revision)?;
    let parts = gguf::choose(&repo.id, &listing.files, wanted)?;
    keep(repo, &listing);
    let mut download = Download { client, repo, commit: listing.commit.clone(), progress };
    download.require_all(&parts)?;
    download.finish(&repo.revision)
}

/// A cache that cannot be written does without the listing.
fn keep(repo: &Repo, listing: &Listing) {
    let _ = store::write(&repo.listing_file(&listing.commit), &json!({"files": listing.files}).to_string());
}

/// The error for a repository that lacks `file`, which says so if it holds GGUF files instead.
fn no_checkpoint(client: &mut Client, repo: &Repo, file: &str) -> Error {
    match client.list(&repo.revision).map(|listing| gguf::available(&listing.files)) {
        Ok(available) if !available.is_empty() => Error::QuantizationNeeded { model: repo.id.clone(), available },
        _ => missing(repo, file),
    }
}

struct Download<'a> {
    client: &'a mut Client,
    repo: &'a Repo,
    commit: String,
    progress: &'a mut dyn FnMut(Progress),
}

impl Download<'_> {
    fn snapshot(&self) -> PathBuf {
        self.repo.snapshot(&self.commit)
    }

    /// Notes which commit `revision` is now, and which it was before: their snapshots may hold files that this one lacks.
    fn finish(self, revision: &str) -> Result<()> {
        if self.commit == revision {
            return Ok(());
        }
        let mut commits = self.repo.commits();
        let has_moved = commits.first() != Some(&self.commit);
        commits.retain(|commit| *commit != self.commit && commit != revision);
        commits.insert(0, self.commit.clone());
        let noted = store::write(&self.repo.history_file(), &commits.join("\n"));
        // A cache that is up to date may be one that cannot be written.
        if has_moved { noted.and_then(|()| store::write(&self.repo.reference(), &self.commit)) } else { Ok(()) }
    }

    fn weights(&mut self) -> Result<()> {
        let has_index = self.snapshot().join(files::WEIGHTS_INDEX).is_file();
        if !has_index && !self.file(files::WEIGHTS)? && !self.file(files::WEIGHTS_INDEX)? {
            return Err(no_checkpoint(self.client, self.repo, files::WEIGHTS));
        }
        files::weights(&self.snapshot())?.iter().try_for_each(|shard| self.require(shard))
    }

    fn require_all(&mut self, files: &[&str]) -> Result<()> {
        files.iter().try_for_each(|file| self.require(file))
    }

    fn require(&mut self, file: &str) -> Result<()> {
        if self.file(file)? { Ok(()) } else { Err(missing(self.repo, file)) }
    }

    /// Puts `file` in the snapshot. False if the model has no such file.
    fn file(&mut self, file: &str) -> Result<bool> {
        if self.snapshot().join(file).is_file() {
            return Ok(true);
        }
        let Some(remote) = self.client.describe(&self.commit, file)? else {
            // The mark only saves a request, so a cache that cannot be written does without it.
            let _ = store::open(&self.repo.absence_mark(&self.commit, file));
            return Ok(false);
        };
        store::link(&self.blob(file, &remote)?, &self.snapshot(), file)?;
        Ok(true)
    }
}

fn missing(repo: &Repo, file: &str) -> Error {
    Error::MissingFile { model: repo.id.clone(), file: file.into() }
}
