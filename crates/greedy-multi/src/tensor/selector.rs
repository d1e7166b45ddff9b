use burn::tensor::{Bool, Device, Int, Tensor};

#[cfg(feature = "fused")]
use super::fused::FusedRows;
use super::heads::check_device;
use super::plain::PlainRows;
use super::{DeviceBlock, Readback, TensorHeads};
use crate::{Block, Prior, Result, SelectorOptions};

/// A [`Selector`](crate::Selector) whose state lives on a device: the taken tokens, the finished flags and each row's
/// length. A step reads nothing back, and so never waits for the device.
///
/// With the feature `fused`, a step on a CubeCL device is at most three kernels, however many slots it has.
#[derive(Clone, Debug)]
pub struct DeviceSelector {
    options: SelectorOptions,
    batch_size: usize,
    device: Device,
    rows: Rows,
    first_token: bool,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for a selector")]
enum Rows {
    Plain(PlainRows),
    #[cfg(feature = "fused")]
    Fused(FusedRows),
}

impl Rows {
    fn new(options: &SelectorOptions, batch_size: usize, device: &Device) -> Self {
        #[cfg(feature = "fused")]
        if let Some(rows) = FusedRows::new(options, batch_size, device) {
            return Self::Fused(rows);
        }
        Self::Plain(PlainRows::new(options, batch_size, device))
    }
}

/// Calls a method that both kinds of rows have.
macro_rules! either {
    ($rows:expr, $($call:tt)+) => {
        match $rows {
            Rows::Plain(rows) => rows.$($call)+,
            #[cfg(feature = "fused")]
            Rows::Fused(rows) => rows.$($call)+,
        }
    };
}

impl DeviceSelector {
    /// A selector on `device` for `batch_size` rows that have no tokens yet.
    pub fn new(options: SelectorOptions, batch_size: usize, device: &Device) -> Result<Self> {
        options.check(batch_size)?;
        let rows = Rows::new(&options, batch_size, device);
        Ok(Self { options, batch_size, device: device.clone(), rows, first_token: true })
    }

    /// Begins again from `prior`. Earlier steps that are not yet drained stay, to be read with the later ones.
    pub fn start(&mut self, prior: &Prior) -> Result<()> {
        prior.check(&self.options, self.batch_size)?;
        either!(&mut self.rows, start(&self.options, prior));
        self.first_token = prior.is_first_token();
        Ok(())
    }

    /// Picks the next block, and keeps it until [`drain`](Self::drain). Finished rows get only padding, so it is safe
    /// to run past the end of the batch.
    pub fn step(&mut self, heads: TensorHeads) -> Result<DeviceBlock> {
        self.options.check_step(self.batch_size, heads.logits.dims(), heads.task_loss.is_some())?;
        check_device("logits", &heads.logits.device(), &self.device)?;
        let picks = either!(&mut self.rows, step(&self.options, &heads, self.first_token));
        self.first_token = false;
        Ok(DeviceBlock(picks))
    }

    /// Takes the steps made since the last drain, to be read as one block each. The selector can go on stepping while
    /// they are read.
    pub fn drain(&mut self) -> Readback<Vec<Block>> {
        either!(&mut self.rows, drain(self.options))
    }

    /// Whether each row is marked finished, as `[batch_size, 1]`.
    pub fn finished(&self) -> Tensor<2, Bool> {
        either!(&self.rows, finished())
    }

    /// Each row's prior tokens plus the slots that it has filled since, as `i32` in `[batch_size, 1]`.
    pub fn lengths(&self) -> Tensor<2, Int> {
        either!(&self.rows, lengths())
    }
}
