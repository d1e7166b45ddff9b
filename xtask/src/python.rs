//! Lints every Python file in the project.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell::{self, command};
use crate::skips::Skips;

/// The packages that the scripts import need not be installed.
const LINTERS: [(&str, &str); 2] =
    [("ruff", "check"), ("mypy", "--strict --ignore-missing-imports --follow-imports skip --scripts-are-modules")];

pub fn lint(skips: &mut Skips) -> Result<()> {
    let mut folders = Vec::new();
    find_scripts(shell::root(), &mut folders)?;
    for (tool, words) in LINTERS {
        if !shell::works(&mut command(tool, "--version")) {
            skips.skip(&format!("{tool} on the Python files"), &format!("run `pip install {tool}`"))?;
            continue;
        }
        // One folder at a time, as mypy refuses two modules of one name.
        for scripts in &folders {
            shell::run(command(tool, words).args(scripts))?;
        }
    }
    Ok(())
}

/// Adds a list of Python files for each folder that has any. Hidden folders, builds and environments are passed over.
fn find_scripts(folder: &Path, found: &mut Vec<Vec<PathBuf>>) -> Result<()> {
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut scripts = Vec::new();
    for entry in entries {
        let (path, kind, name) = (entry.path(), entry.file_type()?, entry.file_name());
        let is_ours = !name.to_string_lossy().starts_with('.') && name != "target" && !path.join("pyvenv.cfg").exists();
        if kind.is_dir() && is_ours {
            find_scripts(&path, found)?;
        } else if kind.is_file() && is_python(&path)? {
            scripts.push(path.strip_prefix(shell::root())?.to_owned());
        }
    }
    if !scripts.is_empty() {
        found.push(scripts);
    }
    Ok(())
}

fn is_python(file: &Path) -> Result<bool> {
    const SHEBANG: &[u8] = b"#!/usr/bin/env python";
    if let Some(extension) = file.extension() {
        return Ok(extension == "py" || extension == "pyi");
    }
    let mut start = Vec::new();
    std::fs::File::open(file)?.take(SHEBANG.len() as u64).read_to_end(&mut start)?;
    Ok(start == SHEBANG)
}
