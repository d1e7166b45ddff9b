use std::path::Path;

use anyhow::Result;

use super::{Loaded, Options};

pub(super) fn load(_name: &Path, options: &Options) -> Result<Loaded> {
    let feature = format!("{:?}", options.backend).to_lowercase();
    Err(super::not_built(&format!("the {feature} backend"), &feature))
}
