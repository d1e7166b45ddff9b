//! Walks a model's tensors by transformers' names, in either kind of file, and builds blocks of them.

mod attention;
mod feed_forward;
mod model;
mod names;
mod parts;
mod recurrent;

use std::cell::RefCell;

use crate::config::Config;
use crate::families::Family;
use crate::weights::Tensors;
use crate::{Matrix, Result};

/// A place in the tree of a model's tensors, such as `layers.3.mlp`. Each tensor can be taken once.
#[derive(Clone)]
pub(crate) struct Weights<'a> {
    tensors: &'a RefCell<Tensors>,
    family: &'a Family,
    /// Empty, or with a dot at its end.
    path: String,
    /// The width of a token's state.
    pub(crate) hidden: usize,
    epsilon: f32,
    /// What a norm's weights lack as they are stored.
    norm_offset: f32,
}

impl<'a> Weights<'a> {
    pub(crate) fn new(tensors: &'a RefCell<Tensors>, family: &'a Family, config: &Config) -> Result<Self> {
        let (hidden, epsilon) = (config.size("hidden_size")?, config.positive("rms_norm_eps")?);
        Ok(Self { tensors, family, path: String::new(), hidden, epsilon, norm_offset: 0.0 })
    }

    pub(crate) fn at(&self, name: &str) -> Self {
        Self { path: format!("{}{name}.", self.path), ..self.clone() }
    }

    pub(crate) fn layer(&self, index: usize) -> Self {
        self.at(&format!("layers.{index}"))
    }

    /// For norms that multiply by `1 + weight`. GGUF files hold that sum.
    pub(crate) fn with_norms_less_one(&self) -> Self {
        Self { norm_offset: if self.are_gguf() { 0.0 } else { 1.0 }, ..self.clone() }
    }

    pub(crate) fn with_epsilon(&self, epsilon: f32) -> Self {
        Self { epsilon, ..self.clone() }
    }

    pub(crate) fn are_gguf(&self) -> bool {
        self.tensors.borrow().are_gguf()
    }

    fn stored_name(&self, name: &str) -> String {
        let name = format!("{}{name}", self.path);
        if self.are_gguf() { names::in_gguf(&name, self.family.gguf_tensors).unwrap_or(name) } else { name }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tensors.borrow().contains(&self.stored_name(name))
    }

    /// Whether the module `name` is there.
    pub(crate) fn has_module(&self, name: &str) -> bool {
        self.has(&format!("{name}.weight"))
    }

    /// Passes over a module that transformers does not use either.
    pub(crate) fn skip(&self, name: &str) {
        let unused = ["weight", "bias"].map(|part| self.stored_name(&format!("{name}.{part}")));
        self.tensors.borrow_mut().discard(|name| unused.iter().any(|unused| unused == name));
    }

    /// `count` matrices in one tensor.
    pub(crate) fn stack(&self, name: &str, count: usize, rows: usize, cols: usize) -> Result<Vec<Matrix>> {
        let name = self.stored_name(name);
        self.tensors.borrow_mut().stack(&name, count, rows, cols)
    }

    /// The same, where transformers stores inputs x outputs, or else MXFP4 in two tensors. GGUF files do neither.
    pub(crate) fn transposed_stack(&self, name: &str, count: usize, rows: usize, cols: usize) -> Result<Vec<Matrix>> {
        if self.are_gguf() {
            return self.stack(name, count, rows, cols);
        }
        let (is_mxfp4, name) = (self.has(&format!("{name}_blocks")), self.stored_name(name));
        let mut tensors = self.tensors.borrow_mut();
        if is_mxfp4 { tensors.mxfp4(&name, count, rows, cols) } else { tensors.transposed(&name, count, rows, cols) }
    }

    pub(crate) fn matrix(&self, name: &str, rows: usize, cols: usize) -> Result<Matrix> {
        Ok(self.stack(name, 1, rows, cols)?.remove(0))
    }

    pub(crate) fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        self.matrix(name, 1, len)?.to_f32()
    }
}
