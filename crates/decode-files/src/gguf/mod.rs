//! llama.cpp's format, which holds a model's sizes, tokenizer and weights in one file.

mod header;
mod parts;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use self::header::MAGIC;
pub use self::header::{Header, TensorEntry};
pub use self::parts::Parts;

/// Whether `path` is a file that claims to be GGUF, by its first bytes or by its name.
pub fn is_gguf(path: &Path) -> bool {
    let has_magic = || {
        let mut start = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC
    };
    path.is_file() && (path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gguf")) || has_magic())
}
