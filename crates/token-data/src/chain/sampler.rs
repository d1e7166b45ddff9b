//! A chain as the sampler of a strategy, whose rows may be on a device.

use decode_core::{Logits, Result, RowQuery, Rows, Sampler};

use super::Chain;
use crate::best::Top;
use crate::scratch::Source;
use crate::{Row, TokenId, TokenMask};

impl Chain {
    /// The top of row `index`, if the row is on a device and that is all the chain needs of it.
    fn fetch_top(&mut self, rows: &mut dyn Rows, index: usize, mask: Option<&TokenMask>) -> Result<Option<Top>> {
        match &self.opening {
            Some(opening) if rows.is_on_device() => self.scratch.lend(|scratch| {
                opening.fetch(&self.steps, self.recent.history(), &mut scratch.edits, (rows, index), mask)
            }),
            _ => Ok(None),
        }
    }
}

impl Sampler for Chain {
    fn start(&mut self, prompt: &[TokenId]) {
        self.start(prompt);
    }

    fn sample(&mut self, logits: Logits<'_>) -> Result<TokenId> {
        Ok(self.sample(logits)?)
    }

    fn distribution(&mut self, logits: Logits<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        Ok(self.distribution(logits, out)?)
    }

    fn commit(&mut self, token: TokenId) {
        self.commit(token);
    }

    fn sample_at(&mut self, rows: &mut dyn Rows, index: usize, mask: Option<&TokenMask>) -> Result<TokenId> {
        match self.fetch_top(rows, index, mask)? {
            Some(top) => Ok(self.sample_from(Source::Top(&top))?),
            None => Ok(self.sample(Row::f32(rows.row(index)?).masked(mask))?),
        }
    }

    fn distribution_at(
        &mut self,
        rows: &mut dyn Rows,
        index: usize,
        mask: Option<&TokenMask>,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        match self.fetch_top(rows, index, mask)? {
            Some(top) => Ok(self.distribution_from(Source::Top(&top), out)?),
            None => Ok(self.distribution(Row::f32(rows.row(index)?).masked(mask), out)?),
        }
    }

    fn queries<'a>(&self, index: usize, mask: Option<&'a TokenMask>, out: &mut Vec<RowQuery<'a>>) {
        if let Some(opening) = &self.opening {
            opening.queries(index, mask, out);
        }
    }
}
