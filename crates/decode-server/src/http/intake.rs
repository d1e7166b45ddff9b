//! Reads bodies, and bounds their size, their time, and the memory and the threads of all together.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_ENCODING;
use decode_engine::json::{self, MAX_BYTES, MAX_VALUES};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::Caller;
use crate::app::{App, aside};
use crate::fault::{Fault, Result};
use crate::log::Visit;
use crate::request::Body;

/// The bodies that are being read, or wait to be prepared, take no more than this together.
const ALL_BODIES_BYTES: usize = 16 * MAX_BYTES;
/// A parsed body takes many times its size, and a few threads are enough to get past a slow grammar.
const PREPARED_AT_ONCE: usize = 4;
const SLOWEST_BYTES_PER_SECOND: f64 = 65_536.0;

pub(crate) struct Intake {
    bytes: Arc<Semaphore>,
    preparers: Arc<Semaphore>,
}

impl Intake {
    pub(crate) fn new() -> Self {
        Self { bytes: Semaphore::new(ALL_BODIES_BYTES).into(), preparers: Semaphore::new(PREPARED_AT_ONCE).into() }
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let reserved = self.bytes.clone().try_acquire_many_owned(bytes as u32);
        reserved.map_err(|_| Fault::busy("too many large requests are waiting; try again later"))
    }
}

/// A request that the guard has let in, with its body read and not yet parsed.
pub(crate) struct Post {
    pub(crate) visit: Arc<Visit>,
    caller: Caller,
    bytes: Vec<u8>,
    reserved: OwnedSemaphorePermit,
}

impl Post {
    /// Parses the body and hands it to `work`, on a helper thread.
    pub(crate) async fn prepare<T: Send + 'static>(
        self,
        work: impl FnOnce(Body) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { visit, caller, bytes, reserved } = self;
        let app = visit.app.clone();
        let turn = app.intake.preparers.clone().acquire_owned().await.map_err(Fault::internal)?;
        aside(move || {
            // The thread runs on if the client leaves, so it is the one to hold these.
            let _held = (turn, reserved);
            let not_text = |error| Fault::new(StatusCode::BAD_REQUEST, "invalid_json", error);
            let text = io::read_to_string(decode_files::text_reader(bytes.as_slice())).map_err(not_text)?;
            work(Body::new(app, caller, json::object(&json::keep_big_integers(&text), MAX_VALUES)?)?)
        })
        .await
    }
}

impl FromRequest<Arc<App>> for Post {
    type Rejection = Fault;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let admitted = parts.extensions.remove::<(Arc<Visit>, Caller)>();
        let (visit, caller) = admitted.ok_or_else(|| Fault::internal("the request has not passed the guard"))?;
        if parts.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            let message = "the body is compressed; send it as it is";
            return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "compressed_body", message));
        }
        check_size(body.size_hint().lower())?;

        let deadline = Instant::now() + app.options.timeout;
        let (mut chunks, mut bytes, mut reserved) = (body.into_data_stream(), Vec::new(), app.intake.reserve(0)?);
        loop {
            let earned = Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_BYTES_PER_SECOND);
            let next = timeout_at(deadline + earned, chunks.next()).await;
            let too_slow = |_| Fault::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body came too slowly");
            let Some(chunk) = next.map_err(too_slow)? else { return Ok(Self { visit, caller, bytes, reserved }) };
            let chunk =
                chunk.map_err(|_| Fault::new(StatusCode::BAD_REQUEST, "broken_body", "the body was cut off"))?;
            check_size((bytes.len() + chunk.len()) as u64)?;
            reserved.merge(app.intake.reserve(chunk.len())?);
            bytes.extend_from_slice(&chunk);
        }
    }
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_BYTES as u64 {
        let message = format!("the body is over the limit of {} MiB", MAX_BYTES >> 20);
        return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
    }
    Ok(())
}
