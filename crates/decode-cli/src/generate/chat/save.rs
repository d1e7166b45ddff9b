//! `/save`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use decode_files::read_text;
use serde_json::Value;

/// Writes the messages as `--messages` reads them, to a new file that only its owner can read, or over an earlier chat.
pub(super) fn save(file: &str, messages: &[Value]) -> Result<()> {
    // No shell has seen the name.
    let in_home = file.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = in_home.unwrap_or_else(|| PathBuf::from(file));
    ensure!(
        !path.exists() || holds_chat_or_nothing(&path),
        "it holds something other than a chat; choose another name"
    );

    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let text = serde_json::to_string_pretty(messages)? + "\n";
    Ok(options.write(true).create(true).truncate(true).open(path)?.write_all(text.as_bytes())?)
}

fn holds_chat_or_nothing(path: &Path) -> bool {
    let is_chat = |messages: Vec<Value>| messages.iter().all(|message| message["role"].is_string());
    path.is_file()
        && read_text(path).is_ok_and(|text| text.is_empty() || serde_json::from_str(&text).is_ok_and(is_chat))
}
