//! Requests as the hub's settings shape them: with its token, through proxies, past redirects and passing faults.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderMap, Method, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};
use url::{Origin, Url};

use super::address::{self, failed};
use super::retry::{self, Retries};
use super::token::Token;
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
    hub: Origin,
    token: Option<Token>,
    /// Where the token was from, if the hub has refused it. It is not sent again.
    pub(super) refused_token: Option<String>,
    pub(super) patience: Duration,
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
        let Some(hub) = address::parse(&endpoint).map(|url| url.origin()) else {
            return Err(bad("HF_ENDPOINT", &address::public(&endpoint), "a URL that starts with https:// or http://"));
        };
        let seconds = settings.timeout.parse().ok().filter(|&seconds: &f64| seconds > 0.0);
        let seconds =
            seconds.ok_or_else(|| bad("HF_HUB_DOWNLOAD_TIMEOUT", &settings.timeout, "a number of seconds above 0"))?;
        let timeout = Duration::from_secs_f64(seconds.min(1e6));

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
        Ok(Self {
            agent,
            endpoint,
            hub,
            token: Token::read(settings)?,
            refused_token: None,
            patience: settings.patience,
            proxies: settings.proxies.clone(),
            has_answered: false,
        })
    }

    /// Asks for `url` from byte `from` on, and follows redirects, with the token only for the hub itself.
    pub(super) fn request(&mut self, method: &Method, url: &str, from: u64) -> Result<Answer> {
        let mut next = address::parse(url).ok_or_else(|| failed(url, "it is not a web address"))?;
        let mut from_hub = HeaderMap::new();
        for _ in 0..MAX_REDIRECTS {
            let at_hub = next.origin() == self.hub;
            let proxy = address::proxy(&self.proxies, &next)?;
            // An address that a redirect gave can hold a signature, so an error shows the first one.
            let mut response = self.call(method, &next, proxy, from).map_err(|cause| failed(url, cause))?;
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

    fn call(
        &mut self,
        method: &Method,
        url: &Url,
        proxy: Option<Proxy>,
        from: u64,
    ) -> Result<Response<Body>, ureq::Error> {
        let (at_hub, url) = (url.origin() == self.hub, url.as_str());
        let mut retries = Retries::new(self.patience);
        loop {
            let request = if method == Method::HEAD { self.agent.head(url) } else { self.agent.get(url) };
            let mut request = request.config().proxy(proxy.clone()).build();
            if let Some(token) = self.token.as_ref().filter(|_| at_hub) {
                request = request.header("authorization", &token.header);
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            match request.call() {
                Ok(response) => {
                    self.has_answered = true;
                    // The hub refuses even a public model to a token that has expired.
                    if at_hub
                        && response.status() == 401
                        && let Some(token) = self.token.take()
                    {
                        self.refused_token = Some(token.origin);
                        continue;
                    }
                    let is_passing = retry::is_passing(response.status().as_u16());
                    if !is_passing || !retries.wait(retry::asked_wait(response.headers())) {
                        return Ok(response);
                    }
                }
                Err(error) if self.may_pass(&error) && retries.wait(None) => {}
                Err(error) => return Err(error),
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
