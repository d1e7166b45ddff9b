//! What the hub's answers about one model mean.

use serde::Deserialize;
use ureq::Body;
use ureq::http::{Method, Response};

use super::address::{escaped, failed};
use super::retry::{self, Retries};
use super::transport::{Answer, Transport, text};
use crate::files;
use crate::settings::Settings;
use crate::{Error, Result};

/// The hub's words for a model or revision that it does not show, which add nothing to ours.
const STOCK_MESSAGES: [&str; 3] = ["Repository not found", "Invalid username or password.", "Revision not found"];
/// A list of a million files would fit.
const MAX_LISTING_BYTES: u64 = 1 << 26;

pub(super) struct Client {
    transport: Transport,
    id: String,
    /// The hub has shown that it has the model. Before that, a mirror's bare 404 means that the whole model is missing.
    model_exists: bool,
    /// The hub has refused in the way in which it refuses a model that it does not have.
    may_lack_model: bool,
}

/// A file on the hub.
pub(super) struct Remote {
    pub(super) url: String,
    pub(super) commit: String,
    pub(super) etag: String,
    /// The hub gives it for large files.
    pub(super) sha256: Option<String>,
    pub(super) size: Option<u64>,
}

/// The files of one commit.
pub(super) struct Listing {
    pub(super) commit: String,
    pub(super) files: Vec<String>,
}

impl Client {
    pub(super) fn new(settings: &Settings, id: &str) -> Result<Self> {
        Ok(Self { transport: Transport::new(settings)?, id: id.into(), model_exists: false, may_lack_model: false })
    }

    pub(super) fn has_answered(&self) -> bool {
        self.transport.has_answered
    }

    /// Whether the hub has denied that it has the model, and given no other sign of it.
    pub(super) fn denies_model(&self) -> bool {
        self.may_lack_model && !self.model_exists
    }

    pub(super) fn retries(&self) -> Retries {
        Retries::new(self.transport.patience)
    }

    /// What the hub says of `file`, or `None` if the model has no such file.
    pub(super) fn describe(&mut self, revision: &str, file: &str) -> Result<Option<Remote>> {
        let asked = self.file_url(revision, file);
        let answer = self.transport.request(&Method::HEAD, &asked, 0)?;
        let (status, headers) = (answer.response.status().as_u16(), answer.response.headers());
        let is_absent =
            text(headers, "x-error-code").map_or(answer.at_hub && self.model_exists, |code| code == "EntryNotFound");
        match status {
            200..=399 => {}
            404 if is_absent => {
                self.model_exists = true;
                return Ok(None);
            }
            _ => return Err(self.refusal(&answer, &asked, revision)),
        }
        // These become names in the cache.
        let name = |header| {
            let name = text(headers, header).map(|value| value.trim_start_matches("W/").trim_matches('"'));
            let lacks = || failed(&asked, format!("the answer has no usable `{header}`, so it is not from a hub"));
            name.filter(|name| files::is_plain_name(name)).map(str::to_owned).ok_or_else(lacks)
        };
        let size = text(headers, "x-linked-size").or(text(headers, "content-length"));
        let commit = name("x-repo-commit")?;
        let remote = Remote {
            url: self.file_url(&commit, file),
            commit,
            etag: name("x-linked-etag").or_else(|_| name("etag"))?,
            sha256: name("x-linked-etag").ok().filter(|name| name.len() == 64),
            // Some proxies give the length of the answer to HEAD itself, which is 0.
            size: size.and_then(|size| size.parse().ok()).filter(|&size| size > 0),
        };
        self.model_exists = true;
        Ok(Some(remote))
    }

    pub(super) fn list(&mut self, revision: &str) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Model {
            sha: String,
            siblings: Vec<File>,
        }
        #[derive(Deserialize)]
        struct File {
            rfilename: String,
        }

