//! Any bytes, bare and laid over the header of a sound GGUF file, are refused or give a model that can be read.
#![no_main]

#[path = "../../../crates/decode-checkpoint/tests/checkpoint/gguf/writer.rs"]
mod writer;

use std::sync::LazyLock;

use decode_checkpoint::{Checkpoint, Loader, Tokenizer};
use decode_core::Vocabulary;
use writer::container::write;
use writer::{F16, Gguf, projections};

static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let tiny = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/tiny/llama")).unwrap();
    // SentencePiece has no patterns to compile, which would take most of each run.
    let gguf = Gguf::convert(&tiny, F16).set("tokenizer.ggml.model", "llama");
    gguf.set("tokenizer.ggml.merges", ()).set("tokenizer.ggml.scores", ()).bytes()
});

/// The keys and the list of tensors lie within this many bytes.
const HEADER: usize = 8192;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut damaged = SOUND.clone();
    for &[low, high, byte] in bytes.as_chunks().0.iter().take(4) {
        damaged[usize::from(u16::from_le_bytes([low, high])) % HEADER] = byte;
    }
    for file in [write(bytes), write(&damaged)] {
        match Checkpoint::open(&file) {
            Ok(checkpoint) => {
                for (_, projection) in checkpoint.architecture().blocks.iter().flat_map(|one| projections(&one.block)) {
                    let rows = projection.weight.rows();
                    projection.weight.read_rows(rows - 1..rows, &mut Vec::new()).unwrap();
                }
                tokenize(checkpoint.tokenizer(), bytes);
            }
            Err(_) => drop(Loader::new().open_tokenizer(&file).inspect(|tokenizer| tokenize(tokenizer, bytes))),
        }
    }
});

fn tokenize(tokenizer: &Tokenizer, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = (tokenizer.encode(&text), tokenizer.tokenize(&text));
}
