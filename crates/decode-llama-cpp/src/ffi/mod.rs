mod gguf;
pub(crate) mod log;

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Once};

use llama_cpp_2::LlamaContextLoadError;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2 as sys;

pub(crate) use self::gguf::Header;

/// Starts llama.cpp. `LlamaBackend::init` works once per process, so it is left for the application.
pub(crate) fn backend() -> &'static LlamaBackend {
    static BACKEND: LlamaBackend = LlamaBackend {};
    static START: Once = Once::new();
    // SAFETY: It takes no arguments, and skips whatever an earlier call has done.
    START.call_once(|| unsafe { sys::llama_backend_init() });
    &BACKEND
}

fn raw(model: &LlamaModel) -> *const sys::llama_model {
    const { assert!(size_of::<LlamaModel>() == size_of::<*const sys::llama_model>()) };
    // SAFETY: In the pinned version, `LlamaModel` is a transparent wrapper of this pointer.
    unsafe { std::ptr::from_ref(model).cast::<*const sys::llama_model>().read() }
}

/// The width of the model's sliding window, or 0.
pub(crate) fn sliding_window(model: &LlamaModel) -> usize {
    // SAFETY: The model is alive while it is borrowed, and is only read.
    unsafe { sys::llama_model_n_swa(raw(model)) }.max(0) as usize
}

/// The kind of the model's tokenizer. The bindings' own method panics on all but three kinds.
pub(crate) fn vocabulary_kind(model: &LlamaModel) -> sys::llama_vocab_type {
    // SAFETY: The model is alive while it is borrowed, it always has a vocabulary object, and both are only read.
    unsafe { sys::llama_vocab_type(sys::llama_model_get_vocab(raw(model))) }
}

/// Whether the model predicts the next token from the earlier ones alone.
pub(crate) fn is_decoder_only(model: &LlamaModel) -> bool {
    // SAFETY: The model is alive while it is borrowed, and is only read.
    unsafe { !sys::llama_model_has_encoder(raw(model)) && !sys::llama_model_is_diffusion(raw(model)) }
}

/// A context that keeps its model alive. Nothing may move the context out from behind its reference.
#[derive(Debug)]
pub(crate) struct OwnedContext {
    /// Declared first, so that it is dropped first.
    context: LlamaContext<'static>,
    _model: Arc<LlamaModel>,
}

impl OwnedContext {
    pub(crate) fn new(model: Arc<LlamaModel>, params: LlamaContextParams) -> Result<Self, LlamaContextLoadError> {
        // SAFETY: The model stays where it is until `_model` is dropped, and the only borrower is dropped before that.
        let borrowed: &'static LlamaModel = unsafe { &*Arc::as_ptr(&model) };
        Ok(Self { context: borrowed.new_context(backend(), params)?, _model: model })
    }
}

impl Deref for OwnedContext {
    type Target = LlamaContext<'static>;

    fn deref(&self) -> &Self::Target {
        &self.context
    }
}

impl DerefMut for OwnedContext {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.context
    }
}
