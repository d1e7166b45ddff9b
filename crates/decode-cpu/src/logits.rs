use decode_core::Rows;
use memmap2::MmapMut;

use crate::{Error, memory};

/// The rows of one call. Unlike a `RowBuffer`, it reports memory that it cannot get.
#[derive(Debug)]
pub(crate) struct Logits {
    memory: Option<MmapMut>,
    count: usize,
    width: usize,
}

impl Logits {
    pub(crate) fn new(width: usize) -> Self {
        Self { memory: None, count: 0, width }
    }

    /// Makes room for `count` rows of stale values.
    pub(crate) fn reset(&mut self, count: usize) -> Result<(), Error> {
        let bytes = count.saturating_mul(self.row_bytes());
        if bytes > self.memory.as_ref().map_or(0, |memory| memory.len()) {
            // The old rows go first, so that the two are never held together.
            (self.memory, self.count) = (None, 0);
            self.memory = Some(memory::allocate(bytes)?);
        }
        self.count = count;
        Ok(())
    }

    /// The rows, one after another.
    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        match &mut self.memory {
            Some(memory) => &mut bytemuck::cast_slice_mut(memory)[..self.count * self.width],
            None => &mut [],
        }
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.width * size_of::<f32>()
    }
}

impl Rows for Logits {
    fn count(&self) -> usize {
        self.count
    }

    fn row(&mut self, index: usize) -> decode_core::Result<&[f32]> {
        let Self { count, width, .. } = *self;
        match self.values_mut().chunks_exact(width).nth(index) {
            Some(row) => Ok(row),
            None => Err(decode_core::Error::RowCount { expected: index.saturating_add(1), actual: count }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_no_memory_holds_are_an_error_and_later_calls_work() {
        let mut logits = Logits::new(1 << 16);
        logits.reset(2).unwrap();
        assert!(matches!(logits.reset(usize::MAX >> 20), Err(Error::Memory { .. })));
        logits.reset(1).unwrap();
        assert_eq!(logits.row(0).unwrap().len(), 1 << 16);
    }
}
