//! `decode-llama-cpp` against llama.cpp itself and against `decode-cpu`, on GGUF files that the tests write.

mod bad_input;
mod branching;
mod gguf;
mod parity;
mod recurrent;
mod rows;
mod sampler;
mod tokenizer;

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use decode_checkpoint::Checkpoint;
use decode_llama_cpp::llama_cpp_2::context::params::LlamaContextParams;
use decode_llama_cpp::llama_cpp_2::llama_backend::LlamaBackend;
use decode_llama_cpp::llama_cpp_2::model::LlamaModel;
use decode_llama_cpp::{LlamaCppModel, LlamaCppOptions};
use tempfile::TempDir;

use crate::writer::Gguf;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn tiny() -> Checkpoint {
    Checkpoint::open(Path::new(ROOT).join("tests/data/tiny/llama")).unwrap()
}

/// The tiny Llama with a SentencePiece-style tokenizer, which is smaller than its logits are wide.
fn sentencepiece() -> (Checkpoint, Gguf) {
    let folder = TempDir::new().unwrap();
    for source in ["tests/data/tiny/llama", "../crates/decode-text/tests/data/sentencepiece"] {
        for file in fs::read_dir(Path::new(ROOT).join(source)).unwrap().map(Result::unwrap) {
            fs::write(folder.path().join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
        }
    }
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    let gguf = Gguf::llama(&checkpoint).set("tokenizer.ggml.eos_token_id", 2);
    (checkpoint, gguf)
}

/// Tests run side by side, and llama.cpp's threads spin while they wait for each other.
fn options() -> LlamaCppOptions {
    LlamaCppOptions::new().threads(1)
}

fn params() -> LlamaContextParams {
    LlamaContextParams::default().with_n_threads(1).with_n_threads_batch(1)
}

fn open(gguf: &Gguf) -> decode_llama_cpp::Result<LlamaCppModel> {
    LlamaCppModel::open_with(gguf.write(), &options())
}

/// Loads a model as an application with a backend of its own would.
fn load(gguf: &Gguf) -> Arc<LlamaModel> {
    static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
        open(&Gguf::llama(&tiny())).unwrap();
        LlamaBackend::init().expect("opening a model leaves the backend to the application")
    });
    Arc::new(LlamaModel::load_from_file(&BACKEND, gguf.write(), &Default::default()).unwrap())
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, impl ToString>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "`{message}` lacks `{words}`");
}
