//! Lints every Python file in the project, and tests the package `decode_llm` and the server's Python clients.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{self, cargo, command};
use crate::skips::Skips;

const SOURCE: &str = "crates/decode-python/python";
const TESTS: &str = "crates/decode-python/tests";
const LLAMA_CPP_TESTS: &str = "crates/decode-python/tests/with_llama_cpp";
const CLIENT_TESTS: &str = "crates/decode-server/tests/clients";
const EXTENSION: &str = if cfg!(windows) { "decode_llm/_native.pyd" } else { "decode_llm/_native.abi3.so" };

/// The environments that `.ci/python` installs.
const MAIN_ENVIRONMENT: &str = "python";
const LLAMA_CPP_ENVIRONMENT: &str = "python-llama-cpp";

/// Of other packages mypy reads only stubs, such as numpy's. Torch and transformers would take it minutes.
const STRICT: &str = "--strict --ignore-missing-imports --follow-imports skip";

pub fn run(skips: &mut Skips) -> Result<()> {
    lint(skips)?;
    test("--package decode-python", skips)?;
    test_clients("--package decode-cli", skips)
}

pub fn lint(skips: &mut Skips) -> Result<()> {
    let tool = |name, words: &str| in_environment(MAIN_ENVIRONMENT, name, words);
    let mut folders = Vec::new();
    find_scripts(shell::root(), &mut folders)?;

    if shell::works(&mut tool("ruff", "--version")) {
        shell::run(tool("ruff", "check").args(folders.iter().flatten()))?;
    } else {
        skips.skip("ruff on the Python files", "run `pip install ruff`")?;
    }

    if !can_import(MAIN_ENVIRONMENT, "mypy,numpy") {
        return skips.skip("mypy on the Python files", "run `pip install mypy numpy`");
    }
    shell::run(&mut tool("python3", &format!("-m mypy {STRICT} {SOURCE}/decode_llm")))?;
    // One folder at a time, as mypy refuses two modules of one name.
    let is_script = |file: &Path| ![SOURCE, TESTS, CLIENT_TESTS].iter().any(|folder| file.starts_with(folder));
    for scripts in folders.iter().filter(|files| is_script(&files[0])) {
        let words = format!("-m mypy {STRICT} --no-site-packages --scripts-are-modules");
        shell::run(tool("python3", &words).args(scripts))?;
    }
    Ok(())
}

/// Builds the extension, puts it into the package's source, and runs pytest there.
///
/// `build` is cargo's words for what to build. Only those of an earlier build save compiling its dependencies again.
pub fn test(build: &str, skips: &mut Skips) -> Result<()> {
    if !can_import(MAIN_ENVIRONMENT, "numpy,pytest") {
        return skips.skip("the Python package's tests", "run `pip install numpy pytest`, or `.ci/python` for all");
    }
    shell::run(&mut cargo(&format!("build {build}")))?;
    let built = shell::target().join(format!("debug/{DLL_PREFIX}decode_llm{DLL_SUFFIX}"));
    let source = shell::root().join(SOURCE);
    // A process that has the old file loaded would crash if it were overwritten.
    _ = std::fs::remove_file(source.join(EXTENSION));
    std::fs::copy(&built, source.join(EXTENSION)).with_context(|| format!("cannot copy {}", built.display()))?;

    let require_all = if skips.require_all() { "--require-all" } else { "" };
    let main_tests = format!("{TESTS} --ignore {LLAMA_CPP_TESTS}");
    for (environment, tests) in [(MAIN_ENVIRONMENT, main_tests.as_str()), (LLAMA_CPP_ENVIRONMENT, LLAMA_CPP_TESTS)] {
        let mut pytest = in_environment(environment, "python3", &format!("-m pytest -q -rfEs {tests} {require_all}"));
        shell::run(pytest.env("PYTHONPATH", &source))?;
    }
    Ok(())
}

/// Builds the command, and has the packages of OpenAI and Anthropic talk to its server. `build` is as for [`test`].
pub fn test_clients(build: &str, skips: &mut Skips) -> Result<()> {
    if !can_import(MAIN_ENVIRONMENT, "anthropic,openai,pytest") {
        return skips.skip("the server's Python clients", "run `pip install anthropic openai pytest`");
    }
    shell::run(&mut cargo(&format!("build {build} --bin decode")))?;
    let mut pytest = in_environment(MAIN_ENVIRONMENT, "python3", &format!("-m pytest -q {CLIENT_TESTS}"));
    shell::run(pytest.env("DECODE", shell::target().join(format!("debug/decode{EXE_SUFFIX}"))))
}

/// A command that finds its programs in an environment from `.ci/python`, or else where the user has them.
fn in_environment(environment: &str, program: &str, words: &str) -> Command {
    let installed = std::env::home_dir().unwrap_or_default().join(".cache/decode-tools").join(environment).join("bin");
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(std::iter::once(installed).chain(std::env::split_paths(&inherited)));
    let mut command = command(program, words);
    command.env("PATH", path.unwrap_or(inherited));
    command
}

fn can_import(environment: &str, modules: &str) -> bool {
    shell::works(in_environment(environment, "python3", "-c").arg(format!("import {modules}")))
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
