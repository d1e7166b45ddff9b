//! From a head's final states to its guesses.

use decode_checkpoint::{self as source, Architecture};
use decode_core::{Guesses, RowQuery, TokenId};

use super::Work;
use super::clusters::Clusters;
use super::slice::Slice;
use crate::band::Band;
use crate::layout::Layout;
use crate::packed::Packed;
use crate::{CpuOptions, Error};

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a model has one head")]
pub(super) enum Output {
    Slice(Slice),
    Clusters(Clusters),
}

impl Output {
    /// `shared` is the output matrix of `model`, which serves if the head has none.
    pub(super) fn load(
        source: &source::Head,
        (model, shared): (&Architecture, &Packed),
        layout: &mut Layout,
        options: &CpuOptions,
    ) -> Result<Self, Error> {
        let (own, scale_and_cap) = match source {
            source::Head::Mtp(head) => (head.output.as_ref(), (model.logit_scale, model.logit_cap)),
            source::Head::DFlash(head) => (head.output.as_ref(), (head.logit_scale, head.logit_cap)),
            source::Head::Assistant(head) => match &head.clusters {
                Some(clusters) => return Ok(Self::Clusters(Clusters::load(clusters, &head.output, layout)?)),
                None => (Some(&head.output), (1.0, None)),
            },
        };
        let output = match own {
            Some(matrix) => (matrix, None),
            None => (model.head.as_ref().unwrap_or(&model.embedding), Some(shared)),
        };
        Ok(Self::Slice(Slice::new(output, scale_and_cap, model.hidden, layout, options.head_vocabulary)?))
    }

    /// The best `count` tokens for each of the states in `band`.
    pub(super) fn best(&mut self, work: &mut Work<'_>, band: &Band, count: usize) -> Result<Vec<Guesses>, Error> {
        match self {
            Self::Slice(slice) => slice.best(work, band, count),
            Self::Clusters(clusters) => Ok(clusters.best(work, band, count)),
        }
    }
}

/// The best `count` of some `logits`, less the tokens that the model never gives.
pub(super) fn list(
    logits: &[f32],
    token_at: impl Fn(TokenId) -> TokenId,
    count: usize,
    suppressed: &[TokenId],
) -> Guesses {
    let best = RowQuery::new(0, count).answer(logits);
    let guesses = best.logprobs().map(|(index, logprob)| (token_at(index), logprob));
    guesses.filter(|(token, _)| !suppressed.contains(token)).collect()
}
