use burn::tensor::Tensor;
use decode_core::Rows;

use crate::Error;

/// A call's logits. They stay on the device, and a row is read back when it is first asked for.
#[derive(Debug, Default)]
pub(crate) struct DeviceRows {
    pub(crate) logits: Option<Tensor<2>>,
    fetched: Vec<Option<Vec<f32>>>,
    pub(crate) bytes_read: u64,
}

impl DeviceRows {
    pub(crate) fn reset(&mut self, logits: Option<Tensor<2>>) {
        self.fetched.clear();
        self.fetched.resize(logits.as_ref().map_or(0, |logits| logits.dims()[0]), None);
        self.logits = logits;
    }
}

impl Rows for DeviceRows {
    fn count(&self) -> usize {
        self.fetched.len()
    }

    fn row(&mut self, index: usize) -> decode_core::Result<&[f32]> {
        let actual = self.count();
        match (&self.logits, self.fetched.get_mut(index)) {
            (_, Some(Some(row))) => Ok(row),
            (Some(logits), Some(unread)) => {
                let data = logits.clone().narrow(0, index, 1).try_into_data().map_err(Error::device)?;
                self.bytes_read += data.as_bytes().len() as u64;
                Ok(unread.insert(data.try_into_vec_as().map_err(Error::device)?))
            }
            _ => Err(decode_core::Error::RowCount { expected: index.saturating_add(1), actual }),
        }
    }
}
