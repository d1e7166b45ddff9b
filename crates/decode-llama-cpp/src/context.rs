use std::num::NonZeroU32;
use std::sync::Arc;

use decode_core::{Limits, Rows, TokenId};
use llama_cpp_2::context::params::{LlamaAttentionType, LlamaContextParams, RopeScalingType};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::{LlamaStateSeqFlags, SeqState};

use crate::error::in_range;
use crate::ffi::{self, OwnedContext, log};
use crate::{Error, Result};

/// GGML's limit.
pub(crate) const MAX_THREADS: usize = 512;
/// More than any model's context, and far from overflowing llama.cpp's 32-bit positions.
pub(crate) const MAX_TOKENS: usize = 1 << 24;
/// llama.cpp's limit.
const MAX_SEQUENCES: usize = 256;
/// llama.cpp rounds its cache up to a multiple of this, but only after it has cut the batch to the size asked for.
const CACHE_STEP: u32 = 256;
/// The guesses that a recurrent model can take back. Each costs a state, and a longer chain seldom pays.
const DEFAULT_ROLLBACK: u32 = 4;
const MAX_ROLLBACK: usize = 64;

/// One of llama.cpp's sequence ids.
pub(crate) type Sequence = i32;

/// A llama.cpp context, a batch to fill, and the rows of the last one.
#[derive(Debug)]
pub(crate) struct Context {
    inner: OwnedContext,
    batch: LlamaBatch<'static>,
    /// The places in the batch that asked for logits.
    outputs: Vec<i32>,
    /// The tokens that the file forbids, and the copy of a row in which they are at minus infinity.
    suppressed: Vec<usize>,
    masked_row: Vec<f32>,
    /// With `tips` as the number of sequence ids.
    pub(crate) limits: Limits,
    pub(crate) can_truncate: bool,
    /// If it cannot truncate, how many tokens of the last batch it can still take back.
    pub(crate) rollback: usize,
}

impl Context {
    pub(crate) fn new(model: &Arc<LlamaModel>, params: LlamaContextParams) -> Result<Self> {
        if params.embeddings() || params.attention_type() == LlamaAttentionType::NonCausal {
            return Err(Error::NotGenerative { what: "a context for embeddings or non-causal attention" });
        }
        let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
        let causal = model.meta_val_str(&format!("{architecture}.attention.causal"));
        if !ffi::is_decoder_only(model) || causal.is_ok_and(|causal| causal == "false") {
            return Err(Error::NotGenerative { what: "an encoder or a diffusion model" });
        }
        in_range("n_threads", params.n_threads(), 1, MAX_THREADS)?;
        in_range("n_threads_batch", params.n_threads_batch(), 1, MAX_THREADS)?;
        let asked = in_range("n_ctx", params.n_ctx().map_or(model.n_ctx_train(), NonZeroU32::get), 1, MAX_TOKENS)?;
        let tokens = asked.next_multiple_of(CACHE_STEP);
        let batch = in_range("n_batch", params.n_batch(), 1, i32::MAX as usize)?.min(tokens) as usize;
        let has_state = model.is_recurrent() || model.is_hybrid();
        let sequences = match params.n_seq_max() {
            _ if has_state => 1,
            0 | 1 => batch.min(MAX_SEQUENCES) as u32,
            asked => in_range("n_seq_max", asked, 1, batch.min(MAX_SEQUENCES))?,
        };
        let is_stretched = params.rope_scaling_type() != RopeScalingType::Unspecified
            || params.rope_freq_scale() != 0.0
            || params.rope_freq_base() != 0.0;
        let path = if is_stretched && model.rope_type().is_some() { asked } else { asked.min(model.n_ctx_train()) };
        let limits = Limits::new(model.n_vocab() as usize).context(path as usize).capacity(tokens as usize);

        let rollback = if has_state { rollback(&params, batch)? } else { 0 };

        let params = params.with_n_ctx(NonZeroU32::new(tokens)).with_n_seq_max(sequences).with_n_rs_seq(rollback);
        let inner =
            log::explained(|| OwnedContext::new(model.clone(), params.with_kv_unified(true).with_swa_full(true)));
        let mut context = Self {
            inner: inner.map_err(|cause| Error::Context { tokens, cause })?,
            batch: LlamaBatch::new(batch, sequences as i32),
            outputs: Vec::new(),
            suppressed: model.vocab().suppress_tokens().iter().map(|token| token.0 as usize).collect(),
            masked_row: Vec::new(),
            limits: limits.nodes_per_call(batch).tips(sequences as usize),
            can_truncate: false,
            rollback: 0,
        };
        // llama.cpp ignores `n_rs_seq` for the architectures that it cannot take back.
        if context.probe()? {
            (context.can_truncate, context.rollback) = (!has_state, rollback as usize);
        }
        Ok(context)
    }

