//! The tests that need several of the crates.

mod beam;
mod gguf_logits;
mod grammar;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;
mod manual;
#[cfg(feature = "burn")]
mod matrix;
#[cfg(feature = "burn")]
#[path = "../../../crates/decode-cpu/tests/cpu/oracle/mod.rs"]
mod oracle;
mod speculation;
mod speculation_on_device;
mod stages;
#[path = "../../../crates/decode-checkpoint/tests/checkpoint/gguf/writer.rs"]
mod writer;
