use burn::tensor::{Tensor, TensorData};
use decode_core::{BestLogits, RowQuery, Rows};

#[cfg(feature = "wgpu")]
use crate::select::{LastTable, Selection};
use crate::{Error, Result};

/// A tensor of logits as [`Rows`], so that sampling, beams and verification can use any Burn model's output.
///
/// With the feature `wgpu`, on a CubeCL device, [`Rows::best`] finds the best tokens and the softmax of all rows there,
/// draws from them, and reads only that back. Elsewhere a row is read whole when it is first asked for.
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use decode_burn::TensorRows;
/// use decode_core::{RowQuery, Rows};
///
/// let logits = Tensor::from_floats([[0.0, 2.0, 1.0], [5.0, 5.0, f32::NAN]], &Device::flex());
/// let best = TensorRows::new(logits).best(&[RowQuery::new(0, 2), RowQuery::new(1, 1)])?;
/// assert_eq!(best[0].tokens(), [(1, 2.0), (2, 1.0)]);
/// assert_eq!(best[1].tokens(), [(0, 5.0)]);
/// assert!((best[1].softmax().of(5.0) - 0.5f32.ln()).abs() < 1e-6);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct TensorRows {
    logits: Option<Tensor<2>>,
    #[cfg(feature = "wgpu")]
    selection: Option<Selection>,
    #[cfg(feature = "wgpu")]
    table: LastTable,
    fetched: Vec<Option<Vec<f32>>>,
    bytes_read: u64,
}

impl TensorRows {
    /// Takes logits of the shape `[rows, vocab_size]`, of any float type and with any strides.
    pub fn new(logits: Tensor<2>) -> Self {
        let mut rows = Self::default();
        rows.reset(logits);
        rows
    }

    /// Replaces the logits with the next step's, or with none. It saves [`new`](Self::new) an upload on most steps.
    pub fn reset(&mut self, logits: impl Into<Option<Tensor<2>>>) {
        self.logits = logits.into().map(Tensor::without_autodiff);
        self.fetched.clear();
        self.fetched.resize(self.logits.as_ref().map_or(0, |logits| logits.dims()[0]), None);
        #[cfg(feature = "wgpu")]
        {
            self.selection = self.logits.as_ref().and_then(Selection::new);
        }
    }

    /// The logits, if there are any.
    pub fn logits(&self) -> Option<Tensor<2>> {
        self.logits.clone()
    }

    /// The bytes read back from the device so far, for these logits and all earlier ones.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    fn check_row(&self, index: usize) -> decode_core::Result<&Tensor<2>> {
        let missing = || decode_core::Error::RowCount { expected: index.saturating_add(1), actual: self.count() };
        self.logits.as_ref().filter(|_| index < self.count()).ok_or_else(missing)
    }

    fn read_row(&self, logits: &Tensor<2>, index: usize) -> Result<TensorData> {
        #[cfg(feature = "wgpu")]
        if let Some(data) = self.selection.as_ref().and_then(|selection| selection.read_row(index)) {
            return data;
        }
        logits.clone().narrow(0, index, 1).try_into_data().map_err(Error::device)
    }

    /// The answer to each query that the device can take, all in one transfer.
    fn best_on_device(&mut self, queries: &[RowQuery<'_>]) -> Result<Vec<Option<BestLogits>>> {
        #[cfg(feature = "wgpu")]
        if let Some(selection) = &self.selection {
            let short: Vec<_> = queries.iter().filter(|query| selection.can_list(query.count)).collect();
            let (lists, bytes) = selection.best(&short, &mut self.table)?;
            self.bytes_read += bytes as u64;
            let mut lists = lists.into_iter();
            let answer = |query: &RowQuery<'_>| if selection.can_list(query.count) { lists.next() } else { None };
            return Ok(queries.iter().map(answer).collect());
        }
        Ok(queries.iter().map(|_| None).collect())
    }
}

impl Rows for TensorRows {
    fn count(&self) -> usize {
        self.fetched.len()
    }

    fn row(&mut self, index: usize) -> decode_core::Result<&[f32]> {
        let logits = self.check_row(index)?;
        if self.fetched[index].is_none() && logits.dims()[1] > 0 {
            let data = self.read_row(logits, index)?;
            self.bytes_read += data.as_bytes().len() as u64;
            self.fetched[index] = Some(data.try_into_vec_as().map_err(Error::device)?);
        }
        Ok(self.fetched[index].as_deref().unwrap_or_default())
    }

    #[cfg(feature = "wgpu")]
    fn is_on_device(&self) -> bool {
        self.selection.is_some()
    }

    fn best(&mut self, queries: &[RowQuery<'_>]) -> decode_core::Result<Vec<BestLogits>> {
        for query in queries {
            self.check_row(query.row)?;
        }
        let mut answers = Vec::with_capacity(queries.len());
        for (query, listed) in queries.iter().zip(self.best_on_device(queries)?) {
            answers.push(match listed {
                Some(best) => best,
                None => query.answer(self.row(query.row)?),
            });
        }
        Ok(answers)
    }

    fn wait(&mut self) -> decode_core::Result<()> {
        match &self.logits {
            Some(logits) => Ok(logits.device().sync().map_err(Error::device)?),
            None => Ok(()),
        }
    }
}
