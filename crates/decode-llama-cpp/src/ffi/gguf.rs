use std::ffi::{CStr, CString};
use std::ptr::{NonNull, null_mut};

use llama_cpp_sys_2 as sys;

/// A GGUF file's metadata and list of tensors. A key of another type reads as missing, where ggml would abort.
pub(crate) struct Header(NonNull<sys::gguf_context>);

impl Header {
    pub(crate) fn read(path: &CStr) -> Option<Self> {
        let params = sys::gguf_init_params { no_alloc: true, ctx: null_mut() };
        // SAFETY: `path` is a C string, and a null `ctx` asks for no tensor data.
        NonNull::new(unsafe { sys::gguf_init_from_file(path.as_ptr(), params) }).map(Self)
    }

    /// How long the file must be to hold every tensor.
    pub(crate) fn file_length(&self) -> u64 {
        let header = self.0.as_ptr();
        // SAFETY: The header is alive, and each index is below the count.
        unsafe {
            let end = |index| {
                sys::gguf_get_tensor_offset(header, index).saturating_add(sys::gguf_get_tensor_size(header, index))
            };
            let last = (0..sys::gguf_get_n_tensors(header)).map(end).max();
            last.map_or(0, |end| end.saturating_add(sys::gguf_get_data_offset(header)) as u64)
        }
    }

    pub(crate) fn number(&self, key: &str) -> Option<u32> {
        // SAFETY: `find` gives the index of a value of this type.
        self.find(key, sys::GGUF_TYPE_UINT32).map(|index| unsafe { sys::gguf_get_val_u32(self.0.as_ptr(), index) })
    }

    pub(crate) fn float(&self, key: &str) -> Option<f32> {
        // SAFETY: `find` gives the index of a value of this type.
        self.find(key, sys::GGUF_TYPE_FLOAT32).map(|index| unsafe { sys::gguf_get_val_f32(self.0.as_ptr(), index) })
    }

    /// The names of the tensors that hold plain integers.
    pub(crate) fn integer_tensors(&self) -> Vec<&CStr> {
        let (header, integers) = (self.0.as_ptr(), sys::GGML_TYPE_I8..=sys::GGML_TYPE_I64);
        // SAFETY: Each index is below the count, and the names last as long as the header.
        unsafe {
            let indices = 0..sys::gguf_get_n_tensors(header);
            let found = indices.filter(|&index| integers.contains(&sys::gguf_get_tensor_type(header, index)));
            found.map(|index| CStr::from_ptr(sys::gguf_get_tensor_name(header, index))).collect()
        }
    }

    pub(crate) fn text(&self, key: &str) -> Option<&CStr> {
        let index = self.find(key, sys::GGUF_TYPE_STRING)?;
        // SAFETY: The value is a string, which lasts as long as the header.
        Some(unsafe { CStr::from_ptr(sys::gguf_get_val_str(self.0.as_ptr(), index)) })
    }

    pub(crate) fn texts(&self, key: &str) -> Option<Vec<&CStr>> {
        let (header, index) = (self.0.as_ptr(), self.find(key, sys::GGUF_TYPE_ARRAY)?);
        // SAFETY: The value is an array, whose items are read only if they are strings and last as long as the header.
        unsafe {
            let item = |item| CStr::from_ptr(sys::gguf_get_arr_str(header, index, item));
            let holds_strings = sys::gguf_get_arr_type(header, index) == sys::GGUF_TYPE_STRING;
            holds_strings.then(|| (0..sys::gguf_get_arr_n(header, index)).map(item).collect())
        }
    }

    pub(crate) fn index(&self, key: &str) -> Option<i64> {
        let key = CString::new(key).ok()?;
        // SAFETY: The header is alive, and `key` is a C string.
        Some(unsafe { sys::gguf_find_key(self.0.as_ptr(), key.as_ptr()) }).filter(|&index| index >= 0)
    }

    fn find(&self, key: &str, kind: sys::gguf_type) -> Option<i64> {
        // SAFETY: The index is that of a key.
        self.index(key).filter(|&index| unsafe { sys::gguf_get_kv_type(self.0.as_ptr(), index) } == kind)
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        // SAFETY: `read` made the pointer, and nothing else frees it.
        unsafe { sys::gguf_free(self.0.as_ptr()) }
    }
}
