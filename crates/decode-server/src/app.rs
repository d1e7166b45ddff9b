//! What all requests share.

use std::time::{SystemTime, UNIX_EPOCH};

use decode_engine::Handle;

use crate::Options;
use crate::fault::{Fault, Result};
use crate::http::Intake;
use crate::metrics::Metrics;

pub(crate) struct App {
    pub(crate) engine: Handle,
    pub(crate) options: Options,
    pub(crate) intake: Intake,
    pub(crate) metrics: Metrics,
    pub(crate) started: u64,
}

impl App {
    pub(crate) fn new(engine: Handle, options: Options) -> Self {
        Self { intake: Intake::new(), metrics: Metrics::new(), started: unix_time(), engine, options }
    }
}

/// Does `work` on a helper thread, so that no connection waits for it. A panic there fails this request alone.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Fault::internal("the request ended in a panic")))
}

pub(crate) fn unix_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}
