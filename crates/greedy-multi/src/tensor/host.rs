use burn::tensor::{ExecutionError, TensorData, Transaction};

use super::TensorHeads;
use super::readback::{next_values, read_error};
use crate::{Block, Heads, Result, Selector};

impl Selector {
    /// Reads the logits and losses back in one transfer, and then does a [`step`](Self::step). Feature `burn`.
    pub fn step_tensors(&mut self, heads: TensorHeads) -> Result<&Block> {
        let shape = heads.logits.dims();
        let data = self.transaction(heads)?.map(Transaction::try_execute);
        self.step_data(shape, data)
    }

    /// As [`step_tensors`](Self::step_tensors), without blocking. Dropping the future leaves the selector unchanged.
    pub async fn step_tensors_async(&mut self, heads: TensorHeads) -> Result<&Block> {
        let shape = heads.logits.dims();
        let data = match self.transaction(heads)? {
            Some(transaction) => Some(transaction.execute_async().await),
            None => None,
        };
        self.step_data(shape, data)
    }

    /// What to read, unless the tensors are empty.
    fn transaction(&self, heads: TensorHeads) -> Result<Option<Transaction>> {
        let shape = heads.logits.dims();
        self.check_step(shape, heads.task_loss.is_some())?;
        let with_logits = || Transaction::default().register(heads.logits);
        Ok((!shape.contains(&0)).then(|| heads.task_loss.into_iter().fold(with_logits(), Transaction::register)))
    }

    fn step_data(
        &mut self,
        shape: [usize; 3],
        data: Option<Result<Vec<TensorData>, ExecutionError>>,
    ) -> Result<&Block> {
        let Some(data) = data else { return self.step(Heads::new(&[], shape)?.task_loss(&[])?) };
        let mut data = data.map_err(read_error)?.into_iter();
        let logits = next_values(&mut data)?;
        let heads = Heads::new(&logits, shape)?;
        if data.len() == 0 { self.step(heads) } else { self.step(heads.task_loss(&next_values(&mut data)?)?) }
    }
}
