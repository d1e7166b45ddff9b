use std::path::Path;

use decode_burn::{Backend, BurnModel, DType};

use super::{CacheType, LoadOptions, Loaded};
use crate::{Error, Result};

pub(super) fn load(name: &Path, backend: Backend, options: &LoadOptions) -> Result<Loaded> {
    // The device comes first, so that a missing one is reported before any download.
    let adapter = backend.open().map_err(decode_core::Error::from)?;
    let checkpoint = options.loader().open(name)?;
    let mut model = BurnModel::load(&checkpoint, adapter.device()).map_err(decode_core::Error::from)?;
    if options.cache_type == Some(CacheType::F16) {
        let refusal =
            |error: decode_burn::Error| Error::BadOption { option: "--cache-type", problem: error.to_string() };
        model = model.cache_dtype(DType::F16).map_err(refusal)?;
    }
    if let Some(tokens) = options.context {
        model = model.context(tokens);
    }
    Ok(Loaded::from_checkpoint(Box::new(model), &checkpoint, adapter.to_string()))
}
