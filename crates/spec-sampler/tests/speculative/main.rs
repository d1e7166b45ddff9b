//! Speculation on scripted models: it changes nothing but the number of calls.

mod draft_model;
mod lifecycle;
mod lossless;
mod rejection;
mod sizing;
mod support;
mod world;
