//! Requests as the hub's settings shape them: with its token, through proxies, past redirects and passing faults.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderMap, HeaderValue, Method, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::address::{self, failed, origin};
use super::retry::{self, Retries};
use crate::settings::{Proxies, Settings};
use crate::{Error, Result};

/// A download takes two at most, from a mirror to the hub and on to its storage. Many more are a loop.
const MAX_REDIRECTS: usize = 10;
/// Long enough for a few lost packets, and short enough that a cached model soon opens when the hub is out of reach.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// What the hub says of a file when it redirects to a server that does not know it.
const HUB_HEADERS: [&str; 2] = ["x-repo-commit", "x-linked-etag"];

pub(super) struct Transport {
    agent: Agent,
    pub(super) endpoint: String,
    authorization: Option<HeaderValue>,
    proxies: Proxies,
    /// A server has answered, so there is a network.
    pub(super) has_answered: bool,
}

pub(super) struct Answer {
    pub(super) response: Response<Body>,
    /// It comes from the endpoint itself, not from where a redirect led.
    pub(super) at_hub: bool,
}

impl Transport {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let bad = |name, value: &str, expected| Error::BadSetting { name, value: value.into(), expected };
        let endpoint = settings.endpoint.trim_end_matches('/').to_owned();
        if origin(&endpoint).is_none() {
            return Err(bad("HF_ENDPOINT", &address::public(&endpoint), "a URL that starts with https:// or http://"));
        }
        let seconds = settings.timeout.parse().ok().filter(|&seconds: &f64| seconds > 0.0);
        let seconds =
            seconds.ok_or_else(|| bad("HF_HUB_DOWNLOAD_TIMEOUT", &settings.timeout, "a number of seconds above 0"))?;
        let timeout = Duration::from_secs_f64(seconds.min(1e6));

        let token = settings.token.clone().or_else(|| std::fs::read_to_string(settings.token_file.as_ref()?).ok());
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let authorization = token.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let mut authorization = authorization.map_err(|_| bad("HF_TOKEN", "(hidden)", "one line of plain text"))?;
        if let Some(value) = &mut authorization {
            value.set_sensitive(true);
        }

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
        let agent = config.build().new_agent();
        Ok(Self { agent, endpoint, authorization, proxies: settings.proxies.clone(), has_answered: false })
    }

    /// Asks for `url` from byte `from` on, and follows redirects, with the token only for the hub itself.
    pub(super) fn request(&mut self, method: &Method, url: &str, from: u64) -> Result<Answer> {
        let (mut next, mut from_hub) = (url.to_owned(), HeaderMap::new());
        for _ in 0..MAX_REDIRECTS {
            let at_hub = origin(&next) == origin(&self.endpoint);
            let mut response = self.call(method, &next, at_hub, from).map_err(|error| match error {
                // An address that a redirect gave can hold a signature.
                Error::Download { cause, .. } => failed(url, cause),
                error => error,
            })?;
            for name in HUB_HEADERS {
                if let Some(value) = response.headers().get(name) {
                    from_hub.entry(name).or_insert(value.clone());
                }
            }
            // The hub describes a large file in the answer that redirects to it.
            let describes = method == Method::HEAD && response.headers().contains_key("x-linked-size");
            if describes || !response.status().is_redirection() {
                response.headers_mut().extend(from_hub);
                return Ok(Answer { response, at_hub });
            }
            let target = text(response.headers(), "location").and_then(|location| address::resolve(&next, location));
            next = target.ok_or_else(|| failed(url, "a redirect leads nowhere, or from https to http"))?;
        }
        Err(failed(url, format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn call(&mut self, method: &Method, url: &str, at_hub: bool, from: u64) -> Result<Response<Body>> {
        let proxy = address::proxy(&self.proxies, url)?;
        let mut retries = Retries::new();
        loop {
            let request = if method == Method::HEAD { self.agent.head(url) } else { self.agent.get(url) };
            let mut request = request.config().proxy(proxy.clone()).build();
            if let Some(authorization) = self.authorization.as_ref().filter(|_| at_hub) {
                request = request.header("authorization", authorization);
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            match request.call() {
                Ok(response) => {
                    self.has_answered = true;
                    let is_passing = retry::is_passing(response.status().as_u16());
                    if !is_passing || !retries.wait(retry::asked_wait(response.headers())) {
                        return Ok(response);
                    }
                }
                Err(error) if self.may_pass(&error) && retries.wait(None) => {}
                Err(error) => return Err(failed(url, error)),
            }
        }
    }

    /// A cut connection is always tried again. Until a server has answered, other faults mean that there is no network.
    fn may_pass(&self, error: &ureq::Error) -> bool {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        let is_cut = |kind| matches!(kind, BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof);
        self.has_answered || matches!(error, ureq::Error::Io(error) if is_cut(error.kind()))
    }
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}
