//! Which files make up a checkpoint.

use std::fs;
use std::path::Path;

use decode_files::Object;
pub(crate) use decode_files::names::*;

use crate::{Error, Result};

/// The files that a model may lack, and that change what it writes if it has them.
pub(crate) const OPTIONAL: [&str; 6] =
    [ADAPTER_CONFIG, GENERATION_CONFIG, TOKENIZER_CONFIG, SPECIAL_TOKENS, TEMPLATE_JINJA, TEMPLATE_JSON];

/// Optional files that few models have. They are fetched with the others, and never worth a request of their own.
#[cfg(feature = "download")]
pub(crate) const RARE: [&str; 2] = [ADDED_TOKENS, "additional_chat_templates/tool_use.jinja"];

/// How much of a checkpoint is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Tokenizer,
    /// With the tokenizer if there is one.
    Weights,
    Everything,
}

/// Checks that `folder` has every file that `part` cannot do without.
pub(crate) fn check(folder: &Path, part: Part) -> Result<()> {
    let require = |file: &str| match folder.join(file).is_file() {
        true => Ok(()),
        false => Err(Error::MissingFile { model: folder.display().to_string(), file: file.into() }),
    };
    if part != Part::Tokenizer {
        require(CONFIG)?;
        weights(folder)?.iter().try_for_each(|file| require(file))?;
    }
    if part == Part::Weights { Ok(()) } else { require(TOKENIZER) }
}

/// Whether `name`, joined to a folder, stays below it.
pub(crate) fn is_inner_path(name: &str) -> bool {
    name.split('/').all(is_file_name)
}

/// Whether `name` can be a part of an id, a commit or a blob's name. It needs no escape in a URL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    is_file_name(name) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The files in a folder and below it, named as the hub names them.
pub(crate) fn under(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(under(&entry.path()).into_iter().map(|inner| format!("{name}/{inner}")));
        } else if entry.path().is_file() {
            found.push(name);
        }
    }
    found
}

/// Whether any of the usual files of `folder` holds a chat template.
pub(crate) fn has_chat_template(folder: &Path) -> Result<bool> {
    let holds_one = |file| Object::read_optional(&folder.join(file)).map(|keys| keys.value("chat_template").is_some());
    Ok(folder.join(TEMPLATE_JINJA).is_file() || holds_one(TEMPLATE_JSON)? || holds_one(TOKENIZER_CONFIG)?)
}
