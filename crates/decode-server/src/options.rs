use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use decode_engine::{Key, Request};

use crate::http::{ApiKeys, Sites};
use crate::{Error, LogEntry};

/// How a [`Server`](crate::Server) listens, and whom it answers.
#[derive(Clone)]
pub struct Options {
    pub(crate) model_name: String,
    pub(crate) address: SocketAddr,
    pub(crate) keys: ApiKeys,
    pub(crate) sites: Sites,
    pub(crate) defaults: Request,
    pub(crate) max_connections: usize,
    pub(crate) timeout: Duration,
    pub(crate) log: Arc<dyn Fn(&LogEntry) + Send + Sync>,
}

impl Options {
    /// The defaults, for a model that answers and `/v1/models` call `model_name`.
    pub fn new(model_name: impl Into<String>) -> Self {
        Self {
            model_name: model_name.into(),
            address: (Ipv4Addr::LOCALHOST, 8080).into(),
            keys: ApiKeys::default(),
            sites: Sites::default(),
            defaults: Request::new(),
            max_connections: 1000,
            timeout: Duration::from_secs(10),
            log: Arc::new(|_| {}),
        }
    }

    /// Where to listen. The default is 127.0.0.1:8080, and port 0 is any free one. Off loopback, a key is needed.
    #[must_use]
    pub fn address(self, address: impl Into<SocketAddr>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// Adds a key that clients may give. Once there is one, only `/health` answers without. Requests with different keys
    /// share no cached prefix and no drafts.
    pub fn api_key(mut self, key: &str) -> Result<Self, Error> {
        self.keys.add(key)?;
        Ok(self)
    }

    /// On loopback, also answers to this name in the `Host` header, which a reverse proxy may pass on.
    pub fn allow_host(mut self, host: &str) -> Result<Self, Error> {
        self.sites.allow_host(host)?;
        Ok(self)
    }

    /// Lets the pages of this origin use the server, by CORS. `*` is any page.
    pub fn allow_origin(mut self, origin: &str) -> Result<Self, Error> {
        self.sites.allow_origin(origin)?;
        Ok(self)
    }

    /// The keys that a request gets unless it sets or contradicts them. They win over the model's generation config.
    #[must_use]
    pub fn defaults(self, defaults: Request) -> Self {
        Self { defaults, ..self }
    }

    /// Keeps at most this many connections open. Others wait to be accepted. The default is 1,000.
    #[must_use]
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_connections: count.max(1), ..self }
    }

    /// How long a connection may be idle, or take over a request's headers. A body may take a second more for each
    /// 64 KiB, and a client may take three times as long to read on. The default is 10 seconds, and the most is a day.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(24 * 60 * 60)), ..self }
    }

    /// Is called as each request ends. It must not block, since every connection waits for it.
    #[must_use]
    pub fn log(self, log: impl Fn(&LogEntry) + Send + Sync + 'static) -> Self {
        Self { log: Arc::new(log), ..self }
    }

    /// Finds what would keep a server from starting, such as a port that is taken, before a model is loaded for it.
    pub fn check(&self) -> Result<(), Error> {
        self.listen().map(drop)
    }

    pub(crate) fn listen(&self) -> Result<TcpListener, Error> {
        let address = self.address;
        if !self.is_loopback() && self.keys.is_empty() {
            return Err(Error::NeedsKey { address });
        }
        let per_request = [Key::Prompt, Key::PromptIds, Key::Messages, Key::Tools, Key::NumReturnSequences, Key::Scope];
        if let Some(key) = per_request.into_iter().find(|&key| self.defaults.has(key)) {
            return Err(Error::BadDefault { key });
        }
        TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("model_name", &self.model_name)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
