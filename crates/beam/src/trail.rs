//! The generated tokens of all beams, with each shared prefix stored once.

use decode_core::TokenId;

/// The last token of a sequence in a [`Trail`], or `None` for the empty sequence.
pub(crate) type Tail = Option<u32>;

#[derive(Debug, Default)]
pub(crate) struct Trail {
    links: Vec<Link>,
    free: Vec<usize>,
    /// How many links the last sweep kept.
    kept: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) token: TokenId,
    pub(crate) logprob: f32,
    before: Tail,
    reached: bool,
}

impl Trail {
    pub(crate) fn push(&mut self, before: Tail, token: TokenId, logprob: f32) -> Tail {
        let link = Link { token, logprob, before, reached: false };
        let index = self.free.pop().unwrap_or(self.links.len());
        match self.links.get_mut(index) {
            Some(freed) => *freed = link,
            None => self.links.push(link),
        }
        Some(index as u32)
    }

    /// A sequence's links, from its last token to its first.
    pub(crate) fn backwards(&self, tail: Tail) -> impl Iterator<Item = &Link> {
        std::iter::successors(tail, |&index| self.links[index as usize].before).map(|index| &self.links[index as usize])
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
