//! What `decode_llm.Engine` is built on. Requests and answers cross as JSON text.

mod errors;
mod event;
mod handle;
mod keys;
mod process;
mod receiver;
mod wakers;

pub(crate) use event::{Delta, Event};
pub(crate) use handle::{Handle, check_request};
pub(crate) use keys::request_keys;
pub(crate) use receiver::Receiver;
