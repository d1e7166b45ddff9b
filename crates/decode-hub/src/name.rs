use std::path::Path;

use crate::files;

/// A model on the hub: `owner/name`, `owner/name:QUANT`, or the bare `name` of its oldest models.
pub(crate) struct HubName<'a> {
    pub(crate) id: &'a str,
    pub(crate) quantisation: Option<&'a str>,
}

impl<'a> HubName<'a> {
    pub(crate) fn parse(path: &'a Path) -> Option<Self> {
        let name = path.to_str()?;
        match name.split_once(':') {
            Some((id, tag)) => {
                let is_name = id.contains('/') && is_id(id) && files::is_inner_path(tag);
                is_name.then_some(Self { id, quantisation: Some(tag) })
            }
            None => {
                let is_file = [".gguf", ".safetensors", ".json", ".bin"].iter().any(|ending| name.ends_with(ending));
                (is_id(name) && !is_file).then_some(Self { id: name, quantisation: None })
            }
        }
    }

    /// `models/smol` beside a folder `models`, or a bare `smol`, is more likely a mistyped path than an id.
    pub(crate) fn may_be_path(&self) -> bool {
        self.id.split_once('/').is_none_or(|(owner, _)| Path::new(owner).is_dir())
    }
}

fn is_id(name: &str) -> bool {
    let is_part = |part: &str| files::is_plain_name(part) && !part.starts_with(['.', '-']) && !part.contains("--");
    name.split('/').count() <= 2 && name.split('/').all(is_part)
}
