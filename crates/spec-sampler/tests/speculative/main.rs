//! Speculation on scripted models: it changes nothing but the number of calls.

mod draft_model;
mod head;
mod lifecycle;
mod lossless;
mod recurrent;
mod rejection;
mod simulate;
mod sizing;
mod support;
mod world;
