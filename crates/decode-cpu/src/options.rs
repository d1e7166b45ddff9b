use crate::{CacheType, Error, InstructionSet, Quantization};

/// How to run a [`CpuModel`](crate::CpuModel).
#[derive(Clone, Debug, Default)]
pub struct CpuOptions {
    pub(crate) threads: Option<usize>,
    pub(crate) context: Option<usize>,
    pub(crate) rows_per_call: Option<usize>,
    pub(crate) anchors: Option<usize>,
    pub(crate) head_vocabulary: Option<usize>,
    pub(crate) quantization: Option<Quantization>,
    pub(crate) cache_type: Option<CacheType>,
    pub(crate) instruction_set: Option<InstructionSet>,
}

impl CpuOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs on this many threads, from 1 to 1,024. The default is [`performance_cores`](crate::performance_cores).
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Holds at most this many tokens in the KV cache, over all sequences. Memory is taken as they come.
    ///
    /// The default is what fits in half of the memory that is free once the weights are loaded, or a quarter with
    /// recurrent blocks. A model with LongRoPE keeps its short context unless this is longer.
    #[must_use]
    pub fn context(self, tokens: usize) -> Self {
        Self { context: Some(tokens), ..self }
    }

    /// Gives at most this many rows of logits in a call, which also bounds the width of a beam search.
    ///
    /// The default is what fits in a quarter of the memory that is free once the weights are loaded.
    #[must_use]
    pub fn rows_per_call(self, rows: usize) -> Self {
        Self { rows_per_call: Some(rows), ..self }
    }

    /// Lets a model with recurrent blocks or windows keep at most this many anchors, and as many ended sequences. Each takes the
    /// memory of a state or a window, and saves a later request from evaluating the tokens before it.
    ///
    /// The default is what fits in a sixteenth of the memory that is free once the weights are loaded, for each.
    #[must_use]
    pub fn anchors(self, anchors: usize) -> Self {
        Self { anchors: Some(anchors), ..self }
    }

    /// Has a trained head guess from the first `tokens` of the vocabulary, and from the rarer ones that the sequence's
    /// scope has seen lately. `usize::MAX` gives it the whole vocabulary. An assistant that has clusters of
    /// tokens guesses from the best of those instead.
    ///
    /// The default is 12 times the model's width, and at least 8,192. Those take about as long as the head itself.
    #[must_use]
    pub fn head_vocabulary(self, tokens: usize) -> Self {
        Self { head_vocabulary: Some(tokens), ..self }
    }

    /// Quantises the weights while loading them. The embedding and the output get 8 bits, and routers stay as they are.
    /// Weights that are already quantised are refused.
    #[must_use]
    pub fn quantize(self, quantization: Quantization) -> Self {
        Self { quantization: Some(quantization), ..self }
    }

    /// Stores the KV cache in this type. The default is f32 with unquantised weights. With quantised ones it is i16
    /// on x86-64, and f16 elsewhere.
    #[must_use]
    pub fn cache_type(self, cache_type: CacheType) -> Self {
        Self { cache_type: Some(cache_type), ..self }
    }

    /// Runs the kernels of this instruction set, to test or time them. The default is the one that the environment
    /// variable `DECODE_INSTRUCTION_SET` names, or else the one that goes with the [`SimdLevel`](decode_core::SimdLevel) in force.
    #[must_use]
    pub fn instruction_set(self, instruction_set: InstructionSet) -> Self {
        Self { instruction_set: Some(instruction_set), ..self }
    }

    pub(crate) fn cache_type_for(&self, quantised_weights: bool) -> CacheType {
        // NEON multiplies 16-bit integers no faster than floats.
        const NARROW: CacheType = if cfg!(target_arch = "x86_64") { CacheType::I16 } else { CacheType::F16 };
        self.cache_type.unwrap_or(if quantised_weights { NARROW } else { CacheType::F32 })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let limits = [
            ("context", self.context),
            ("rows_per_call", self.rows_per_call),
            ("head_vocabulary", self.head_vocabulary),
        ];
        for (setting, limit) in limits {
            if limit == Some(0) {
                return Err(Error::ZeroLimit { setting });
            }
        }
        Ok(())
    }
}
