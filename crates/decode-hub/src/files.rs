//! Which files make up a checkpoint.

use std::path::Path;

use decode_files::Object;
pub(crate) use decode_files::names::*;

use crate::{Error, Result};

/// The files that a model may do without.
pub(crate) const OPTIONAL: [&str; 5] =
    [GENERATION_CONFIG, TOKENIZER_CONFIG, SPECIAL_TOKENS, TEMPLATE_JINJA, TEMPLATE_JSON];

/// Optional files that few models have. They are fetched with the others, and never worth a request of their own.
#[cfg(feature = "download")]
pub(crate) const RARE: [&str; 2] = [ADDED_TOKENS, "additional_chat_templates/tool_use.jinja"];

/// How much of a checkpoint is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Tokenizer,
    Everything,
}

/// Checks that `folder` has every file that `part` cannot do without.
pub(crate) fn check(folder: &Path, part: Part) -> Result<()> {
    let require = |file: &str| match folder.join(file).is_file() {
        true => Ok(()),
        false => Err(Error::MissingFile { model: folder.display().to_string(), file: file.into() }),
    };
    if part == Part::Everything {
        require(CONFIG)?;
        weights(folder)?.iter().try_for_each(|file| require(file))?;
    }
    require(TOKENIZER)
}

/// Whether `name` is safe as a relative path and as the end of a URL.
pub(crate) fn is_plain_path(name: &str) -> bool {
    name.split('/').all(is_plain_name)
}

/// Whether any of the usual files of `folder` holds a chat template.
pub(crate) fn has_chat_template(folder: &Path) -> Result<bool> {
    let holds_one = |file| Object::read_optional(&folder.join(file)).map(|keys| keys.value("chat_template").is_some());
    Ok(folder.join(TEMPLATE_JINJA).is_file() || holds_one(TEMPLATE_JSON)? || holds_one(TOKENIZER_CONFIG)?)
}
