use crate::{Error, History, Result, RowQuery, Rows, TokenId, TokenMask, row};

/// Edits a row before a token is chosen from it: a penalty, a bias, a ban.
///
/// The edit must depend on the history and the row alone, since beam search calls one processor for every beam in
/// turn. `&mut self` is there for scratch space.
pub trait Processor: Send {
    /// Edits `row`, which holds the values for the token after `history`. A ban is minus infinity.
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> Result<()>;

    /// Whether it raises no value of a row of log-probabilities, and edits each without a look at the others. Beam search
    /// can then work from the best logits of rows [on a device](Rows::is_on_device). The default is false.
    fn only_lowers(&self) -> bool {
        false
    }
}

impl<P: Processor + ?Sized> Processor for Box<P> {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> Result<()> {
        (**self).process(history, row)
    }

    fn only_lowers(&self) -> bool {
        (**self).only_lowers()
    }
}

/// A row of logits to pick from, and the tokens that may be picked.
#[derive(Clone, Copy, Debug)]
pub struct Logits<'a> {
    row: &'a [f32],
    mask: Option<&'a TokenMask>,
}

impl<'a> Logits<'a> {
    /// A row in which any token may be picked.
    pub fn new(row: &'a [f32]) -> Self {
        Self { row, mask: None }
    }

    /// Limits the pick to what `mask` allows.
    #[must_use]
    pub fn masked(self, mask: impl Into<Option<&'a TokenMask>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// The logits by token id, with the mask not applied.
    pub fn row(&self) -> &'a [f32] {
        self.row
    }

    /// The tokens that may be picked, unless all may.
    pub fn mask(&self) -> Option<&'a TokenMask> {
        self.mask
    }
}

impl<'a, R: AsRef<[f32]> + ?Sized> From<&'a R> for Logits<'a> {
    fn from(row: &'a R) -> Self {
        Self::new(row.as_ref())
    }
}

/// Picks one token per row. It keeps the history of one sequence at a time.
pub trait Sampler: Send {
    /// Begins a sequence after `prompt`, forgetting any earlier one.
    fn start(&mut self, prompt: &[TokenId]) {
        let _ = prompt;
    }

    /// Picks a token. That uses up random draws, but the history changes only on [`commit`](Self::commit).
    fn sample(&mut self, logits: Logits<'_>) -> Result<TokenId>;

    /// Replaces `out` with what [`sample`](Self::sample) draws from: every token whose probability is above zero,
    /// with that probability, in any order.
    fn distribution(&mut self, logits: Logits<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()>;

    /// Adds `token` to the sequence, as the outcome of the row last sampled or listed.
    fn commit(&mut self, token: TokenId) {
        let _ = token;
    }

    /// Picks the token that [`sample`](Self::sample) would from row `index`. The default reads that row. A sampler that
    /// needs only its best logits overrides this, to ask rows [on a device](Rows::is_on_device) for just those.
    fn sample_at(&mut self, rows: &mut dyn Rows, index: usize, mask: Option<&TokenMask>) -> Result<TokenId> {
        self.sample(Logits::new(rows.row(index)?).masked(mask))
    }

    /// Is to [`distribution`](Self::distribution) what [`sample_at`](Self::sample_at) is to `sample`.
    fn distribution_at(
        &mut self,
        rows: &mut dyn Rows,
        index: usize,
        mask: Option<&TokenMask>,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        self.distribution(Logits::new(rows.row(index)?).masked(mask), out)
    }

    /// Appends what those two will ask of a device about row `index`, so that it can be [fetched](crate::Prefetched) ahead.
    fn queries<'a>(&self, index: usize, mask: Option<&'a TokenMask>, out: &mut Vec<RowQuery<'a>>) {
        let _ = (index, mask, out);
    }

    /// Like [`queries`](Self::queries), for a row that is reached once each of `guesses` has been sampled and committed.
    /// Override it if your queries depend on the history or on random draws.
    fn queries_after(&self, guesses: &[TokenId], index: usize, out: &mut Vec<RowQuery<'_>>) {
        let _ = guesses;
        self.queries(index, None, out);
    }
}

impl<S: Sampler + ?Sized> Sampler for Box<S> {
    fn start(&mut self, prompt: &[TokenId]) {
        (**self).start(prompt);
    }

    fn sample(&mut self, logits: Logits<'_>) -> Result<TokenId> {
        (**self).sample(logits)
    }

    fn distribution(&mut self, logits: Logits<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        (**self).distribution(logits, out)
    }

    fn commit(&mut self, token: TokenId) {
        (**self).commit(token);
    }

    fn sample_at(&mut self, rows: &mut dyn Rows, index: usize, mask: Option<&TokenMask>) -> Result<TokenId> {
        (**self).sample_at(rows, index, mask)
    }

    fn distribution_at(
        &mut self,
        rows: &mut dyn Rows,
        index: usize,
        mask: Option<&TokenMask>,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        (**self).distribution_at(rows, index, mask, out)
    }

    fn queries<'a>(&self, index: usize, mask: Option<&'a TokenMask>, out: &mut Vec<RowQuery<'a>>) {
        (**self).queries(index, mask, out);
    }

    fn queries_after(&self, guesses: &[TokenId], index: usize, out: &mut Vec<RowQuery<'_>>) {
        (**self).queries_after(guesses, index, out);
    }
}

/// Picks the largest logit. For anything more, use a chain from `token-data`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Greedy;

impl Sampler for Greedy {
    fn sample(&mut self, logits: Logits<'_>) -> Result<TokenId> {
        let best = row::argmax(logits.row).ok_or(Error::NothingToPick)?;
        let Some(mask) = logits.mask.filter(|mask| !mask.allows(best)) else { return Ok(best) };
        let mut leader = (None, f32::NEG_INFINITY);
        for token in mask.iter() {
            if let Some(&logit) = logits.row.get(token as usize).filter(|&&logit| logit > leader.1) {
                leader = (Some(token), logit);
            }
        }
        leader.0.ok_or(Error::NothingToPick)
    }

    fn distribution(&mut self, logits: Logits<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        out.clear();
        out.push((self.sample(logits)?, 1.0));
        Ok(())
    }

    fn sample_at(&mut self, rows: &mut dyn Rows, index: usize, mask: Option<&TokenMask>) -> Result<TokenId> {
        if !rows.is_on_device() {
            return self.sample(Logits::new(rows.row(index)?).masked(mask));
        }
        let best = RowQuery::new(index, 1).masked(mask).ask(rows)?;
        best.tokens().first().map(|&(token, _)| token).ok_or(Error::NothingToPick)
    }

    fn distribution_at(
        &mut self,
        rows: &mut dyn Rows,
        index: usize,
        mask: Option<&TokenMask>,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        out.clear();
        out.push((self.sample_at(rows, index, mask)?, 1.0));
        Ok(())
    }

    fn queries<'a>(&self, index: usize, mask: Option<&'a TokenMask>, out: &mut Vec<RowQuery<'a>>) {
        out.push(RowQuery::new(index, 1).masked(mask));
    }
}
