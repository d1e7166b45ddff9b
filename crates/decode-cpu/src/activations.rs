//! The layout in which rows of activations pass between matrix products.

/// One cache line of values.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Line(pub(crate) [f32; 16]);

/// Rows of values, stored as `[column / 16][row][16]`. A kernel finds all its rows' next inputs side by side, and the
/// outputs of one panel of weights are one slice, which one thread can own.
#[derive(Debug, Default)]
pub(crate) struct Activations {
    lines: Vec<Line>,
    rows: usize,
}

impl Activations {
    /// Sets the shape, with the columns rounded up to whole panels. The values are stale.
    pub(crate) fn reshape(&mut self, rows: usize, columns: usize) {
        self.rows = rows;
        self.lines.resize(columns.next_multiple_of(32) / 16 * rows, Line::default());
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub(crate) fn lines_mut(&mut self) -> &mut [Line] {
        &mut self.lines
    }

    /// Copies the first `values.len()` columns of a row out.
    pub(crate) fn read_row(&self, row: usize, values: &mut [f32]) {
        let mut lines = self.lines[row..].iter().step_by(self.rows);
        let (whole, tail) = values.as_chunks_mut::<16>();
        whole.iter_mut().zip(&mut lines).for_each(|(values, line)| *values = line.0);
        if let Some(line) = lines.next() {
            tail.copy_from_slice(&line.0[..tail.len()]);
        }
    }

    /// Overwrites a row. Columns past `values` become zero, as they are multiplied by the weights' padding.
    pub(crate) fn write_row(&mut self, row: usize, values: &[f32]) {
        let mut lines = self.lines[row..].iter_mut().step_by(self.rows);
        let (whole, mut tail) = values.as_chunks::<16>();
        whole.iter().zip(&mut lines).for_each(|(values, line)| line.0 = *values);
        for line in lines {
            *line = Line::default();
            line.0[..tail.len()].copy_from_slice(tail);
            tail = &[];
        }
    }
}
