//! What is recorded of each request.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use decode_core::Rng;
use serde::Serialize;

use crate::app::App;

/// What nginx logs for a client that left before it had an answer.
const CLIENT_LEFT: u16 = 499;

/// One request that has ended. It holds nothing that the client or the model wrote, and displays as one line.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// What the header `x-request-id` told the client, and the end of the answer's `id`.
    pub id: String,
    /// The endpoint, or `unknown`.
    pub route: String,
    /// The HTTP status, or 499 if the client left before there was one.
    pub status: u16,
    /// `ok`, `cancelled` if the client left, or the code of an error. A stream can fail after the status 200.
    pub outcome: &'static str,
    /// Which of the API keys it gave, counted from 1.
    pub key: Option<usize>,
    /// The length of its prompts, if it was answered.
    pub prompt_tokens: usize,
    /// How many of those were in the cache.
    pub cached_tokens: usize,
    /// The tokens of all its sequences.
    pub generated_tokens: usize,
    /// The guesses that the model checked.
    pub drafted: usize,
    /// How many of those it agreed with.
    pub accepted: usize,
    /// The time from its headers to its first token.
    pub first_token_ms: Option<f64>,
    /// The time from its headers to its end.
    pub total_ms: f64,
}

impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, route, status, outcome, prompt_tokens, cached_tokens, generated_tokens, .. } = self;
        write!(f, "{route} {status} {outcome} id={id}")?;
        if let Some(key) = self.key {
            write!(f, " key={key}")?;
        }
        if prompt_tokens + generated_tokens > 0 {
            write!(f, " prompt={prompt_tokens} cached={cached_tokens} generated={generated_tokens}")?;
            write!(f, " drafted={} accepted={}", self.drafted, self.accepted)?;
        }
        if let Some(time) = self.first_token_ms {
            write!(f, " first_token_ms={time:.0}")?;
        }
        write!(f, " total_ms={:.0}", self.total_ms)
    }
}

/// A request in progress. It is logged when its last holder lets go, which a stream does when it ends or is cut.
pub(crate) struct Visit {
    pub(crate) app: Arc<App>,
    began: Instant,
    entry: Mutex<LogEntry>,
}

impl Visit {
    pub(crate) fn new(app: Arc<App>, route: &str) -> Self {
        let id = format!("{:016x}", Rng::random_seed());
        let entry = LogEntry { id, route: route.into(), status: CLIENT_LEFT, ..LogEntry::default() };
        Self { app, began: Instant::now(), entry: Mutex::new(LogEntry { outcome: "cancelled", ..entry }) }
    }

    pub(crate) fn entry(&self) -> MutexGuard<'_, LogEntry> {
        self.entry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count_generated(&self, tokens: usize) {
        let mut entry = self.entry();
        if tokens > 0 && entry.first_token_ms.is_none() {
            entry.first_token_ms = Some(self.elapsed_ms());
        }
        entry.generated_tokens += tokens;
        self.app.metrics.generated_tokens.inc_by(tokens as u64);
    }

    fn elapsed_ms(&self) -> f64 {
        self.began.elapsed().as_micros() as f64 / 1e3
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut entry = self.entry();
        entry.total_ms = self.elapsed_ms();
        self.app.metrics.record(&entry);
        (self.app.options.log)(&entry);
    }
}
