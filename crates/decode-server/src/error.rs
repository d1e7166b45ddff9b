use std::io;
use std::net::SocketAddr;

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("other machines can reach {address}, so it needs an API key")]
    NeedsKey { address: SocketAddr },
    #[error("an API key must not be empty, and may hold only ASCII letters, digits and punctuation")]
    BadKey,
    #[error("{host:?} is not a host's name; write it with no scheme or port, as in llm.example.com")]
    BadHost { host: String },
    #[error("{origin:?} is not an origin; write it with no path, as in https://app.example.com, or * for any")]
    BadOrigin { origin: String },
    #[error("{key} cannot be a default, as each request brings its own")]
    BadDefault { key: decode_engine::Key },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot start the server's thread: {cause}")]
    Thread { cause: io::Error },
}
