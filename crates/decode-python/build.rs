//! Hands the docstrings of the stubs to the extension, so that editors and `help` show one text.

use std::path::Path;

const STUBS: &str = "python/decode_llm/_native.pyi";
const QUOTES: &str = "\"\"\"";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={STUBS}");
    // Lets plain cargo link the extension on macOS, where Python's symbols must be left for the loader to find.
    pyo3_build_config::add_extension_module_link_args();

    let folder = std::env::var_os("OUT_DIR").expect("cargo sets it");
    for (name, text) in docstrings(&std::fs::read_to_string(STUBS)?) {
        std::fs::write(Path::new(&folder).join(format!("{name}.txt")), text)?;
    }
    Ok(())
}

/// Each docstring without its indentation, under a name such as `verify`, `Chain` or `Chain.sample`.
fn docstrings(stubs: &str) -> Vec<(String, String)> {
    let (mut class, mut name, mut found) = ("", String::new(), Vec::new());
    // Code and docstrings take turns between the quotes.
    let mut pieces = stubs.split(QUOTES);
    while let (Some(code), Some(text)) = (pieces.next(), pieces.next()) {
        for line in code.lines() {
            let declared = |opening| line.strip_prefix(opening)?.split(['(', ':']).next();
            if let Some(declared) = declared("class ") {
                (class, name) = (declared, declared.to_owned());
            } else if let Some(function) = declared("def ") {
                name = function.to_owned();
            } else if let Some(method) = declared("    def ") {
                name = format!("{class}.{method}");
            }
        }
        found.push((name.clone(), text.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n")));
    }
    found
}
