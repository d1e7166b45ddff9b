use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Error, History, Processor, Result, TokenDataArray};

/// The caller's own [`Processor`], as a stage. Its edit depends on the history and the row alone, so the clones of a
/// stage can share one, and it need not be `Clone` or `Sync`.
#[derive(Clone)]
pub(crate) struct SharedProcessor(Arc<Mutex<dyn Processor>>);

impl SharedProcessor {
    pub(crate) const NAME: &str = "processor";

    pub(crate) fn new(processor: impl Processor + 'static) -> Self {
        Self(Arc::new(Mutex::new(processor)))
    }

    /// Edits `row`, in which a ban stays a ban. `copy` is scratch space.
    pub(crate) fn apply_to_row(&self, history: History<'_>, row: &mut [f32], copy: &mut Vec<f32>) -> Result<()> {
        row.clone_into(copy);
        self.process(history, copy)?;
        for (logit, &edited) in row.iter_mut().zip(&*copy) {
            *logit = unless_banned(*logit, edited);
        }
        Ok(())
    }

    /// Shows the processor a `row` in which every token that is no candidate is banned.
    pub(crate) fn apply_to_candidates(
        &self,
        history: History<'_>,
        candidates: &mut TokenDataArray,
        vocab_size: usize,
        row: &mut Vec<f32>,
    ) -> Result<()> {
        // An array that the caller has cut short holds ids past its length.
        let width = candidates.iter().map(|candidate| candidate.id as usize + 1).fold(vocab_size, usize::max);
        row.resize(width, 0.0);
        candidates.write_row(row);
        self.process(history, row)?;
        for candidate in candidates.as_mut_slice() {
            candidate.logit = unless_banned(candidate.logit, row[candidate.id as usize]);
        }
        Ok(())
    }

    fn process(&self, history: History<'_>, row: &mut [f32]) -> Result<()> {
        // A processor keeps only scratch space, which a panic on another thread cannot have spoilt.
        let mut processor = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        processor.process(history, row).map_err(|cause| Error::Custom { stage: Self::NAME, cause: Arc::new(cause) })
    }
}

/// A lifted ban could be a constraint's, so none is. NaN, before or after, is a ban too.
fn unless_banned(logit: f32, edited: f32) -> f32 {
    if logit > f32::NEG_INFINITY && !edited.is_nan() { edited } else { f32::NEG_INFINITY }
}

impl fmt::Debug for SharedProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}
