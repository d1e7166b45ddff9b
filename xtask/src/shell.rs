//! Runs other programs from the root of the workspace.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

thread_local! {
    static VARIABLES: RefCell<Vec<(String, String)>> = const { RefCell::new(Vec::new()) };
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A command whose `words` are split at spaces. Add a path with `arg`.
pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(program);
    command.args(words.split_whitespace()).current_dir(root());
    // Cargo describes xtask's own package in these. Build scripts that watch them would run again and again.
    let about_xtask = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(about_xtask) {
        command.env_remove(name);
    }
    command.envs(VARIABLES.with_borrow(Vec::clone));
    command
}

/// Gives these environment variables to every command that `work` makes.
pub fn with_variables<T>(variables: &[(&str, &str)], work: impl FnOnce() -> T) -> T {
    let before = VARIABLES.replace(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect());
    let result = work();
    VARIABLES.set(before);
    result
}

pub fn cargo(words: &str) -> Command {
    command(std::env::var_os("CARGO").unwrap_or("cargo".into()), words)
}

pub fn run(command: &mut Command) -> Result<()> {
    eprintln!("$ {}", show(command));
    let status = command.status().with_context(|| format!("cannot start `{}`", show(command)))?;
    ensure!(status.success(), "`{}` failed with {status}", show(command));
    Ok(())
}

/// Runs a command and returns its standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start `{}`", show(command)))?;
    ensure!(output.status.success(), "`{}` failed with {}", show(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a command that prints JSON values.
pub fn read_json(command: &mut Command) -> Result<Vec<Value>> {
    Ok(serde_json::Deserializer::from_str(&read(command)?).into_iter().collect::<Result<_, _>>()?)
}

/// Whether a command starts and succeeds. Its output is dropped.
pub fn works(command: &mut Command) -> bool {
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// Why llama.cpp cannot be built here, if it cannot.
pub fn llama_cpp_obstacle() -> Option<&'static str> {
    let has_libclang = std::env::var_os("LIBCLANG_PATH").is_some()
        || cfg!(target_os = "macos")
        || command("/sbin/ldconfig", "-p")
            .output()
            .is_ok_and(|list| String::from_utf8_lossy(&list.stdout).contains("libclang"));
    match (works(&mut command("cmake", "--version")), has_libclang) {
        (false, _) => Some("cmake is missing; install it"),
        (_, false) => Some("libclang is missing; install it (Debian: libclang-dev), or set LIBCLANG_PATH"),
        _ => None,
    }
}

fn show(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    words.join(" ")
}
