//! A chain as the sampler of a strategy, whose rows may be on a device.

use decode_core::{Logits, Result, RowQuery, Rows, Sampler};

use super::Chain;
use crate::device::{Fetched, Opening, Place};
use crate::scratch::Source;
use crate::{Row, TokenId, TokenMask};

impl Chain {
    /// Row `index`, for the token after those that have been committed.
    fn place<'a>(&self, index: usize, mask: Option<&'a TokenMask>) -> Place<'a, '_> {
        Place { index, mask, history: self.recent.history(), seed: Some(self.rng.clone().next_u64()) }
    }

    fn fetch(&self, rows: &mut dyn Rows, place: Place<'_, '_>) -> Result<Fetched> {
        match &self.opening {
            Some(opening) if rows.is_on_device() => {
                self.scratch.lend(|scratch| opening.fetch(rows, place, &mut scratch.edits))
            }
            _ => Ok(Fetched::Nothing),
        }
    }

    fn announce<'a>(&self, place: Place<'a, '_>, out: &mut Vec<RowQuery<'a>>) {
        if let Some(opening) = &self.opening {
            self.scratch.lend(|scratch| opening.queries(place, &mut scratch.edits, out));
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
        match self.fetch(rows, self.place(index, mask))? {
            Fetched::Token(token) => {
                self.toss();
                Ok(token)
            }
            Fetched::Top(top) => Ok(self.sample_from(Source::Top(&top))?),
            Fetched::Nothing => Ok(self.sample(Row::f32(rows.row(index)?).masked(mask))?),
        }
    }

    fn distribution_at(
        &mut self,
        rows: &mut dyn Rows,
        index: usize,
        mask: Option<&TokenMask>,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        match self.fetch(rows, Place { seed: None, ..self.place(index, mask) })? {
            Fetched::Top(top) => Ok(self.distribution_from(Source::Top(&top), out)?),
            _ => Ok(self.distribution(Row::f32(rows.row(index)?).masked(mask), out)?),
        }
    }

    fn queries<'a>(&self, index: usize, mask: Option<&'a TokenMask>, out: &mut Vec<RowQuery<'a>>) {
        self.announce(self.place(index, mask), out);
    }

    fn queries_after(&self, guesses: &[TokenId], index: usize, out: &mut Vec<RowQuery<'_>>) {
        if !self.opening.as_ref().is_some_and(Opening::weighs) {
            return self.queries(index, None, out);
        }
        let (mut recent, mut rng) = (self.recent.clone(), self.rng.clone());
        for &guess in guesses {
            recent.push(guess);
            rng.next_u64();
        }
        self.announce(Place { index, mask: None, history: recent.history(), seed: Some(rng.next_u64()) }, out);
    }
}
