//! The layout in which rows of activations pass between matrix products.

/// The most rows in one product. With this many, arithmetic hides the reading of the weights, and the activations
/// still fit in the second-level cache.
pub(crate) const BAND_ROWS: usize = 48;

/// One cache line of values.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub(crate) [f32; 16]);

impl Line {
    /// One row as lines, padded with zeros as [`Activations`] are.
    pub(crate) fn split(values: &[f32]) -> Vec<Self> {
        let mut row = Activations::default();
        row.reshape(1, values.len());
        if !values.is_empty() {
            row.write_row(0, values);
        }
        row.storage
    }
}

/// Floats that start on a cache line, so that no vector straddles two.
#[derive(Debug, Default)]
pub(crate) struct Floats(Vec<Line>);

impl Floats {
    /// Makes room for `len` stale values.
    pub(crate) fn reset(&mut self, len: usize) -> &mut [f32] {
        self.0.resize(self.0.len().max(len.div_ceil(16)), Line::default());
        &mut bytemuck::cast_slice_mut(&mut self.0)[..len]
    }

    /// The same, for a kernel whose numbers may be floats or integers.
    pub(crate) fn reset_words(&mut self, len: usize) -> &mut [u32] {
        bytemuck::cast_slice_mut(self.reset(len))
    }

    pub(crate) fn words(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Rows of values, stored as `[column / 16][row][16]`. A kernel finds all its rows' next inputs side by side, and the
/// outputs of one panel of weights are one slice, which one thread can own.
#[derive(Debug, Default)]
pub(crate) struct Activations {
    /// Never shortened, so that a change of shape does not zero memory that is about to be overwritten.
    storage: Vec<Line>,
    len: usize,
    rows: usize,
}

impl Activations {
    /// Sets the shape, with the columns rounded up to whole panels. The values are stale.
    pub(crate) fn reshape(&mut self, rows: usize, columns: usize) {
        (self.rows, self.len) = (rows, columns.next_multiple_of(32) / 16 * rows);
        self.storage.resize(self.storage.len().max(self.len), Line::default());
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn lines(&self) -> &[Line] {
        &self.storage[..self.len]
    }

    /// The lines of one row.
    pub(crate) fn row_lines(&self, row: usize) -> impl Iterator<Item = &Line> {
        self.lines()[row..].iter().step_by(self.rows)
    }

    pub(crate) fn row_lines_mut(&mut self, row: usize) -> impl Iterator<Item = &mut Line> {
        self.storage[row..self.len].iter_mut().step_by(self.rows)
    }

    /// The lines of the part numbered `index`, which is 32 columns of every row.
    pub(crate) fn part(&self, index: usize) -> &[Line] {
        &self.lines()[2 * index * self.rows..][..2 * self.rows]
    }

    pub(crate) fn lines_mut(&mut self) -> &mut [Line] {
        &mut self.storage[..self.len]
    }

    /// Takes the shape and values of `other`.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.reshape(other.rows, other.len / other.rows * 16);
        self.lines_mut().copy_from_slice(other.lines());
    }

    /// Takes the shape and values of `rows`, which lie one after another.
    pub(crate) fn write_rows(&mut self, rows: &[f32], columns: usize) {
        self.reshape(rows.len() / columns, columns);
        for (row, values) in rows.chunks_exact(columns).enumerate() {
            self.write_row(row, values);
        }
    }

    pub(crate) fn value(&self, row: usize, column: usize) -> f32 {
        self.storage[column / 16 * self.rows + row].0[column % 16]
    }

    /// Copies the columns of a row from `first` on out.
    pub(crate) fn read_columns(&self, row: usize, first: usize, values: &mut [f32]) {
        if !first.is_multiple_of(16) {
            return (first..).zip(values).for_each(|(column, value)| *value = self.value(row, column));
        }
        let mut lines = self.lines()[first / 16 * self.rows + row..].iter().step_by(self.rows);
        let (whole, tail) = values.as_chunks_mut::<16>();
        for (values, line) in whole.iter_mut().zip(&mut lines) {
            *values = line.0;
        }
        if let Some(line) = lines.next().filter(|_| !tail.is_empty()) {
            tail.copy_from_slice(&line.0[..tail.len()]);
        }
    }

    /// Copies the first `values.len()` columns of a row out.
    pub(crate) fn read_row(&self, row: usize, values: &mut [f32]) {
        self.read_columns(row, 0, values);
    }

    /// Overwrites a row. Columns past `values` become zero, as they are multiplied by the weights' padding.
    pub(crate) fn write_row(&mut self, row: usize, values: &[f32]) {
        let mut lines = self.storage[row..self.len].iter_mut().step_by(self.rows);
        let (whole, mut tail) = values.as_chunks::<16>();
        for (values, line) in whole.iter().zip(&mut lines) {
            line.0 = *values;
        }
        for line in lines {
            *line = Line::default();
            line.0[..tail.len()].copy_from_slice(tail);
            tail = &[];
        }
    }
}
