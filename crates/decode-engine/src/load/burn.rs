use std::path::Path;

use decode_burn::{Backend, BurnModel};

use super::{CacheType, LoadOptions, Loaded};
use crate::{Error, Result};

pub(super) fn load(name: &Path, backend: Backend, options: &LoadOptions) -> Result<Loaded> {
    if options.cache_type == Some(CacheType::F16) {
        let problem = format!("f16 is not available on the {backend} backend; leave it out, or use --backend cpu");
        return Err(Error::BadOption { option: "--cache-type", problem });
    }
    // The device comes first, so that a missing one is reported before any download.
    let adapter = backend.open().map_err(decode_core::Error::from)?;
    let checkpoint = options.loader().open(name)?;
    let mut model = BurnModel::load(&checkpoint, adapter.device()).map_err(decode_core::Error::from)?;
    if let Some(tokens) = options.context {
        model = model.context(tokens);
    }
    Ok(Loaded::from_checkpoint(Box::new(model), &checkpoint, adapter.to_string()))
}
