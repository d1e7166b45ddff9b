//! Reads trained heads, with one file for each kind, and checks them against their targets.

mod assistant;
mod dflash;
mod fit;
pub(crate) mod mtp;

use std::path::Path;

use decode_files::Error::{NeedsLlamaCpp, Unsupported};
use decode_files::{Object, names};
use serde_json::Value;

use crate::config::Config;
use crate::cursor::Weights;
use crate::families::Family;
use crate::gguf::{self, GgufFile};
use crate::weights::Tensors;
use crate::{Architecture, Error, Head, Result};

/// A kind of head that has a config of its own. An MTP head has its target's.
struct Kind {
    /// Its classes in `architectures`.
    classes: &'static [&'static str],
    /// What its files call its settings and tensors.
    family: Family,
    /// Brings the settings in `config.json` to one level.
    settings: fn(&Object) -> Result<Object>,
    /// The last argument is the target.
    read: fn(&Config, &Weights, &Architecture) -> Result<Head>,
}

static KINDS: [Kind; 4] = [assistant::ASSISTANT, assistant::UNIFIED, dflash::MUSE_GLIMMER, dflash::QWEN3];

impl Kind {
    /// `keys` are those of a `config.json` or of a GGUF file.
    fn of(keys: &Object) -> Option<&'static Self> {
        let names = |key, known: &[&str]| match keys.value(key) {
            Some(Value::Array(names)) => names.iter().any(|name| known.iter().any(|known| name == known)),
            name => known.iter().any(|known| name.is_some_and(|name| name == known)),
        };
        KINDS.iter().find(|kind| {
            names("architectures", kind.classes)
                || names("model_type", kind.family.model_types)
                || names("general.architecture", kind.family.gguf_architectures)
        })
    }
}

/// Whether a `config.json` alone shows that it is a head's.
pub(crate) fn is_config_of_head(json: &Object) -> bool {
    Kind::of(json).is_some()
}

/// Whether a folder or a GGUF file holds a head and no model. It may be of any architecture.
pub(crate) fn is_head(path: &Path) -> Result<bool> {
    if path.is_file() {
        return Ok(is_gguf_head(&GgufFile::open(path)?));
    }
    Ok(is_config_of_head(&Object::read(&path.join(names::CONFIG))?) || mtp::is_alone(Tensors::in_folder(path)?.names()))
}

pub(crate) fn is_gguf_head(file: &GgufFile) -> bool {
    Kind::of(&file.keys).is_some() || mtp::is_alone(file.tensor_names())
}

/// The head in a folder or a GGUF file, if there is one.
pub(crate) fn read(path: &Path, target: &Architecture) -> Result<Option<Head>> {
    let read = || {
        let (kind, family, config, mut tensors) = if path.is_file() { open_gguf(path)? } else { open_folder(path)? };
        match kind {
            Some(kind) => family.read_all(&config, tensors, |weights| (kind.read)(&config, weights, target)).map(Some),
            None => mtp::take(&config, &mut tensors)?.map(|own| mtp::read(family, &config, own, target)).transpose(),
        }
    };
    read().map_err(refusal(path))
}

type Opened = (Option<&'static Kind>, &'static Family, Config, Tensors);

fn open_folder(folder: &Path) -> Result<Opened> {
    let json = Object::read(&folder.join(names::CONFIG))?;
    let kind = Kind::of(&json);
    let (family, config) = match kind {
        Some(kind) => (&kind.family, Config::of_family(&kind.family, (kind.settings)(&json)?)?),
        None => Config::from_json(&json)?,
    };
    let mut tensors = Tensors::in_folder(folder)?;
    tensors.discard(|name| name.ends_with("rotary_emb.inv_freq"));
    Ok((kind, family, config, tensors))
}

fn open_gguf(path: &Path) -> Result<Opened> {
    let mut file = GgufFile::open(path)?;
    // Some files have an assistant's clusters, but none says how many are active. llama.cpp passes over them too.
    file.discard(|name| name.starts_with("masked_embd_"));
    let kind = Kind::of(&file.keys);
    let family = kind.map_or_else(|| gguf::family(&file.keys), |kind| Ok(&kind.family))?;
    let mut tensors = file.tensors()?;
    let config = Config::from_gguf(family, &file.keys, &mut tensors, file.vocab_size()?)?;
    Ok((kind, family, config, tensors))
}

/// Says that it is the head in `path` that failed. The usual messages would offer to run it as a model elsewhere.
pub(crate) fn refusal(path: &Path) -> impl Fn(Error) -> Error {
    |error| {
        let problem = match error {
            Error::BadHead { problem, .. } => problem,
            Error::MissingTensor { name } => format!("it has no tensor `{name}`"),
            Error::UnexpectedTensor { name } => format!("it has a tensor `{name}` that has no place in it"),
            Error::UnknownArchitecture { name } => format!("its architecture `{name}` is not supported"),
            Error::File(Unsupported { feature } | NeedsLlamaCpp { feature }) => {
                format!("it uses {feature}, which is not supported")
            }
            other => other.to_string(),
        };
        Error::BadHead { path: path.to_owned(), problem }
    }
}
