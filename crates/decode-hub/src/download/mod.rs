mod address;
mod blob;
mod client;
mod retry;
mod store;
mod transport;

use std::path::PathBuf;

use decode_files::Object;

use self::client::Client;
use crate::cache::Repo;
use crate::files::{self, Part};
use crate::hub::{Check, Failure, Progress, Wanted};
use crate::quantisation;
use crate::settings::Settings;
use crate::{Error, Result};

/// Brings a model into the cache, and returns its snapshot or its first GGUF file.
pub(crate) fn download(
    settings: &Settings,
    repo: &Repo,
    wanted: Wanted<'_>,
    check: &Check,
    progress: &mut dyn FnMut(Progress),
) -> Result<PathBuf, Failure> {
    let mut client = Client::new(settings, &repo.id).map_err(|error| Failure { error, found_nothing: false })?;
    let result = match wanted {
        Wanted::Checkpoint { revision, part } => checkpoint(&mut client, repo, revision, part, check, progress),
        Wanted::Gguf(quantisation) => gguf(&mut client, repo, quantisation, progress),
    };
    result.map_err(|error| {
        let found_nothing = client.found_nothing() && !matches!(error, Error::BadSetting { .. });
        Failure { error, found_nothing }
    })
}

/// A snapshot counts as whole once it has the required files, so those appear only after every optional one.
fn checkpoint(
    client: &mut Client,
    repo: &Repo,
    revision: &str,
    part: Part,
    check: &Check,
    progress: &mut dyn FnMut(Progress),
) -> Result<PathBuf> {
    let first = if part == Part::Everything { files::CONFIG } else { files::TOKENIZER };
    let Some(remote) = client.describe(revision, first)? else { return Err(no_checkpoint(client, repo, first)) };
    // Later files are asked for by commit, in case the branch moves meanwhile.
    let mut download = Download { client, repo, commit: remote.commit.clone(), progress };
    let place = download.snapshot().join(first);
    let new_blob = if place.is_file() { None } else { Some(download.blob(first, &remote)?) };
    if part == Part::Everything {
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
    if part == Part::Everything {
        download.require(files::TOKENIZER)?;
        download.weights()?;
    }
    download.finish(revision)
}

fn gguf(client: &mut Client, repo: &Repo, wanted: &str, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
    let listing = client.list(&repo.revision)?;
    let parts = quantisation::choose(&repo.id, &listing.files, wanted)?;
    let mut download = Download { client, repo, commit: listing.commit, progress };
    parts.iter().try_for_each(|part| download.require(part))?;
    Ok(download.finish(&repo.revision)?.join(parts[0]))
}

/// The error for a repository that lacks `file`, which says so if it holds GGUF files instead.
fn no_checkpoint(client: &mut Client, repo: &Repo, file: &str) -> Error {
    match client.list(&repo.revision).map(|listing| quantisation::available(&listing.files)) {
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

    /// Notes which commit `revision` is, and returns the snapshot.
    fn finish(self, revision: &str) -> Result<PathBuf> {
        if self.commit != revision {
            store::write(&self.repo.reference(), &self.commit)?;
        }
        Ok(self.snapshot())
    }

    fn weights(&mut self) -> Result<()> {
        let has_index = self.snapshot().join(files::WEIGHTS_INDEX).is_file();
        if !has_index && !self.file(files::WEIGHTS)? && !self.file(files::WEIGHTS_INDEX)? {
            return Err(no_checkpoint(self.client, self.repo, files::WEIGHTS));
        }
        files::weights(&self.snapshot())?.iter().try_for_each(|shard| self.require(shard))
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
