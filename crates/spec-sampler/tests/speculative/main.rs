//! Speculation on scripted models: it changes nothing but the number of calls.

mod draft_model;
mod lossless;
mod rejection;
mod sizing;
mod support;
