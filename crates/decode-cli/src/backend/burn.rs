use std::path::Path;

use anyhow::Result;

use super::{Loaded, Options};

fn feature(options: &Options) -> String {
    format!("{:?}", options.backend).to_lowercase()
}

fn not_built(feature: &str) -> anyhow::Error {
    super::not_built(&format!("the {feature} backend"), feature)
}

#[cfg(not(any(feature = "ndarray", feature = "flex", feature = "wgpu")))]
pub(super) fn load(_name: &Path, options: &Options) -> Result<Loaded> {
    Err(not_built(&feature(options)))
}

#[cfg(any(feature = "ndarray", feature = "flex", feature = "wgpu"))]
pub(super) fn load(name: &Path, options: &Options) -> Result<Loaded> {
    use decode_burn::{Backend, BurnModel, Error};

    use crate::output::note;

    let backend: Backend = feature(options).parse()?;
    // The device comes first, so that a missing one is reported before any download.
    let adapter = match backend.open() {
        Err(Error::NotBuilt { .. }) => return Err(not_built(backend.name())),
        opened => opened?,
    };
    if backend == Backend::Wgpu {
        note(format!("Running on {adapter}"));
    }
    if options.threads.is_some() {
        note(format!("--threads has no effect on the {backend} backend"));
    }
    let checkpoint = super::download::open(name)?;
    Ok(Loaded::from_checkpoint(BurnModel::load(&checkpoint, adapter.device())?, &checkpoint))
}
