//! Reads trained heads, with one file for each kind, and checks them against their targets.

mod fit;
pub(crate) mod mtp;

use std::path::Path;

use decode_files::{Object, names};

use crate::config::Config;
use crate::gguf::{self, GgufFile};
use crate::weights::Tensors;
use crate::{Architecture, Error, Head, Result};

/// Whether a folder or a GGUF file holds a head and no model. It may be of any architecture.
pub(crate) fn is_head(path: &Path) -> Result<bool> {
    if path.is_file() {
        return Ok(is_gguf_head(&GgufFile::open(path)?));
    }
    Ok(mtp::is_alone(Tensors::in_folder(path)?.names()))
}

pub(crate) fn is_gguf_head(file: &GgufFile) -> bool {
    mtp::is_alone(file.tensor_names())
}

/// The head in a folder or a GGUF file, if there is one.
pub(crate) fn read(path: &Path, target: &Architecture) -> Result<Option<Head>> {
    let read = || {
        let (family, config, mut tensors) = if path.is_file() {
            let file = GgufFile::open(path)?;
            let (family, mut tensors) = (gguf::family(&file.keys)?, file.tensors()?);
            (family, Config::from_gguf(family, &file.keys, &mut tensors, file.vocab_size()?)?, tensors)
        } else {
            let (family, config) = Config::from_json(&Object::read(&path.join(names::CONFIG))?)?;
            (family, config, Tensors::in_folder(path)?)
        };
        mtp::take(&config, &mut tensors)?.map(|tensors| mtp::read(family, &config, tensors, target)).transpose()
    };
    read().map_err(refusal(path))
}

/// Says that it is the head in `path` that failed. The usual messages would offer to run it as a model elsewhere.
pub(crate) fn refusal(path: &Path) -> impl Fn(Error) -> Error {
    |error| {
        let problem = match error {
            Error::BadHead { problem, .. } => problem,
            Error::MissingTensor { name } => format!("it has no tensor `{name}`"),
            Error::UnexpectedTensor { name } => format!("it has a tensor `{name}` that has no place in it"),
            Error::UnknownArchitecture { name } => format!("its architecture `{name}` is not supported"),
            Error::Unsupported { feature } | Error::NeedsLlamaCpp { feature } => {
                format!("it uses {feature}, which is not supported")
            }
            other => other.to_string(),
        };
        Error::BadHead { path: path.to_owned(), problem }
    }
}
