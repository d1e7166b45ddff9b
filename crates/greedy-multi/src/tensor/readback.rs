use std::fmt;

use burn::tensor::{Element, ExecutionError, Int, Tensor, TensorData, Transaction};

use crate::{Error, Result};

type Decode<T> = Box<dyn FnOnce(&[i32], &[f32]) -> T + Send>;

/// A result that is still on the device. Reading it takes one transfer, blocking or not.
#[must_use = "the result is lost unless it is read"]
pub struct Readback<T> {
    /// Token ids and counts travel as integers, apart from the probabilities. An empty result needs no transfer.
    ints: Vec<Tensor<2, Int>>,
    floats: Option<Tensor<2>>,
    decode: Decode<T>,
}

impl<T> Readback<T> {
    /// `decode` gets the values of all the tensors of integers, one after another, and then the floats.
    pub(super) fn new(
        ints: Vec<Tensor<2, Int>>,
        floats: Option<Tensor<2>>,
        decode: impl FnOnce(&[i32], &[f32]) -> T + Send + 'static,
    ) -> Self {
        Self { ints, floats, decode: Box::new(decode) }
    }

    /// How many bytes the transfer moves.
    pub fn bytes(&self) -> usize {
        let ints = self.ints.iter().map(|ints| ints.shape().num_elements() * ints.dtype().size());
        let floats = self.floats.iter().map(|floats| floats.shape().num_elements() * floats.dtype().size());
        ints.chain(floats).sum()
    }

    /// Blocks until the device has the result, and returns it.
    pub fn read(self) -> Result<T> {
        let outcome = self.transaction().map_or(Ok(Vec::new()), Transaction::try_execute);
        self.finish(outcome)
    }

    /// As [`read`](Self::read), without blocking. It runs on any executor.
    pub async fn read_async(self) -> Result<T> {
        let transaction = self.transaction();
        let outcome = match transaction {
            Some(transaction) => transaction.execute_async().await,
            None => Ok(Vec::new()),
        };
        self.finish(outcome)
    }

    fn transaction(&self) -> Option<Transaction> {
        let with_ints = self.ints.iter().cloned().fold(Transaction::default(), Transaction::register);
        match &self.floats {
            Some(floats) => Some(with_ints.register(floats.clone())),
            None => (!self.ints.is_empty()).then_some(with_ints),
        }
    }

    fn finish(self, outcome: Result<Vec<TensorData>, ExecutionError>) -> Result<T> {
        let mut data = outcome.map_err(read_error)?.into_iter();
        let mut ints = Vec::new();
        for _ in &self.ints {
            ints.extend(next_values::<i32>(&mut data)?);
        }
        let floats = if self.floats.is_some() { next_values(&mut data)? } else { Vec::new() };
        Ok((self.decode)(&ints, &floats))
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Readback").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}

pub(super) fn next_values<E: Element>(data: &mut impl Iterator<Item = TensorData>) -> Result<Vec<E>> {
    data.next().ok_or_else(|| read_error("a tensor is missing from the answer"))?.try_into_vec_as().map_err(read_error)
}

pub(super) fn read_error(cause: impl fmt::Display) -> Error {
    Error::Read { reason: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;

    #[test]
    fn a_failed_or_short_read_is_an_error() {
        let lost = ExecutionError::WithContext { reason: "the device was lost".into() };
        let readback = || Readback::new(vec![Tensor::zeros([1, 1], &Device::flex())], None, |_, _| ());
        let error = readback().finish(Err(lost)).unwrap_err();
        assert!(matches!(&error, Error::Read { reason } if reason.contains("the device was lost")), "{error}");
        assert!(matches!(readback().finish(Ok(Vec::new())), Err(Error::Read { .. })));
    }
}
