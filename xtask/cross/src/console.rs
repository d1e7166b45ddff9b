//! Standard output, which bare WebAssembly has to borrow from `run.mjs`.

#[cfg(not(target_family = "wasm"))]
pub(crate) fn print(line: &str) {
    println!("{line}");
}

#[cfg(target_family = "wasm")]
#[allow(unsafe_code, reason = "an import from the host")]
pub(crate) fn print(line: &str) {
    // SAFETY: `run.mjs` defines it with this signature, and it takes no pointer.
    #[link(wasm_import_module = "console")]
    unsafe extern "C" {
        safe fn put(byte: u32);
    }
    for byte in line.bytes().chain([b'\n']) {
        put(byte.into());
    }
}

/// On WebAssembly a panic would otherwise be a trap with no message.
pub(crate) fn show_panics() {
    std::panic::set_hook(Box::new(|panic| print(&panic.to_string())));
}
