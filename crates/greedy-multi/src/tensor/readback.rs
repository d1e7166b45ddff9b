use std::fmt;

use burn::tensor::{Element, ExecutionError, Int, Tensor, TensorData, Transaction};

use crate::{Error, Result};

type Decode<T> = Box<dyn FnOnce(&[i32], &[f32]) -> T + Send>;

/// A result that is still on the device. Reading it takes one transfer, blocking or not.
#[must_use = "the result is lost unless it is read"]
pub struct Readback<T> {
    /// Token ids and counts travel as integers, apart from the probabilities. An empty result needs no transfer.
    tensors: Option<(Tensor<2, Int>, Tensor<2>)>,
    decode: Decode<T>,
}

impl<T> Readback<T> {
    pub(super) fn new(
        tensors: Option<(Tensor<2, Int>, Tensor<2>)>,
        decode: impl FnOnce(&[i32], &[f32]) -> T + Send + 'static,
    ) -> Self {
        Self { tensors, decode: Box::new(decode) }
    }

    /// How many bytes the transfer moves.
    pub fn bytes(&self) -> usize {
        self.tensors.as_ref().map_or(0, |(ints, floats)| {
            ints.shape().num_elements() * ints.dtype().size() + floats.shape().num_elements() * floats.dtype().size()
        })
    }

    /// Blocks until the device has the result, and returns it.
    pub fn read(self) -> Result<T> {
        match self.tensors {
            Some(tensors) => finish(transaction(tensors).try_execute(), self.decode),
            None => Ok((self.decode)(&[], &[])),
        }
    }

    /// As [`read`](Self::read), without blocking. It runs on any executor.
    pub async fn read_async(self) -> Result<T> {
        match self.tensors {
            Some(tensors) => finish(transaction(tensors).execute_async().await, self.decode),
            None => Ok((self.decode)(&[], &[])),
        }
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Readback").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}

fn transaction((ints, floats): (Tensor<2, Int>, Tensor<2>)) -> Transaction {
    Transaction::default().register(ints).register(floats)
}

fn finish<T>(outcome: Result<Vec<TensorData>, ExecutionError>, decode: Decode<T>) -> Result<T> {
    let mut data = outcome.map_err(read_error)?.into_iter();
    Ok(decode(&next_values(&mut data)?, &next_values(&mut data)?))
}

pub(super) fn next_values<E: Element>(data: &mut impl Iterator<Item = TensorData>) -> Result<Vec<E>> {
    data.next().ok_or_else(|| read_error("a tensor is missing from the answer"))?.try_into_vec_as().map_err(read_error)
}

pub(super) fn read_error(cause: impl fmt::Display) -> Error {
    Error::Read { reason: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_or_short_read_is_an_error() {
        let lost = ExecutionError::WithContext { reason: "the device was lost".into() };
        let error = finish(Err(lost), Box::new(|_, _| ())).unwrap_err();
        assert!(matches!(&error, Error::Read { reason } if reason.contains("the device was lost")), "{error}");
        assert!(matches!(finish(Ok(Vec::new()), Box::new(|_, _| ())), Err(Error::Read { .. })));
    }
}
