use std::fs;
use std::path::Path;

use crate::{Error, Result};

/// A text file without the byte order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(Error::io(path))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
