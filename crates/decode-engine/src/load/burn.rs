use std::path::Path;

use decode_burn::{Backend, BurnModel, DType, Transformer};

use super::{LoadOption, LoadOptions, Loaded};
use crate::{CacheType, Error, Result};

pub(super) fn load(name: &Path, backend: Backend, options: &LoadOptions) -> Result<Loaded> {
    // The device comes first, so that a missing one is reported before any download.
    let adapter = backend.open().map_err(decode_core::Error::from)?;
    let checkpoint = options.checkpoint(name)?;
    let architecture = checkpoint.architecture().for_context(options.context.unwrap_or(0));
    let network = Transformer::load_with_head(&architecture, checkpoint.head(), adapter.device());
    let mut model = BurnModel::new(network.map_err(decode_core::Error::from)?, adapter.device());
    match options.cache_type {
        None | Some(CacheType::F32) => {}
        Some(CacheType::F16) => {
            let option = LoadOption::CacheType;
            let refusal = |error: decode_burn::Error| Error::BadOption { option, problem: error.to_string() };
            model = model.cache_dtype(DType::F16).map_err(refusal)?;
        }
        Some(integers @ (CacheType::I16 | CacheType::Q8_0)) => {
            let problem = format!("is {integers}, and Burn's backends take f32 or f16");
            return Err(Error::BadOption { option: LoadOption::CacheType, problem });
        }
    }
    if let Some(tokens) = options.context {
        model = model.context(tokens);
    }
    Ok(Loaded::from_checkpoint(Box::new(model), &checkpoint, adapter.to_string()))
}