        let url = format!("{}/api/models/{}/revision/{}", self.transport.endpoint, self.id, escaped(revision));
        let mut retries = self.retries();
        let bytes = loop {
            let mut answer = self.transport.request(&Method::GET, &url, 0)?;
            if !answer.response.status().is_success() {
                return Err(self.refusal(&answer, &url, revision));
            }
            match answer.response.body_mut().with_config().limit(MAX_LISTING_BYTES).read_to_vec() {
                Ok(bytes) => break bytes,
                Err(ureq::Error::Io(_)) if retries.wait(None) => {}
                Err(error) => return Err(failed(&url, error)),
            }
        };
        let model = serde_json::from_slice(&bytes).ok().filter(|model: &Model| files::is_plain_name(&model.sha));
        let model = model.ok_or_else(|| failed(&url, "the answer is not a hub's list of files"))?;
        self.model_exists = true;
        Ok(Listing { commit: model.sha, files: model.siblings.into_iter().map(|file| file.rfilename).collect() })
    }

    /// Asks for a file from byte `from` on. Returns where the answer starts, as a server may ignore the range.
    pub(super) fn fetch(&mut self, remote: &Remote, from: u64) -> Result<(u64, Body)> {
        let answer = self.transport.request(&Method::GET, &remote.url, from)?;
        let range = text(answer.response.headers(), "content-range").unwrap_or_default();
        let start = match answer.response.status().as_u16() {
            200 => 0,
            206 if range.starts_with(&format!("bytes {from}-")) => from,
            206 | 416 if from > 0 => return self.fetch(remote, 0),
            _ => return Err(self.refusal(&answer, &remote.url, &remote.commit)),
        };
        Ok((start, answer.response.into_body()))
    }

    fn file_url(&self, revision: &str, file: &str) -> String {
        let file = file.split('/').map(escaped).collect::<Vec<_>>().join("/");
        format!("{}/{}/resolve/{}/{file}", self.transport.endpoint, self.id, escaped(revision))
    }

    fn refusal(&mut self, answer: &Answer, url: &str, revision: &str) -> Error {
        let status = answer.response.status().as_u16();
        let code = text(answer.response.headers(), "x-error-code");
        // A mirror may redirect to the hub, whose answers have a code. A storage server's have none.
        let is_hubs = answer.at_hub || code.is_some();
        let says = explanation(&answer.response);
        let is_not_found =
            status == 404 && !self.model_exists || matches!(code, Some("RepoNotFound" | "RevisionNotFound"));
        let is_denied = matches!(status, 401 | 403);
        let is_bare_denial = status == 401 && code.is_none() && says.is_empty();
        self.may_lack_model = is_hubs && (is_not_found || is_bare_denial);
        let refused_token = self.transport.refused_token.clone().filter(|_| code != Some("RevisionNotFound"));
        if let Some(origin) = refused_token.filter(|_| is_hubs && (is_not_found || is_denied)) {
            Error::BadToken { model: self.id.clone(), origin }
        } else if is_hubs && is_not_found {
            Error::NotFound { model: self.id.clone(), revision: format!("{revision}{says}") }
        } else if is_hubs && is_denied {
            Error::AccessDenied { model: format!("{}{says}", self.id), status }
        } else {
            let wait = retry::asked_wait(answer.response.headers()).filter(|&wait| wait > retry::LONGEST_WAIT);
            let wait = wait.map(|wait| format!(" and asks to wait {} s", wait.as_secs())).unwrap_or_default();
            failed(url, format!("the server answered {}{says}{wait}", answer.response.status()))
        }
    }
}

/// The hub's own reason for an error, in brackets, or nothing.
fn explanation(response: &Response<Body>) -> String {
    let is_stock = |message: &str| STOCK_MESSAGES.iter().any(|stock| stock.eq_ignore_ascii_case(message));
    let message = text(response.headers(), "x-error-message").filter(|message| !is_stock(message));
    message.map(|message| format!(" (it says: {})", message.replace(char::is_control, " "))).unwrap_or_default()
}
