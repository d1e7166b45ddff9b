use std::fmt;
use std::sync::Arc;

use super::rows::missing;
use crate::{BestLogits, Error, Result, RowQuery, Rows, TokenId, TokenMask, Weighed, Weighing};

/// Rows on a device, with the best logits of them all fetched in one transfer.
///
/// It answers a [`RowQuery`] from what it has fetched wherever that settles it, and asks the device only for the rest.
/// A [`Decoder`](crate::Decoder) does this for each call, so it is for a loop of your own. Rows on the host pass through
/// it at no cost.
pub struct Prefetched<'a> {
    rows: &'a mut dyn Rows,
    /// One for each row, or none if the rows are on the host.
    fetched: Vec<Fetched>,
}

/// What has come from the device for one row.
#[derive(Default)]
struct Fetched {
    lists: Vec<List>,
    has_whole_row: bool,
}

/// An answer, with what was asked.
struct List {
    count: usize,
    mask: Option<TokenMask>,
    weighing: Option<Arc<Weighing>>,
    best: BestLogits,
}

impl<'a> Prefetched<'a> {
    /// Fetches the answers to `queries`, and the [usual number](RowQuery::USUAL_COUNT) of best logits of every row.
    pub fn new(rows: &'a mut dyn Rows, queries: &[RowQuery<'_>]) -> Result<Self> {
        let mut prefetched = Self { rows, fetched: Vec::new() };
        if prefetched.is_on_device() {
            let count = prefetched.count();
            prefetched.fetched.resize_with(count, Fetched::default);
            let mut wanted: Vec<_> = (0..count).map(|row| RowQuery::new(row, RowQuery::USUAL_COUNT)).collect();
            for query in queries {
                let usual = wanted[..count].get_mut(query.row).ok_or_else(|| missing(query.row, count))?;
                if query.mask().is_some() || (query.weighing.is_some() && usual.weighing.is_some()) {
                    wanted.push(query.clone());
                } else {
                    usual.count = usual.count.max(query.count);
                    usual.weighing = usual.weighing.take().or_else(|| query.weighing.clone());
                }
            }
            prefetched.fetch(&wanted)?;
        }
        Ok(prefetched)
    }

    fn fetch(&mut self, queries: &[RowQuery<'_>]) -> Result<Vec<BestLogits>> {
        if queries.is_empty() {
            return Ok(Vec::new());
        }
        let answers = self.rows.best(queries)?;
        if answers.len() != queries.len() {
            return Err(Error::RowCount { expected: queries.len(), actual: answers.len() });
        }
        for (query, best) in queries.iter().zip(&answers) {
            let (mask, weighing) = (query.mask().cloned(), query.weighing.clone());
            self.fetched[query.row].lists.push(List { count: query.count, mask, weighing, best: best.clone() });
        }
        Ok(answers)
    }

    fn answer_without_transfer(&mut self, query: &RowQuery<'_>) -> Result<Option<BestLogits>> {
        let fetched = self.fetched.get(query.row).ok_or_else(|| missing(query.row, self.count()))?;
        match fetched.lists.iter().find_map(|list| list.answer(query)) {
            None if fetched.has_whole_row => Ok(Some(query.answer(self.rows.row(query.row)?))),
            answer => Ok(answer),
        }
    }
}

impl List {
    /// The answer to another query about the same row, if this list holds all of it.
    fn answer(&self, query: &RowQuery<'_>) -> Option<BestLogits> {
        let tokens = self.tokens_for(query).or_else(|| self.drawn_for(query))?;
        let best = BestLogits::new(tokens, self.best.vocab_size(), self.best.softmax());
        let Some(wanted) = query.weighing() else { return Some(best) };
        let is_weighed = self.mask.as_ref() == query.mask() && self.weighing.as_ref()?.covers(wanted);
        let weighed = self.best.weighed().map(|weighed| Weighed { drawn: wanted.draw.and(weighed.drawn), ..weighed });
        is_weighed.then(|| best.with_weighed(weighed))
    }

    fn tokens_for(&self, query: &RowQuery<'_>) -> Option<Vec<(TokenId, f32)>> {
        let listed = self.best.tokens();
        let allowed = listed.iter().filter(|&&(token, _)| query.mask().is_none_or(|mask| mask.allows(token)));
        let tokens: Vec<_> = allowed.copied().take(query.count).collect();
        let is_long_enough = tokens.len() == query.count || listed.len() < self.count;
        let hides_nothing = match (&self.mask, query.mask()) {
            (None, _) => true,
            (Some(own), Some(wanted)) => own.includes(wanted),
            (Some(_), None) => false,
        };
        (is_long_enough && hides_nothing).then_some(tokens)
    }

    /// A drawn token's log-probability is asked for next, and the token may lie far below the listed ones.
    fn drawn_for(&self, query: &RowQuery<'_>) -> Option<Vec<(TokenId, f32)>> {
        let drawn = self.best.weighed()?.drawn?;
        (query.count > 0 && query.mask()?.iter().eq([drawn.0])).then(|| vec![drawn])
    }
}

impl Rows for Prefetched<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn row(&mut self, index: usize) -> Result<&[f32]> {
        let row = self.rows.row(index)?;
        if let Some(fetched) = self.fetched.get_mut(index) {
            fetched.has_whole_row = true;
        }
        Ok(row)
    }

    fn is_on_device(&self) -> bool {
        self.rows.is_on_device()
    }

    fn best(&mut self, queries: &[RowQuery<'_>]) -> Result<Vec<BestLogits>> {
        if !self.is_on_device() {
            return self.rows.best(queries);
        }
        let (mut known, mut open) = (Vec::new(), Vec::new());
        for query in queries {
            let answer = self.answer_without_transfer(query)?;
            if answer.is_none() {
                open.push(query.clone());
            }
            known.push(answer);
        }
        let mut fresh = self.fetch(&open)?.into_iter();
        Ok(known.into_iter().filter_map(|answer| answer.or_else(|| fresh.next())).collect())
    }

    fn wait(&mut self) -> Result<()> {
        // A transfer waits for the device by itself.
        if self.fetched.is_empty() { self.rows.wait() } else { Ok(()) }
    }
}

impl fmt::Debug for Prefetched<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prefetched").field("rows", &self.count()).finish_non_exhaustive()
    }
}
