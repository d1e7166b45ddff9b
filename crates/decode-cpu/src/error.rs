/// Why a model could not be loaded, or its cache could not grow.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error(transparent)]
    Checkpoint(#[from] decode_checkpoint::Error),
    #[error("the CPU runner does not implement {feature}")]
    Unsupported { feature: String },
    #[error("could not get {bytes} bytes of memory ({cause}); use a smaller model or a shorter context")]
    Memory { bytes: usize, cause: std::io::Error },
    #[error("cannot run on {threads} threads; use 1 to {limit}")]
    ThreadCount { threads: usize, limit: usize },
    #[error("`{setting}` is 0; give it at least 1")]
    ZeroLimit { setting: &'static str },
    #[error("the weights are already quantised, as {stored}; leave out `quantize`")]
    AlreadyQuantized { stored: decode_checkpoint::BlockType },
    #[error("{variable} is {given:?}; on this processor it can be {}", available.join(", "))]
    InstructionSet { variable: &'static str, given: String, available: Vec<&'static str> },
    #[error("could not start {threads} threads ({cause}); use fewer")]
    Spawn { threads: usize, cause: String },
}

impl Error {
    pub(crate) fn unsupported(feature: impl std::fmt::Debug) -> Self {
        Self::Unsupported { feature: format!("{feature:?}") }
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
