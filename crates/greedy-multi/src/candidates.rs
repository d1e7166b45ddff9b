use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use decode_core::row::Peaks;
use decode_core::{Draft, DraftLimits, TokenId};

use crate::error::check_size;
use crate::{Error, Heads, Result};

const MAX_GUESSES: usize = 1 << 16;

/// Each head's likeliest tokens, from which drafts are grown. Reuse one from step to step.
///
/// ```
/// use decode_core::{Draft, DraftLimits};
/// use greedy_multi::{Candidates, Heads};
///
/// let logits = [0.6f32, 0.3, 0.1, 0.1, 0.2, 0.7].map(f32::ln);
/// let mut candidates = Candidates::default();
/// Heads::new(&logits, [1, 2, 3])?.top_k(2, &mut candidates);
///
/// let mut draft = Draft::new(9); // The last token so far.
/// candidates.draft(0, DraftLimits::new(4), &mut draft)?;
/// assert_eq!(draft.tree().leaf_paths(), [[9, 0, 2], [9, 1, 2]]);
/// # Ok::<(), greedy_multi::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Candidates {
    batch_size: usize,
    slots: usize,
    /// Every head's list, one after another, and where each ends.
    entries: Vec<(TokenId, f32)>,
    ends: Vec<usize>,
    scratch: Scratch,
}

#[derive(Clone, Debug, Default)]
struct Scratch {
    peaks: Peaks,
    finite: Vec<f32>,
    best: Vec<(TokenId, f32)>,
    frontier: BinaryHeap<Guess>,
}

/// A node that could be added next: candidate number `rank` of the head that follows `parent`.
#[derive(Clone, Copy, Debug)]
struct Guess {
    score: f32,
    parent: usize,
    rank: usize,
    token: TokenId,
}

impl Heads<'_> {
    /// Replaces `out` with each head's `k` best tokens, or all those with a finite logit if they are fewer.
    pub fn top_k(&self, k: usize, out: &mut Candidates) {
        let [batch_size, slots, _] = self.shape;
        out.reset(batch_size, slots);
        for head in 0..batch_size * slots {
            let Scratch { peaks, finite, best, .. } = &mut out.scratch;
            let logits = self.logits(head / slots, head % slots);
            let mut scanned = peaks.scan(logits);
            if scanned.max() == f32::INFINITY {
                finite.clear();
                finite.extend(logits.iter().map(|&logit| if logit.is_finite() { logit } else { f32::NEG_INFINITY }));
                scanned = peaks.scan(finite);
            }
            scanned.top_k(k.min(logits.len()), best);
            let softmax = scanned.log_softmax();
            out.entries.extend(best.iter().map(|&(token, logit)| (token, softmax.of(logit).exp())));
            out.ends.push(out.entries.len());
        }
    }
}

impl Candidates {
    /// One head's tokens, best first, each with its softmax probability among the head's finite logits.
    pub fn head(&self, row: usize, slot: usize) -> Option<&[(TokenId, f32)]> {
        (row < self.batch_size && slot < self.slots).then(|| {
            let head = row * self.slots + slot;
            &self.entries[head.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[head]]
        })
    }

    /// Replaces the guesses in `draft` with the likeliest paths through the heads of `row`, best first.
    ///
    /// Slot 0 guesses the token after the root, slot 1 the one after that, and a node's score is the product of the
    /// probabilities on its path. It takes `&mut self` only to reuse storage.
    pub fn draft(&mut self, row: usize, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        if row >= self.batch_size {
            return Err(Error::UnknownRow { row, batch_size: self.batch_size });
        }
        let Some(&root) = draft.tree().tokens().first() else { return Err(Error::RootlessDraft) };
        let mut frontier = std::mem::take(&mut self.scratch.frontier);
        frontier.clear();
        draft.reset(root);
        frontier.extend(self.guess(row, 0, 0, limits, draft));
        while let Some(Guess { score, parent, rank, token }) = frontier.pop().filter(|_| draft.guesses() < limits.nodes)
        {
            check_size("number of nodes in the draft", draft.guesses() + 1, MAX_GUESSES)
                .inspect_err(|_| draft.reset(root))?;
            let node = draft.push(token, parent, score)?;
            // No later sibling or deeper node can beat these two, so the rest wait for their turn.
            frontier.extend(self.guess(row, parent, rank + 1, limits, draft));
            frontier.extend(self.guess(row, node, 0, limits, draft));
        }
        self.scratch.frontier = frontier;
        Ok(())
    }

    fn guess(&self, row: usize, parent: usize, rank: usize, limits: DraftLimits, draft: &Draft) -> Option<Guess> {
        let slot = draft.tree().depth(parent);
        let &(token, probability) = self.head(row, slot)?.get(rank)?;
        let score = draft.scores()[parent] * probability;
        let fits = slot < limits.depth && rank < limits.branching && score >= limits.min_score;
        fits.then_some(Guess { score, parent, rank, token })
    }

    pub(crate) fn reset(&mut self, batch_size: usize, slots: usize) {
        (self.batch_size, self.slots) = (batch_size, slots);
        self.entries.clear();
        self.ends.clear();
    }

    #[cfg(feature = "burn")]
    pub(crate) fn push_head(&mut self, entries: impl Iterator<Item = (TokenId, f32)>) {
        self.entries.extend(entries);
        self.ends.push(self.entries.len());
    }
}

impl Ord for Guess {
    fn cmp(&self, other: &Self) -> Ordering {
        let place = |guess: &Self| Reverse((guess.parent, guess.rank));
        self.score.total_cmp(&other.score).then_with(|| place(self).cmp(&place(other)))
    }
}

impl PartialOrd for Guess {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Guess {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Guess {}
