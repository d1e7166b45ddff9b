//! From the engine's events to an answer, whole or streamed. A protocol says only how each step is written.

mod blocks;
mod events;
mod exchange;
mod outcome;

use axum::response::Response;
use decode_engine::{Delta, Request};
use serde_json::Value;

pub(crate) use self::blocks::Block;
pub(crate) use self::events::Events;
use self::exchange::Exchange;
pub(crate) use self::exchange::Streaming;
pub(crate) use self::outcome::{Choice, Ending, Outcome, Usage};
use crate::app::unix_time;
use crate::fault::{Fault, Result};
use crate::http::Post;
use crate::request::Body;

/// One request in one API.
pub(crate) trait Protocol: Sized + Send + 'static {
    /// Translates a body into a request for each of its prompts.
    fn read(body: &mut Body, head: Head) -> Result<(Self, Vec<Request>)>;

    /// Writes the answer of a request that does not stream.
    fn whole(&self, outcome: &Outcome) -> Response;

    /// Begins a stream.
    fn open(&mut self, events: &mut Events);

    /// Streams what is new in one choice.
    fn advance(&mut self, progress: &Progress<'_>, events: &mut Events);

    /// Ends a stream, all of whose progress has been written.
    fn close(&mut self, outcome: &Outcome, events: &mut Events);

    /// Ends a stream whose request has failed.
    fn fail(&mut self, fault: &Fault, events: &mut Events);
}

/// What is known of an answer before its first token.
pub(crate) struct Head {
    pub(crate) id: String,
    pub(crate) created: u64,
    pub(crate) model: String,
    pub(crate) streams: bool,
}

pub(crate) struct Progress<'a> {
    /// The choice's place among those of all prompts.
    pub(crate) index: usize,
    pub(crate) delta: &'a Delta,
    /// In a chat, the new pieces of the reply.
    pub(crate) blocks: &'a [Block],
}

/// Answers a request in the API of `P`.
pub(crate) async fn generate<P: Protocol>(post: Post) -> Result<Response> {
    let visit = post.visit.clone();
    let id = visit.entry().id.clone();
    let submit = move |mut body: Body| {
        let streams = body.fields.flag("stream")?;
        let head = Head { id, created: unix_time(), model: body.app.options.model_name.clone(), streams };
        let (protocol, requests) = P::read(&mut body, head)?;
        let submit = |request| body.app.engine.submit(request).map_err(|error| body.blame(error.into()));
        let receivers = requests.into_iter().map(submit).collect::<Result<_>>()?;
        Ok((protocol, receivers, body.sequences, streams))
    };
    let (protocol, receivers, sequences, streams) = post.prepare(submit).await?;
    let exchange = Exchange::new(protocol, visit, receivers, sequences);
    if streams { Ok(exchange.stream()) } else { exchange.whole().await }
}

/// The fields of two objects in one.
pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}
