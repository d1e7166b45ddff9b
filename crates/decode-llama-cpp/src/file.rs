//! Loads a GGUF file, after refusing what llama.cpp would abort on.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;

use crate::ffi::{self, Header, log};
use crate::tokenizer::WITH_WORDPIECE;
use crate::{Error, Result};

// llama.cpp's own limits, past which it aborts.
const MAX_LAYERS: u32 = 512;
const MAX_EXPERTS: u32 = 1024;

pub(crate) fn load(path: &Path, params: &LlamaModelParams) -> Result<LlamaModel> {
    let unreadable = |cause| Error::Io { path: path.to_owned(), cause };
    let (file, mut magic) = (File::open(path).map_err(unreadable)?, Vec::new());
    let actual = file.metadata().map_err(unreadable)?.len();
    file.take(4).read_to_end(&mut magic).map_err(unreadable)?;
    if magic != b"GGUF" {
        return Err(Error::NotGguf { path: path.to_owned() });
    }

    let cannot_load = |cause| Error::Load { path: path.to_owned(), cause };
    let malformed = |problem| Error::Malformed { path: path.to_owned(), problem };
    let name = path.to_str().and_then(|name| CString::new(name).ok());
    let name = name.ok_or_else(|| cannot_load("its path is not UTF-8; rename it".into()))?;
    let header = log::explained(|| Header::read(&name).ok_or("its header cannot be read")).map_err(malformed)?;
    match header.file_length() {
        expected if actual < expected => return Err(Error::Truncated { path: path.to_owned(), expected, actual }),
        _ => check_metadata(&header).map_err(malformed)?,
    }
    // It would be refused later, but llama.cpp can abort while it loads one.
    if header.text("tokenizer.ggml.model") == Some(c"bert") {
        return Err(Error::NotGenerative { what: WITH_WORDPIECE });
    }
    log::explained(|| LlamaModel::load_from_file(ffi::backend(), path, params)).map_err(cannot_load)
}

fn check_metadata(header: &Header) -> Result<(), String> {
    let architecture = header.text("general.architecture").unwrap_or_default().to_string_lossy();
    let check = |key: &str, min: u32, max: u32| match header.number(&format!("{architecture}.{key}")) {
        Some(value) if value < min || value > max => Err(format!("`{key}` is {value} and must be {min} to {max}")),
        value => Ok(value.unwrap_or(0)),
    };
    let layers = check("block_count", 1, MAX_LAYERS)?;
    check("nextn_predict_layers", 0, layers)?;
    let experts = check("expert_count", 0, MAX_EXPERTS)?;
    check("expert_used_count", experts.min(1), experts)?;
    if experts > 0 && header.index(&format!("{architecture}.expert_used_count")).is_none() {
        return Err(format!("it has {experts} experts and no `expert_used_count`"));
    }
    let scaling = header.text(&format!("{architecture}.rope.scaling.type"));
    if let Some(scaling) = scaling.filter(|scaling| ![c"none", c"linear", c"yarn", c"longrope"].contains(scaling)) {
        return Err(format!("`rope.scaling.type` is {scaling:?}, which llama.cpp does not know"));
    }
    check("context_length", 1, i32::MAX as u32)?;
    check("embedding_length", 1, i32::MAX as u32)?;
    for key in ["attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"] {
        if let Some(epsilon) = header.float(&format!("{architecture}.{key}")).filter(|e| !(0.0..1.0).contains(e)) {
            return Err(format!("`{key}` is {epsilon} and must be from 0 to below 1"));
        }
    }
    let needs_floats = |name: &&CStr| *name == c"token_embd.weight" || name.to_bytes().ends_with(b"norm.weight");
    if let Some(name) = header.integer_tensors().into_iter().find(needs_floats) {
        return Err(format!("the tensor {name:?} holds integers"));
    }

    let tokens = header.texts("tokenizer.ggml.tokens").unwrap_or_default();
    let mut seen = HashSet::with_capacity(tokens.len());
    match tokens.into_iter().find(|&token| !token.is_empty() && !seen.insert(token)) {
        Some(token) => Err(format!("the token {token:?} is listed twice")),
        None => Ok(()),
    }
}
