//! A stand-in for a GPU that counts what would cross to the host.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{BestLogits, Limits, Model, Node, NodeId, Result, RowBuffer, RowQuery, Rows, TokenId};

/// A maximum, a sum, a token and its logit.
const WEIGHED_BYTES: usize = 16;

/// Wraps a model so that its rows claim to be [on a device](Rows::is_on_device), and notes each transfer.
#[derive(Debug)]
pub struct OnDevice<M> {
    model: M,
    rows: RowBuffer,
    /// Whether each row has been read already, after which it stays on the host.
    is_read: Vec<bool>,
    transfers: Transfers,
}

/// One readback from an [`OnDevice`] model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// Its size. Every list of a transfer counts as long as the longest one that was asked for, as on a real device.
    pub bytes: usize,
    /// How many rows the model's call had.
    pub rows: usize,
    /// Whether it was a whole row, and not lists of the best logits.
    pub is_whole_row: bool,
}

/// The transfers of an [`OnDevice`] model, to look at while a decoder owns it.
#[derive(Clone, Debug, Default)]
pub struct Transfers(Arc<Mutex<Vec<Transfer>>>);

impl Transfers {
    /// The transfers since this was last called.
    pub fn take(&self) -> Vec<Transfer> {
        std::mem::take(&mut self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Transfer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<M: Model> OnDevice<M> {
    /// Starts with no transfers.
    pub fn new(model: M) -> Self {
        Self { model, rows: RowBuffer::default(), is_read: Vec::new(), transfers: Transfers::default() }
    }

    /// A handle to its transfers, past and future.
    pub fn transfers(&self) -> Transfers {
        self.transfers.clone()
    }
}

impl<M: Model> Model for OnDevice<M> {
    fn limits(&self) -> Limits {
        self.model.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        let vocab_size = self.limits().vocab_size;
        let rows = self.model.extend(nodes)?;
        self.rows.reset(rows.count(), vocab_size);
        for index in 0..rows.count() {
            self.rows.set(index, rows.row(index)?)?;
        }
        self.is_read = vec![false; rows.count()];
        Ok(self)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.model.retain(tips)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.model.resume_point(node)
    }
}

impl<M> Rows for OnDevice<M> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn row(&mut self, index: usize) -> Result<&[f32]> {
        let rows = self.count();
        let row = self.rows.row(index)?;
        if !self.is_read[index] {
            self.is_read[index] = true;
            self.transfers.lock().push(Transfer { bytes: size_of_val(row), rows, is_whole_row: true });
        }
        Ok(row)
    }

    fn is_on_device(&self) -> bool {
        true
    }

    fn best(&mut self, queries: &[RowQuery<'_>]) -> Result<Vec<BestLogits>> {
        let answers = self.rows.best(queries)?;
        if let Some(longest) =
            queries.iter().zip(&answers).map(|(query, best)| query.count.min(best.vocab_size())).max()
        {
            // The log-softmax takes as much room as one more token.
            let lists = queries.len() * (longest + 1) * size_of::<(TokenId, f32)>();
            let bytes = lists + queries.iter().filter_map(RowQuery::weighing).count() * WEIGHED_BYTES;
            self.transfers.lock().push(Transfer { bytes, rows: self.count(), is_whole_row: false });
        }
        Ok(answers)
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }
}
