//! The tests that need several of the crates.

mod beam;
mod gguf_logits;
mod grammar;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;
mod manual;
#[cfg(feature = "burn")]
mod matrix;
mod speculation;
mod speculation_on_device;
mod stages;
#[path = "../../../crates/decode-checkpoint/tests/checkpoint/gguf/writer.rs"]
mod writer;
