//! The generated tokens of all beams, with each shared prefix stored once.

use decode_core::TokenId;

use crate::top_lists::TopLists;

/// The last token of a sequence in a [`Trail`], or `None` for the empty sequence.
pub(crate) type Tail = Option<u32>;

#[derive(Debug, Default)]
pub(crate) struct Trail {
    links: Vec<Link>,
    free: Vec<usize>,
    /// How many links the last sweep kept.
    kept: usize,
    /// For each link, the likeliest tokens at its place.
    tops: TopLists,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) token: TokenId,
    pub(crate) logprob: f32,
    before: Tail,
    reached: bool,
}

impl Trail {
    /// A trail that keeps the `top` likeliest tokens beside each of its own.
    pub(crate) fn new(top: usize) -> Self {
        Self { tops: TopLists::new(top), ..Self::default() }
    }

    pub(crate) fn push(&mut self, before: Tail, token: TokenId, logprob: f32, top: &[(TokenId, f32)]) -> Tail {
        let link = Link { token, logprob, before, reached: false };
        let index = self.free.pop().unwrap_or(self.links.len());
        match self.links.get_mut(index) {
            Some(freed) => *freed = link,
            None => self.links.push(link),
        }
        self.tops.set(index, top);
        Some(index as u32)
    }

    /// A sequence's links, from its last token to its first.
    pub(crate) fn backwards(&self, tail: Tail) -> impl Iterator<Item = &Link> {
        self.indices(tail).map(|index| &self.links[index])
    }

    /// The likeliest tokens at each place of a sequence, from its first; nothing if none are kept.
    pub(crate) fn top_logprobs(&self, tail: Tail) -> Vec<Vec<(TokenId, f32)>> {
        if self.tops.width() == 0 {
            return Vec::new();
        }
        let mut lists: Vec<_> = self.indices(tail).map(|index| self.tops.get(index).to_vec()).collect();
        lists.reverse();
        lists
    }

    fn indices(&self, tail: Tail) -> impl Iterator<Item = usize> {
        std::iter::successors(tail, |&index| self.links[index as usize].before).map(|index| index as usize)
    }

    /// Frees the links that no sequence of `tails` uses. It waits until their number has doubled, which keeps the cost
    /// per link constant.
    pub(crate) fn sweep(&mut self, tails: impl Iterator<Item = Tail>) {
        if self.links.len() - self.free.len() < 2 * self.kept {
            return;
        }
        for mut tail in tails {
            while let Some(link) = tail.map(|index| &mut self.links[index as usize]).filter(|link| !link.reached) {
                link.reached = true;
                tail = link.before;
            }
        }
        self.free.clear();
        for (index, link) in self.links.iter_mut().enumerate() {
            if !std::mem::take(&mut link.reached) {
                self.free.push(index);
            }
        }
        self.kept = self.links.len() - self.free.len();
    }
}
