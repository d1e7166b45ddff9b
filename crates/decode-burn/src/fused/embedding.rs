//! The two ends of a model: from tokens to states, and from states to logits.

use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, Architecture};

use super::blocks::{Loading, Work};
use super::kernels::look_up::Key;
use super::kernels::normalise::{NodeRows, Norm, Normalise};
use super::kernels::product::After;
use super::matrix::Matrix;
use super::projection::{Projection, whole_bias};
use crate::Result;

pub(super) struct Embedding {
    tokens: Matrix,
    scale: f32,
    positions: Option<Matrix>,
    norm: Option<Norm>,
}

impl Embedding {
    pub(super) fn load(loading: &Loading) -> Result<Self> {
        let Architecture { embedding, embedding_scale, embedding_norm, positions, .. } = loading.architecture;
        Ok(Self {
            tokens: Matrix::load(loading.gpu, embedding)?,
            scale: *embedding_scale,
            positions: positions.as_ref().map(|table| Matrix::load(loading.gpu, table)).transpose()?,
            norm: embedding_norm.as_ref().map(|norm| loading.norm(norm)).transpose()?,
        })
    }

    /// How a trained head embeds tokens: without positions, and with its own matrix if it has one.
    pub(super) fn for_head(&self, loading: &Loading, own: Option<&checkpoint::Matrix>) -> Result<Self> {
        let tokens = own.map_or_else(|| Ok(self.tokens.clone()), |matrix| Matrix::load(loading.gpu, matrix))?;
        Ok(Self { tokens, scale: self.scale, positions: None, norm: self.norm.clone() })
    }

    /// Writes each node's first state to `target`. It may work in the buffer of results.
    pub(super) fn run(&self, work: Work<'_>, target: &Handle) {
        let Work { client, call, buffers, .. } = work;
        let looked_up = if self.norm.is_some() { &buffers.results } else { target };
        self.tokens.look_up(client, Key::Token, self.scale, call, looked_up);
        if let Some(positions) = &self.positions {
            positions.look_up(client, Key::Position, 1.0, call, looked_up);
        }
        if let Some(norm) = &self.norm {
            Normalise::new(norm).launch(
                client,
                call,
                NodeRows::whole(looked_up, norm.len),
                NodeRows::whole(target, norm.len),
            );
        }
    }

    /// The model's output matrix, which may be this embedding.
    pub(super) fn output<'a>(&self, loading: &Loading<'a>) -> Result<Unembedding<'a>> {
        match &loading.architecture.head {
            Some(head) => Unembedding::load(loading, head),
            None => Ok(Unembedding { matrix: self.tokens.clone(), source: &loading.architecture.embedding }),
        }
    }
}

/// A matrix that gives logits.
pub(super) struct Unembedding<'a> {
    matrix: Matrix,
    source: &'a checkpoint::Matrix,
}

impl<'a> Unembedding<'a> {
    pub(super) fn load(loading: &Loading, source: &'a checkpoint::Matrix) -> Result<Self> {
        Ok(Self { matrix: Matrix::load(loading.gpu, source)?, source })
    }

    /// Its product with states that go through `norm`, with the model's scale, cap and suppressed tokens.
    pub(super) fn after(&self, loading: &Loading, norm: &checkpoint::Norm) -> Result<Projection> {
        let &Architecture { logit_scale, logit_cap, ref suppressed_tokens, .. } = loading.architecture;
        let mut bias = whole_bias(self.source, None, Some(norm))?;
        suppressed_tokens.iter().for_each(|&token| bias[token as usize] = f32::NEG_INFINITY);
        let after = After { scale: logit_scale, cap: logit_cap, ..After::default() };
        let projection = Projection::new(loading.gpu, Some(norm), self.matrix.clone(), &bias, after)?;
        projection.compile(loading.gpu.client());
        Ok(projection)
    }
}
