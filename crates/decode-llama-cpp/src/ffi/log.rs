//! llama.cpp says why a call failed only in its log.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Once;

use llama_cpp_sys_2 as sys;

thread_local! {
    /// The first error since the last [`explained`] call began. Later ones only repeat that it failed.
    static CAUSE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Takes the process's llama.cpp log off stderr.
pub(crate) fn capture() {
    unsafe extern "C" fn record(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
        if level == sys::GGML_LOG_LEVEL_ERROR && !text.is_null() {
            // SAFETY: llama.cpp passes a C string that lasts for the call.
            let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
            let _ = CAUSE.try_with(|cause| _ = cause.borrow_mut().get_or_insert_with(|| text.trim().to_owned()));
        }
    }
    static CAPTURE: Once = Once::new();
    // SAFETY: `record` can be called from any thread, and ignores the null pointer.
    CAPTURE.call_once(|| unsafe { sys::llama_log_set(Some(record), std::ptr::null_mut()) });
}

/// Makes a call, and replaces its error with the logged cause if there is one.
pub(crate) fn explained<T, E: ToString>(call: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    CAUSE.take();
    call().map_err(|error| CAUSE.take().unwrap_or_else(|| error.to_string()))
}
