//! A question about a row that a device can answer in a few bytes, and its answer.

use std::borrow::Cow;
use std::sync::Arc;

use crate::row::{self, LogSoftmax, Peaks};
use crate::{Error, Result, Rows, TokenId, TokenMask, Weighed, Weighing};

/// Asks for the best logits of one row, and for the row's log-softmax. See [`Rows::best`].
///
/// ```
/// use decode_core::RowQuery;
///
/// let best = RowQuery::new(0, 2).ask(&mut [[1.0, 3.0, f32::NAN, 3.0]])?;
/// assert_eq!(best.tokens(), [(1, 3.0), (3, 3.0)]);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RowQuery<'a> {
    /// The index of the row.
    pub row: usize,
    /// How many tokens to list.
    pub count: usize,
    mask: Option<Cow<'a, TokenMask>>,
    pub(super) weighing: Option<Arc<Weighing>>,
}

impl<'a> RowQuery<'a> {
    /// How many tokens of every row are [`Prefetched`](crate::Prefetched) unasked. That is half a kilobyte, and covers
    /// the default top-k of llama.cpp and of transformers, drafters that learn, and up to 32 beams.
    pub const USUAL_COUNT: usize = 64;

    /// The most tokens that a sampler chain or a beam search asks for, which fit in 2 KB. Past it they read the row.
    pub const LARGEST_COUNT: usize = 248;

    /// Asks for the `count` best tokens of `row`.
    pub fn new(row: usize, count: usize) -> Self {
        Self { row, count, mask: None, weighing: None }
    }

    /// Asks for the logits of `tokens`, by a mask that allows only them.
    pub fn of_tokens(row: usize, tokens: &[TokenId]) -> Self {
        let mut mask = TokenMask::new(tokens.iter().max().map_or(0, |&last| last as usize + 1));
        for &token in tokens {
            mask.set(token, true);
        }
        Self { mask: Some(Cow::Owned(mask)), ..Self::new(row, tokens.len()) }
    }

    /// Lists only tokens that `mask` allows. The log-softmax remains that of the whole row.
    #[must_use]
    pub fn masked(self, mask: impl Into<Option<&'a TokenMask>>) -> Self {
        Self { mask: mask.into().map(Cow::Borrowed), ..self }
    }

    /// The tokens that may be listed, unless all may.
    pub fn mask(&self) -> Option<&TokenMask> {
        self.mask.as_deref()
    }

    /// Also asks for a sum over the tokens that the mask allows, and perhaps a draw. It does not change the list.
    #[must_use]
    pub fn weighed(self, weighing: impl Into<Option<Weighing>>) -> Self {
        Self { weighing: weighing.into().map(Arc::new), ..self }
    }

    /// The sum and the draw that it asks for, if any. A device may leave that unanswered, and the row is then read.
    pub fn weighing(&self) -> Option<&Weighing> {
        self.weighing.as_deref()
    }

    /// The same question about another row, with no copy of the mask.
    pub(super) fn for_row(&self, row: usize) -> RowQuery<'_> {
        RowQuery { weighing: self.weighing.clone(), ..RowQuery::new(row, self.count).masked(self.mask()) }
    }

    /// Puts this one query to `rows`.
    pub fn ask(&self, rows: &mut dyn Rows) -> Result<BestLogits> {
        rows.best(std::slice::from_ref(self))?.pop().ok_or(Error::RowCount { expected: 1, actual: 0 })
    }

    /// Works out the answer on the host, from the row's `logits`.
    pub fn answer(&self, logits: &[f32]) -> BestLogits {
        let mut tokens = Vec::new();
        let softmax = match self.mask() {
            None => {
                let mut peaks = Peaks::default();
                let mut scanned = peaks.scan(logits);
                scanned.top_k(self.count, &mut tokens);
                scanned.log_softmax()
            }
            Some(mask) => {
                let allowed = mask.iter().map_while(|token| Some((token, *logits.get(token as usize)?)));
                tokens.extend(allowed.filter(|&(_, logit)| logit > f32::NEG_INFINITY));
                row::keep_best(&mut tokens, self.count);
                LogSoftmax::new(logits)
            }
        };
        let weighed = self.weighing().and_then(|weighing| weighing.answer(logits, self.mask()));
        BestLogits::new(tokens, logits.len(), softmax).with_weighed(weighed)
    }
}

/// The answer to a [`RowQuery`].
#[derive(Clone, Debug, PartialEq)]
pub struct BestLogits {
    tokens: Vec<(TokenId, f32)>,
    vocab_size: usize,
    softmax: LogSoftmax,
    weighed: Option<Weighed>,
}

impl BestLogits {
    /// The answer for a row of `vocab_size` logits. The `tokens` must be as [`tokens`](Self::tokens) describes them.
    pub fn new(tokens: Vec<(TokenId, f32)>, vocab_size: usize, softmax: LogSoftmax) -> Self {
        Self { tokens, vocab_size, softmax, weighed: None }
    }

    /// Adds the answer to the query's [weighing](RowQuery::weighing).
    #[must_use]
    pub fn with_weighed(self, weighed: Option<Weighed>) -> Self {
        Self { weighed, ..self }
    }

    /// The answer to the query's [weighing](RowQuery::weighing), if there is one.
    pub fn weighed(&self) -> Option<Weighed> {
        self.weighed
    }

    /// The best tokens with their logits, best first, and by rising id where they tie. NaN and minus infinity are never
    /// listed, so there are fewer than were asked for only if no other token can be picked.
    pub fn tokens(&self) -> &[(TokenId, f32)] {
        &self.tokens
    }

    /// The logit of `token`, if it is listed.
    pub fn logit(&self, token: TokenId) -> Option<f32> {
        self.tokens.iter().find(|&&(listed, _)| listed == token).map(|&(_, logit)| logit)
    }

    /// The log-probability of a `token` that was asked for in row `index`. It is NaN if the token's logit is, so that a
    /// damaged model can be told from one that bans the token.
    pub(crate) fn logprob_of(&self, token: TokenId, rows: &mut dyn Rows, index: usize) -> Result<f32> {
        if let Some(logit) = self.logit(token) {
            return Ok(self.softmax.of(logit));
        }
        let logit = rows.row(index)?.get(token as usize).copied();
        logit.ok_or(Error::UnknownToken { token, vocab_size: self.vocab_size })
    }

    /// The listed tokens with their log-probabilities.
    pub fn logprobs(&self) -> impl Iterator<Item = (TokenId, f32)> + '_ {
        self.tokens.iter().map(|&(token, logit)| (token, self.softmax.of(logit)))
    }

    /// The width of the row.
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    /// The log-softmax of the whole row, whatever the query's mask.
    pub fn softmax(&self) -> LogSoftmax {
        self.softmax
    }
}
