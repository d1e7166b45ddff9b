//! A buffer in which one block keeps a row for each place of a pool.

use burn_cubecl::cubecl::server::Handle;

use super::gpu::Gpu;
use super::kernels::attention::Entries;
use super::kernels::call::Pool;
use super::kernels::numbers::Format;
use super::kernels::rows::copy;
use crate::Result;

/// What a block asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) pool: Pool,
    pub(super) contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    /// Keys and values, in the cache's format.
    Heads { kv_heads: usize, head_dim: usize },
    /// So many numbers in `f32`.
    Numbers(usize),
}

impl Layout {
    pub(super) fn row_bytes(self, format: Format) -> usize {
        match self.contents {
            Contents::Heads { kv_heads, head_dim } => 2 * kv_heads * head_dim.next_multiple_of(4) * format.size(),
            Contents::Numbers(count) => 4 * count,
        }
    }

    /// Rows come in multiples of this. Growing drops the recordings, so a store starts large enough for a short answer.
    fn fewest_rows(self) -> usize {
        match self.pool {
            Pool::Slots | Pool::Windowed => 256,
            Pool::Convolved | Pool::Logs => 32,
            Pool::States => 2,
        }
    }

    fn name(self) -> &'static str {
        match self.pool {
            Pool::Slots | Pool::Windowed => "one layer of the KV cache",
            Pool::Convolved | Pool::Logs | Pool::States => "one layer's recurrent states",
        }
    }

    /// The rows to hold when `needed` are in use and `wanted` would leave room to grow.
    fn rows(self, gpu: &Gpu, format: Format, needed: usize, wanted: usize, capacity: usize) -> usize {
        let wanted = wanted.max(needed).max(1).next_multiple_of(self.fewest_rows());
        wanted.min(capacity).min(gpu.largest_buffer() / self.row_bytes(format)).max(needed).max(1)
    }
}

#[derive(Debug)]
pub(super) struct Store {
    buffer: Handle,
    rows: usize,
    layout: Layout,
    format: Format,
}

impl Store {
    /// A store with at least `rows` rows, for a model that holds at most `capacity` nodes.
    pub(super) fn new(gpu: &Gpu, layout: Layout, format: Format, rows: usize, capacity: usize) -> Result<Self> {
        let rows = layout.rows(gpu, format, rows, rows, capacity);
        Ok(Self { buffer: gpu.reserve(layout.name(), rows * layout.row_bytes(format))?, rows, layout, format })
    }

    /// Makes room for `rows` rows, which is more than it has. After an error it is unchanged.
    pub(super) fn grow(&mut self, gpu: &Gpu, rows: usize, capacity: usize) -> Result<()> {
        // Growing by half keeps the copying in proportion to the tokens.
        self.resize(gpu, self.layout.rows(gpu, self.format, rows, self.rows + self.rows / 2, capacity))
    }

    /// Gives back the rows past the first `rows`, if those are three quarters of all, and says whether it did. It stays
    /// as it is if there is no room for the smaller copy.
    pub(super) fn shrink(&mut self, gpu: &Gpu, rows: usize) -> bool {
        let rows = rows.max(1).next_multiple_of(self.layout.fewest_rows());
        4 * rows <= self.rows && self.resize(gpu, rows).is_ok()
    }

    fn resize(&mut self, gpu: &Gpu, rows: usize) -> Result<()> {
        let row_bytes = self.layout.row_bytes(self.format);
        let resized = gpu.reserve(self.layout.name(), rows * row_bytes)?;
        copy(gpu.client(), &self.buffer, &resized, rows.min(self.rows) * row_bytes / 4);
        (self.buffer, self.rows) = (resized, rows);
        Ok(())
    }

    pub(super) fn buffer(&self) -> &Handle {
        &self.buffer
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn bytes(&self) -> usize {
        self.rows * self.layout.row_bytes(self.format)
    }

    pub(super) fn layout(&self) -> Layout {
        self.layout
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    /// Its keys and values, if that is what it holds.
    pub(super) fn entries(&self) -> Option<Entries<'_>> {
        let Layout { pool, contents: Contents::Heads { kv_heads, head_dim } } = self.layout else { return None };
        Some(Entries { buffer: &self.buffer, pool, kv_heads, head_dim, format: self.format })
    }
}
