//! Where a checkpoint's folder keeps its chat templates.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use decode_files::{FileError, Object, names, read_text};
use serde::Deserialize;
use serde_json::Value;

use super::{ChatTemplate, DEFAULT};
use crate::{Error, Result};

const KEY: &str = "chat_template";

#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

/// The folder's templates, if it has any. A damaged file fails only the chats.
pub(crate) fn read(folder: &Path, config: &Object) -> Option<ChatTemplate> {
    let template = match sources(folder, config) {
        Ok(sources) => ChatTemplate::from_sources(sources)?,
        Err(error) => ChatTemplate { problem: Some(error.to_string()), ..ChatTemplate::default() },
    };
    Some(ChatTemplate { response_template: config.value("response_template").cloned(), ..template })
}

/// Files of their own win over the tokenizer's config.
fn sources(folder: &Path, config: &Object) -> Result<Vec<(String, String)>> {
    let mut sources = Vec::new();
    let main = folder.join(names::TEMPLATE_JINJA);
    if main.symlink_metadata().is_ok() {
        sources.push((DEFAULT.to_owned(), read_text(&main)?));
    } else {
        let separate = Object::read_optional(&folder.join(names::TEMPLATE_JSON))?;
        sources = in_json(if separate.value(KEY).is_some() { &separate } else { config })?;
    }
    let others = folder.join(names::TEMPLATE_FOLDER);
    if others.is_dir() {
        for entry in fs::read_dir(&others).map_err(Error::io(&others))? {
            let entry = entry.map_err(Error::io(&others))?;
            if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".jinja")) {
                sources.push((name.to_owned(), read_text(&entry.path())?));
            }
        }
    }
    Ok(sources)
}

fn in_json(file: &Object) -> Result<Vec<(String, String)>> {
    Ok(match file.value(KEY) {
        Some(Value::Array(_)) => {
            file.get::<Vec<Named>>(KEY)?.into_iter().flatten().map(|named| (named.name, named.template)).collect()
        }
        Some(Value::Object(_)) => file.get::<BTreeMap<String, String>>(KEY)?.into_iter().flatten().collect(),
        _ => file.get(KEY)?.map(|source| (DEFAULT.to_owned(), source)).into_iter().collect(),
    })
}
