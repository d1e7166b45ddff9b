use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::source::{Settings, files};
use crate::{Error, Result};

const MAX_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The pauses before asking a busy server again.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Asks the hub for one model's files.
pub(super) struct Client {
    agent: Agent,
    endpoint: String,
    id: String,
    authorization: Option<HeaderValue>,
    /// A file has been found. Before that, a mirror's bare 404 means that the whole model is missing.
    model_exists: bool,
}

impl Client {
    pub(super) fn new(settings: &Settings, id: &str) -> Result<Self> {
        let bad = |name, value: &str, expected| Error::BadSetting { name, value: value.into(), expected };
        let endpoint = settings.endpoint.trim_end_matches('/').to_owned();
        origin(&endpoint).ok_or_else(|| bad("HF_ENDPOINT", &endpoint, "a URL that starts with https:// or http://"))?;
        let seconds = settings.timeout.parse().ok().filter(|&seconds: &f64| seconds > 0.0);
        let seconds =
            seconds.ok_or_else(|| bad("HF_HUB_DOWNLOAD_TIMEOUT", &settings.timeout, "a number of seconds above 0"))?;
        let timeout = Duration::from_secs_f64(seconds.min(1e6));

        let token = settings.token.clone().or_else(|| std::fs::read_to_string(settings.token_file.as_ref()?).ok());
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let authorization = token.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let mut authorization = authorization.map_err(|_| bad("HF_TOKEN", "(hidden)", "one line of plain text"))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));

        #[allow(deprecated, reason = "the other provider, aws-lc, is a long C build")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(timeout.min(CONNECT_TIMEOUT)))
            .timeout_connect(Some(timeout.min(CONNECT_TIMEOUT)))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        Ok(Self { agent: config.build().new_agent(), endpoint, id: id.into(), authorization, model_exists: false })
    }

    /// What the hub says of `file`, or `None` if the model has no such file.
    pub(super) fn describe(&mut self, revision: &str, file: &str) -> Result<Option<Remote>> {
        let url =
            |revision: &str| format!("{}/{}/resolve/{}/{file}", self.endpoint, self.id, revision.replace('/', "%2F"));
        let asked = url(revision);
        let (response, at_hub) = self.follow(Method::HEAD, &asked, 0)?;
        let (status, headers) = (response.status().as_u16(), response.headers());
        let code = text(headers, "x-error-code");
        match status {
            200..=399 => {}
            404 if at_hub && code.map_or(self.model_exists, |code| code == "EntryNotFound") => return Ok(None),
            401 | 403 | 404 if at_hub && (status == 404 || code == Some("RepoNotFound")) => {
                return Err(Error::NotFound { model: self.id.clone(), revision: revision.into() });
            }
            401 | 403 if at_hub => return Err(Error::AccessDenied { model: self.id.clone(), status }),
            _ => return Err(failed(&asked, format!("the server answered {}", response.status()))),
        }
        let lacks = |header| failed(&asked, format!("the answer has no usable `{header}`, so it is not from a hub"));
        // These become names in the cache.
        let name = |header| {
            let name = text(headers, header).map(|value| value.trim_start_matches("W/").trim_matches('"'));
            name.filter(|name| files::is_plain_name(name)).map(str::to_owned).ok_or_else(|| lacks(header))
        };
        let size =
            text(headers, "x-linked-size").or(text(headers, "content-length")).and_then(|size| size.parse().ok());
        let commit = name("x-repo-commit")?;
        let remote = Remote {
            url: url(&commit),
            commit,
            etag: name("x-linked-etag").or_else(|_| name("etag"))?,
            sha256: name("x-linked-etag").ok().filter(|name| name.len() == 64),
            size: size.ok_or_else(|| lacks("content-length"))?,
        };
        self.model_exists = true;
        Ok(Some(remote))
    }

    /// Asks for a file from byte `from` on. Returns where the answer starts, as a server may ignore the range.
    pub(super) fn fetch(&self, remote: &Remote, from: u64) -> Result<(u64, impl Read + use<>)> {
        let (response, _) = self.follow(Method::GET, &remote.url, from)?;
        let range = text(response.headers(), "content-range").unwrap_or_default();
        let start = match response.status().as_u16() {
            200 => 0,
            206 if range.starts_with(&format!("bytes {from}-")) => from,
            _ => return Err(failed(&remote.url, format!("the server answered {} {range}", response.status()))),
        };
        Ok((start, response.into_body().into_reader()))
    }

    /// Follows redirects, with the token only for the hub itself. Also returns whether the answer is the hub's.
    fn follow(&self, method: Method, url: &str, from: u64) -> Result<(Response<Body>, bool)> {
        let (mut next, mut commit) = (url.to_owned(), None);
        for _ in 0..MAX_REDIRECTS {
            let at_hub = origin(&next) == origin(&self.endpoint);
            let mut response = self.call(&method, &next, at_hub, from).map_err(|error| failed(url, error))?;
            commit = commit.or(response.headers().get("x-repo-commit").cloned());
            // The hub describes a large file in the answer that redirects to it.
            let describes = method == Method::HEAD && response.headers().contains_key("x-linked-size");
            if describes || !response.status().is_redirection() {
                response.headers_mut().extend(commit.map(|commit| (HeaderName::from_static("x-repo-commit"), commit)));
                return Ok((response, at_hub));
            }
            let target = text(response.headers(), "location").and_then(|location| resolve(&next, location));
            next = target.ok_or_else(|| failed(url, "a redirect leads nowhere, or from https to http"))?;
        }
        Err(failed(url, format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn call(&self, method: &Method, url: &str, at_hub: bool, from: u64) -> Result<Response<Body>, ureq::Error> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let mut request = if method == Method::HEAD { self.agent.head(url) } else { self.agent.get(url) };
            if let Some(authorization) = self.authorization.as_ref().filter(|_| at_hub) {
                request = request.header("authorization", authorization);
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            let response = request.call()?;
            match pauses.next().filter(|_| matches!(response.status().as_u16(), 429 | 500 | 502..=504)) {
                Some(pause) => std::thread::sleep(pause),
                None => return Ok(response),
            }
        }
    }
}

/// A file on the hub.
pub(super) struct Remote {
    pub(super) url: String,
    pub(super) commit: String,
    pub(super) etag: String,
    /// The hub gives it for large files.
    pub(super) sha256: Option<String>,
    pub(super) size: u64,
}

pub(super) fn failed(url: &str, cause: impl ToString) -> Error {
    Error::Download { url: url.into(), cause: cause.to_string() }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The scheme, host and port of a web address.
fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    Some(format!("{scheme}://{}", uri.authority()?))
}

/// Where a redirect from `base` leads, unless that gives up encryption.
fn resolve(base: &str, location: &str) -> Option<String> {
    let target = if origin(location).is_some() {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{}:{location}", base.split_once(':')?.0)
    } else if location.starts_with('/') {
        origin(base)? + location
    } else {
        format!("{}/{location}", base.split('?').next()?.rsplit_once('/')?.0)
    };
    (target.starts_with("https:") || !base.starts_with("https:")).then_some(target)
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn redirects_resolve_and_stay_encrypted() {
        let from = |location| resolve("https://hub.invalid/a/b?c=/d", location);
        assert_eq!(from("/e?f").unwrap(), "https://hub.invalid/e?f");
        assert_eq!(from("e").unwrap(), "https://hub.invalid/a/e");
        assert_eq!(from("//cdn.invalid/e").unwrap(), "https://cdn.invalid/e");
        assert_eq!(from("https://cdn.invalid/e").unwrap(), "https://cdn.invalid/e");
        assert_eq!(from("http://cdn.invalid/e"), None);
    }
}
