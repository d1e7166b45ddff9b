use std::ops::Range;

use super::rows::missing;
use crate::{BestLogits, Result, RowQuery, Rows};

/// One strategy's part of a call's rows.
pub(crate) struct Share<'a> {
    pub(crate) rows: &'a mut dyn Rows,
    pub(crate) range: Range<usize>,
}

impl Share<'_> {
    /// Where one of its rows lies among the call's.
    fn place(&self, index: usize) -> Result<usize> {
        self.range.clone().nth(index).ok_or_else(|| missing(index, self.count()))
    }
}

impl Rows for Share<'_> {
    fn count(&self) -> usize {
        self.range.len()
    }

    fn row(&mut self, index: usize) -> Result<&[f32]> {
        self.rows.row(self.place(index)?)
    }

    fn is_on_device(&self) -> bool {
        self.rows.is_on_device()
    }

    fn best(&mut self, queries: &[RowQuery<'_>]) -> Result<Vec<BestLogits>> {
        let mut placed = Vec::with_capacity(queries.len());
        for query in queries {
            placed.push(query.for_row(self.place(query.row)?));
        }
        self.rows.best(&placed)
    }

    fn wait(&mut self) -> Result<()> {
        self.rows.wait()
    }
}
