//! Walks a model's tensors by transformers' names, in either kind of file, and builds blocks of them.

mod attention;
mod feed_forward;
mod model;
mod names;
mod parts;
mod recurrent;

use std::cell::RefCell;

use decode_core::TokenId;

use crate::config::{Config, LayerKind};
use crate::families::Family;
use crate::weights::Tensors;
use crate::{Architecture, Matrix, Result};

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
    /// While a head's layer is read: the head's target, and the place of that layer.
    mirror: Option<(&'a Architecture, String)>,
}

impl<'a> Weights<'a> {
    pub(crate) fn new(tensors: &'a RefCell<Tensors>, family: &'a Family, config: &Config) -> Result<Self> {
        let (hidden, epsilon) = (config.size("hidden_size")?, config.positive("rms_norm_eps")?);
        let weights = Self { tensors, family, path: String::new(), hidden, epsilon, norm_offset: 0.0, mirror: None };
        Ok(if family.norms_less_one { weights.with_norms_less_one() } else { weights })
    }

    pub(crate) fn at(&self, name: &str) -> Self {
        Self { path: format!("{}{name}.", self.path), ..self.clone() }
    }

    pub(crate) fn layer(&self, index: usize) -> Self {
        match &self.mirror {
            Some((_, path)) => Self { path: path.clone(), ..self.clone() },
            None => self.at(&format!("layers.{index}")),
        }
    }

    /// A cursor with which a family reads only its last layer, and finds that at `layer`. The rest is `target`'s.
    pub(crate) fn mirroring<'b>(&self, target: &'b Architecture, layer: &Self) -> Weights<'b>
    where
        'a: 'b,
    {
        Weights { mirror: Some((target, layer.path.clone())), ..self.clone() }
    }

    /// The indices and kinds of the layers that a family is to read.
    pub(crate) fn layers_to_read(&self, kinds: Vec<LayerKind>) -> impl Iterator<Item = (usize, LayerKind)> + use<> {
        let first = if self.mirror.is_some() { kinds.len().saturating_sub(1) } else { 0 };
        kinds.into_iter().enumerate().skip(first)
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
        self.discard(|name| unused.iter().any(|unused| unused == name));
    }

    /// Passes over tensors by their whole stored names.
    pub(crate) fn discard(&self, is_unused: impl Fn(&str) -> bool) {
        self.tensors.borrow_mut().discard(is_unused);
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

    /// The module `name`, with a row for each token, if it is there.
    pub(crate) fn optional_table(&self, name: &str, vocab_size: usize) -> Result<Option<Matrix>> {
        self.has_module(name).then(|| self.at(name).matrix("weight", vocab_size, self.hidden)).transpose()
    }

    pub(crate) fn token_ids(&self, name: &str, len: usize) -> Result<Vec<TokenId>> {
        let name = self.stored_name(name);
        self.tensors.borrow_mut().token_ids(&name, len)
    }

    pub(crate) fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        self.matrix(name, 1, len)?.to_f32()
    }
}
