use std::path::Path;

use decode_checkpoint::FileError;
use decode_core::Model;
use decode_cpu::{CpuModel, CpuOptions};

use super::{LoadOptions, Loaded};
use crate::{Error, Result};

pub(super) fn load(name: &Path, options: &LoadOptions) -> Result<Loaded> {
    let mut settings = CpuOptions::new();
    if let Some(threads) = options.threads {
        settings = settings.threads(threads);
    }
    if let Some(tokens) = options.context {
        settings = settings.context(tokens);
    }
    if let Some(to) = options.quantize {
        settings = settings.quantize(to);
    }
    if let Some(cache_type) = options.cache_type {
        settings = settings.cache_type(cache_type);
    }
    let checkpoint = options.checkpoint(name)?;
    let model = CpuModel::load_with(&checkpoint, &settings).map_err(refusal)?;
    let longer = checkpoint.architecture().long_context.as_ref();
    let has_longer_context = longer.is_some_and(|longer| longer.context > model.limits().context);
    Ok(Loaded { has_longer_context, ..Loaded::from_checkpoint(Box::new(model), &checkpoint, "the CPU".into()) })
}

/// Keeps in sight whether it is the kind of model that cannot be run, as another backend may then be tried.
fn refusal(error: decode_cpu::Error) -> Error {
    match error {
        decode_cpu::Error::Checkpoint(error) => error.into(),
        decode_cpu::Error::Unsupported { feature } => decode_checkpoint::Error::unsupported(feature).into(),
        error => decode_core::Error::from(error).into(),
    }
}