    /// Whether the cache can drop a token, which llama.cpp tells only by trying.
    fn probe(&mut self) -> Result<bool> {
        for position in 0..self.limits.context.min(2) {
            self.evaluate([(0, position, &[0][..], false)])?;
            if self.inner.kv_cache_seq_pos_max(0) < 0 {
                return Err(Error::NotGenerative { what: "a model without a cache, such as one for embeddings," });
            }
        }
        let can_truncate = self.truncate(0, 1);
        self.truncate(0, 0);
        Ok(can_truncate)
    }

    /// Evaluates tokens, each with its position, its sequences, and whether it wants a row. They fit the limits.
    pub(crate) fn evaluate<'a>(
        &mut self,
        tokens: impl IntoIterator<Item = (TokenId, usize, &'a [Sequence], bool)>,
    ) -> Result<()> {
        self.batch.clear();
        self.outputs.clear();
        for (token, position, sequences, wants_row) in tokens {
            self.outputs.extend(wants_row.then_some(self.batch.n_tokens()));
            let added = self.batch.add(LlamaToken(token as i32), position as i32, sequences, wants_row);
            added.map_err(|error| Error::Evaluate { cause: error.to_string() })?;
        }
        if self.batch.n_tokens() == 0 {
            return Ok(());
        }
        log::explained(|| self.inner.decode(&mut self.batch)).map_err(|cause| Error::Evaluate { cause })
    }

    /// Keeps the first `len` tokens of a sequence, if the cache can. It can always keep none.
    pub(crate) fn truncate(&mut self, sequence: Sequence, len: usize) -> bool {
        self.inner.kv_cache_seq_rm(sequence, Some(len as u32), None).is_ok()
    }

    /// Makes the empty sequence `to` share the first `len` tokens of `from`. No keys or values are copied.
    pub(crate) fn share(&mut self, from: Sequence, to: Sequence, len: usize) -> Result<()> {
        let shared = self.inner.kv_cache_seq_cp(from, to, None, Some(len as u32));
        shared.map_err(|error| Error::Evaluate { cause: error.to_string() })
    }

    /// The first position of a sequence that a sliding window has not overwritten, unless none is left.
    pub(crate) fn first_position(&self, sequence: Sequence) -> Option<usize> {
        self.inner.kv_cache_seq_pos_min(sequence).try_into().ok()
    }

    pub(crate) fn clear(&mut self) {
        self.inner.clear_kv_cache();
    }

    /// The size of [`state`](Self::state).
    pub(crate) fn state_bytes(&self) -> usize {
        self.inner.state_seq_get_size_ext(0, LlamaStateSeqFlags::empty())
    }

    /// A copy of all that the cache holds of sequence 0, if llama.cpp can make one.
    pub(crate) fn state(&self) -> Option<SeqState> {
        self.inner.state_seq_get(0, LlamaStateSeqFlags::empty()).ok().filter(|state| state.byte_len() > 0)
    }

    pub(crate) fn restore(&mut self, state: &SeqState) -> Result<()> {
        log::explained(|| self.inner.state_seq_set(state, 0)).map_err(|cause| Error::Evaluate { cause })
    }
}

/// The `n_rs_seq` for a recurrent model. llama.cpp aborts unless a micro-batch has two tokens more.
fn rollback(params: &LlamaContextParams, batch: usize) -> Result<u32> {
    let micro_batch = if params.n_ubatch() == 0 { batch } else { batch.min(params.n_ubatch() as usize) };
    let most = micro_batch.saturating_sub(2).min(MAX_ROLLBACK);
    match params.n_rs_seq() {
        0 => Ok(DEFAULT_ROLLBACK.min(most as u32)),
        asked => in_range("n_rs_seq", asked, 0, most),
    }
}

impl Rows for Context {
    fn count(&self) -> usize {
        self.outputs.len()
    }

    fn row(&mut self, index: usize) -> decode_core::Result<&[f32]> {
        let missing = || decode_core::Error::RowCount { expected: index.saturating_add(1), actual: self.outputs.len() };
        let row = self.inner.get_logits_ith(*self.outputs.get(index).ok_or_else(missing)?);
        if self.suppressed.is_empty() {
            return Ok(row);
        }
        row.clone_into(&mut self.masked_row);
        for &token in self.suppressed.iter().filter(|&&token| token < row.len()) {
            self.masked_row[token] = f32::NEG_INFINITY;
        }
        Ok(&self.masked_row)
    }
}
