//! A beam search with no model behind it.

use decode_beam::{BeamOptions, BeamSearch, Result};
use decode_core::Stopper;

/// Steps a search that never ends, on rows that take turns.
pub struct Stepper<'a> {
    search: BeamSearch,
    rows: std::iter::Cycle<std::slice::Iter<'a, &'a [f32]>>,
    next: Vec<&'a [f32]>,
}

impl<'a> Stepper<'a> {
    /// Takes the first step, after which every beam is live. There must be at least one row.
    pub fn new(options: BeamOptions, rows: &'a [&'a [f32]]) -> Result<Self> {
        let mut search = BeamSearch::new(options, Stopper::new(usize::MAX))?;
        search.begin(&[], rows[0].len())?;
        let mut stepper = Self { search, rows: rows.iter().cycle(), next: vec![rows[0]] };
        stepper.step()?;
        Ok(stepper)
    }

    /// Takes a step, and returns the number of rows that it read.
    pub fn step(&mut self) -> Result<usize> {
        let (read, beams) = (self.next.len(), self.search.step(&mut self.next)?.len());
        self.next.clear();
        self.next.extend(self.rows.by_ref().take(beams));
        Ok(read)
    }
}
