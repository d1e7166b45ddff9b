//! What `decode_llm.Engine` is built on. Requests and answers cross as JSON text.

mod delta;
mod errors;
mod event;
mod handle;
mod keys;
mod process;
mod receiver;
mod wakers;

pub(crate) use delta::{CallDelta, Delta};
pub(crate) use event::Event;
pub(crate) use handle::{Handle, check_request};
pub(crate) use keys::request_keys;
pub(crate) use receiver::Receiver;
