use std::path::Path;

use anyhow::Result;

use super::{Loaded, Options};

pub(super) fn load(_path: &Path, _options: &Options) -> Result<Loaded> {
    Err(super::not_built("GGUF files", "llama-cpp"))
}
