//! When the cache is enough, and what the hub is asked for when it is not.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use decode_files::Object;

use crate::cache::{Cached, Repo};
use crate::files::{self, Part};
use crate::settings::Settings;
use crate::{Error, Head, Progress, Refusal, Result};

/// Says whether the model that a config describes is worth its weights.
pub(crate) type Check<'a> = &'a dyn Fn(&Object) -> Result<(), Refusal>;

/// The patience with a busy hub when the model can run without its answer.
const BRIEFLY: Duration = Duration::from_secs(1);

/// The search for one model's files.
pub(crate) struct Search<'a> {
    pub(crate) repo: Repo,
    /// The hub is asked first, as the revision may have moved.
    pub(crate) updates: bool,
    pub(crate) settings: Settings,
    #[cfg_attr(not(feature = "download"), allow(dead_code, reason = "only downloads report"))]
    pub(crate) progress: &'a RefCell<Box<dyn FnMut(Progress)>>,
}

/// What the hub is asked to put in the cache.
#[cfg_attr(not(feature = "download"), allow(dead_code, reason = "only downloads read it"))]
pub(crate) enum Wanted<'a> {
    Checkpoint { revision: &'a str, part: Part, check: Check<'a> },
    Gguf { quantisation: &'a str },
    Listing { commit: &'a str },
    Files { commit: &'a str, files: &'a [&'a str] },
}

/// Why the hub did not give it.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// The hub was not asked, or could not be reached.
    pub(crate) is_out_of_reach: bool,
    /// The hub answered as it does for a model that it does not have.
    pub(crate) denies_model: bool,
}

impl Failure {
    pub(crate) fn found_nothing(&self) -> bool {
        self.is_out_of_reach || self.denies_model
    }

    pub(crate) fn is_shut_out(&self) -> bool {
        self.found_nothing() || matches!(self.error, Error::AccessDenied { .. } | Error::BadToken { .. })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_out_of_reach: false, denies_model: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Search<'_> {
    /// The snapshot of a model that is a folder.
    pub(crate) fn checkpoint(&mut self, part: Part, check: Check<'_>) -> Result<PathBuf, Failure> {
        let cached = |repo: &Repo| repo.commits().into_iter().find(|commit| repo.is_whole(commit, part));
        let revision = self.repo.revision.clone();
        let commit = match cached(&self.repo).filter(|_| !self.updates) {
            Some(commit) => self.settle(&commit, part, check).map(|()| commit)?,
            None => self.download(Wanted::Checkpoint { revision: &revision, part, check }, cached)?,
        };
        Ok(self.repo.snapshot(&commit))
    }

    /// The first file of a GGUF model.
    pub(crate) fn gguf(&mut self, quantisation: &str) -> Result<Cached> {
        if !self.updates
            && let Some(guess) = self.repo.gguf(quantisation)
        {
            if self.repo.listing(&guess.commit).is_none() {
                // Another program filled the cache. If the hub is out of reach, the cached files are all there is to go by.
                let _ = self.ask_briefly(Wanted::Listing { commit: &guess.commit });
            }
            if let Some(file) = self.repo.gguf(quantisation) {
                return Ok(file);
            }
        }
        Ok(self.download(Wanted::Gguf { quantisation }, |repo| repo.gguf(quantisation))?)
    }

    /// The first file of the head that belongs to `model`, from the same commit.
    pub(crate) fn head(&mut self, model: &Cached, head: Head) -> Result<Option<PathBuf>, Failure> {
        let snapshot = self.repo.snapshot(&model.commit);
        let listing = self.repo.listing(&model.commit).unwrap_or_else(|| files::under(&snapshot));
        let Some(parts) = head.choose(&listing, &model.file, true) else { return Ok(None) };
        if !parts.iter().all(|part| snapshot.join(part).is_file()) {
            self.ask(Wanted::Files { commit: &model.commit, files: &parts })?;
        }
        Ok(parts.first().map(|first| snapshot.join(first)))
    }

    /// Brings the cache up to date, and finds the model in it. An old copy serves only if the hub is out of reach.
    fn download<T>(&mut self, wanted: Wanted<'_>, cached: impl Fn(&Repo) -> Option<T>) -> Result<T, Failure> {
        match self.ask(wanted) {
            Ok(()) => Ok(cached(&self.repo).ok_or_else(|| self.repo.not_cached("it was removed as it arrived"))?),
            Err(failure) if failure.is_out_of_reach => cached(&self.repo).ok_or(failure),
            Err(failure) => Err(failure),
        }
    }

    /// Adds to a whole snapshot the optional files that nobody has asked the hub for yet.
    fn settle(&mut self, commit: &str, part: Part, check: Check<'_>) -> Result<()> {
        if files::OPTIONAL.iter().chain([&files::CONFIG, &files::TOKENIZER]).all(|file| self.repo.knows(commit, file)) {
            return Ok(());
        }
        let wanted = Wanted::Checkpoint { revision: commit, part, check };
        let asked = if self.may_lack_template(commit)? { self.ask(wanted) } else { self.ask_briefly(wanted) };
        let Err(failure) = asked else { return Ok(()) };
        // A cached model runs without the hub. But when the hub is there and fails, a chat must not run without the
        // template that it may have.
        if failure.is_shut_out() || !self.may_lack_template(commit)? { Ok(()) } else { Err(failure.error) }
    }

    /// Whether the hub may have a chat template that the snapshot lacks.
    fn may_lack_template(&self, commit: &str) -> Result<bool> {
        let places = [files::TOKENIZER_CONFIG, files::TEMPLATE_JINJA, files::TEMPLATE_JSON];
        let knows_all = places.iter().all(|file| self.repo.knows(commit, file));
        Ok(!knows_all && !files::has_chat_template(&self.repo.snapshot(commit))?)
    }

    fn ask_briefly(&mut self, wanted: Wanted<'_>) -> Result<(), Failure> {
        let patience = self.settings.patience;
        self.settings.patience = patience.min(BRIEFLY);
        let asked = self.ask(wanted);
        self.settings.patience = patience;
        asked
    }

    #[cfg(feature = "download")]
    fn ask(&mut self, wanted: Wanted<'_>) -> Result<(), Failure> {
        if self.settings.offline {
            return Err(self.not_asked("offline mode is on; unset HF_HUB_OFFLINE to download it"));
        }
        crate::download::download(&self.settings, &self.repo, wanted, &mut *self.progress.borrow_mut())
    }

    #[cfg(not(feature = "download"))]
    fn ask(&mut self, _: Wanted<'_>) -> Result<(), Failure> {
        let why =
            "this build cannot download; turn on the feature `hub` of decode-checkpoint, or `download` of decode-hub";
        Err(self.not_asked(why))
    }

    fn not_asked(&self, why: &'static str) -> Failure {
        Failure { error: self.repo.not_cached(why), is_out_of_reach: true, denies_model: false }
    }
}
