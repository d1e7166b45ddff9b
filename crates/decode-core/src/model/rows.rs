use crate::{BestLogits, Error, Result, RowQuery};

/// Rows of logits, fetched on demand, so that a model on a GPU need not ship rows that nobody reads.
///
/// A slice, array or `Vec` of rows is one too; [`FlatRows`] views one flat slice as rows.
///
/// Rows on a device override the three provided methods, and a type that wraps other rows forwards them.
pub trait Rows {
    /// How many rows there are.
    fn count(&self) -> usize;

    /// One row, indexed by token id. Past the last row it is an error.
    fn row(&mut self, index: usize) -> Result<&[f32]>;

    /// Whether a row has to be transferred to be read. Samplers and strategies then ask for its [`best`](Self::best)
    /// logits, and read it only where those cannot settle the outcome. The default is false.
    fn is_on_device(&self) -> bool {
        false
    }

    /// One answer for each of `queries`, in order. A device gives them all in one transfer, and the default reads the rows.
    fn best(&mut self, queries: &[RowQuery<'_>]) -> Result<Vec<BestLogits>> {
        queries.iter().map(|query| Ok(query.answer(self.row(query.row)?))).collect()
    }

    /// Returns once the rows have been computed, so that a call can be timed. The default reads the first row.
    fn wait(&mut self) -> Result<()> {
        if self.count() > 0 {
            self.row(0)?;
        }
        Ok(())
    }
}

macro_rules! list_of_rows {
    ($list:ty $(, $length:ident)?) => {
        impl<R: AsRef<[f32]> $(, const $length: usize)?> Rows for $list {
            fn count(&self) -> usize {
                self.len()
            }

            fn row(&mut self, index: usize) -> Result<&[f32]> {
                self.get(index).map(R::as_ref).ok_or_else(|| missing(index, self.len()))
            }
        }
    };
}
list_of_rows!(&[R]);
list_of_rows!(Vec<R>);
list_of_rows!([R; N], N);

pub(super) fn missing(index: usize, count: usize) -> Error {
    Error::RowCount { expected: index.saturating_add(1), actual: count }
}

/// Rows that lie one after another in a slice.
#[derive(Clone, Copy, Debug)]
pub struct FlatRows<'a> {
    values: &'a [f32],
    width: usize,
}

impl<'a> FlatRows<'a> {
    /// Fails unless `values` is a whole number of rows of `width`.
    pub fn new(values: &'a [f32], width: usize) -> Result<Self> {
        if width == 0 || !values.len().is_multiple_of(width) {
            return Err(Error::RowWidth { values: values.len(), width });
        }
        Ok(Self { values, width })
    }

    fn get(self, index: usize) -> Result<&'a [f32]> {
        self.values.chunks_exact(self.width).nth(index).ok_or_else(|| missing(index, self.count()))
    }
}

impl Rows for FlatRows<'_> {
    fn count(&self) -> usize {
        self.values.len() / self.width
    }

    fn row(&mut self, index: usize) -> Result<&[f32]> {
        self.get(index)
    }
}

/// Owned rows whose storage is reused, for a model to fill and return from [`extend`](crate::Model::extend).
#[derive(Clone, Debug, Default)]
pub struct RowBuffer {
    values: Vec<f32>,
    count: usize,
    width: usize,
}

impl RowBuffer {
    /// Makes room for `count` rows of `width` and returns them, flat and with stale values, to be overwritten.
    pub fn reset(&mut self, count: usize, width: usize) -> &mut [f32] {
        (self.count, self.width) = (count, width);
        if self.values.len() < count * width {
            self.values.resize(count * width, 0.0);
        }
        &mut self.values[..count * width]
    }

    /// Overwrites one row.
    pub fn set(&mut self, index: usize, row: &[f32]) -> Result<()> {
        if index >= self.count {
            return Err(missing(index, self.count));
        }
        if row.len() != self.width {
            return Err(Error::RowWidth { values: row.len(), width: self.width });
        }
        self.values[index * self.width..][..self.width].copy_from_slice(row);
        Ok(())
    }
}

impl Rows for RowBuffer {
    fn count(&self) -> usize {
        self.count
    }

    fn row(&mut self, index: usize) -> Result<&[f32]> {
        FlatRows { values: &self.values[..self.count * self.width], width: self.width.max(1) }.get(index)
    }
}
