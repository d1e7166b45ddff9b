//! Rare tokens that were seen lately, with a packed copy of their rows of the output matrix.

use std::collections::{BTreeSet, HashSet};

use decode_checkpoint::Matrix;
use decode_core::TokenId;
use memmap2::MmapMut;

use crate::activations::Line;
use crate::layout::Layout;
use crate::packed::{Input, PART, Packed};
use crate::stripes::memory_bytes;
use crate::{Error, memory};

/// The most tokens. It is enough for the common words of a language whose tokens all have high numbers.
const CAPACITY: usize = 4096;

/// Where the rows go: in matrices of one part each, so that a new token has few others packed again.
#[derive(Debug)]
pub(super) struct Pages {
    source: Matrix,
    pages: Vec<Packed>,
}

impl Pages {
    pub(super) fn new(source: &Matrix, layout: &Layout) -> Result<Self, Error> {
        let (shape, mut pages) = (source.chosen_rows([0; PART]), Vec::<Packed>::new());
        for _ in 0..CAPACITY / PART {
            let start = pages.last().map_or(0, Packed::end);
            pages.push(layout.output_apart(&shape, start)?);
        }
        Ok(Self { source: source.clone(), pages })
    }

    fn bytes(&self) -> usize {
        memory_bytes(self.pages.last().map_or(0, Packed::end))
    }
}

/// Once it is full, a new token replaces the oldest.
#[derive(Debug, Default)]
pub(super) struct Recent {
    tokens: Vec<TokenId>,
    known: HashSet<TokenId>,
    /// Where the next token goes.
    next: usize,
    /// The pages whose tokens have changed since they were packed.
    stale: BTreeSet<usize>,
    memory: Option<MmapMut>,
}

impl Recent {
    pub(super) fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    pub(super) fn add(&mut self, token: TokenId) {
        if !self.known.insert(token) {
            return;
        }
        match self.tokens.get_mut(self.next) {
            Some(oldest) => _ = self.known.remove(&std::mem::replace(oldest, token)),
            None => self.tokens.push(token),
        }
        self.stale.insert(self.next / PART);
        self.next = (self.next + 1) % CAPACITY;
    }

    /// Brings the pages up to date. That waits until a head is asked, as a sizer may leave it out for long.
    pub(super) fn pack(&mut self, pages: &Pages) -> Result<(), Error> {
        while let Some(&page) = self.stale.first() {
            let memory = match &mut self.memory {
                Some(memory) => memory,
                empty => empty.insert(memory::allocate(pages.bytes())?),
            };
            let tokens = self.tokens[page * PART..].iter().take(PART).map(|&token| token as usize);
            pages.pages[page].pack(&pages.source.chosen_rows(tokens.chain([0; PART]).take(PART)), memory)?;
            self.stale.remove(&page);
        }
        Ok(())
    }

    /// Writes the logits of one packed page to `part`.
    pub(super) fn multiply(&self, pages: &Pages, page: usize, input: &Input, part: &mut [Line]) {
        part.fill(Line::default());
        pages.pages[page].add_product(self.memory.as_deref().unwrap_or_default(), 0, input, part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_tokens_give_way_and_none_is_held_twice() {
        let mut recent = Recent::default();
        let count = CAPACITY as TokenId;
        (0..count + 2).chain([5, 0]).for_each(|token| recent.add(token));
        assert_eq!(recent.tokens()[..4], [count, count + 1, 0, 3]);
        assert_eq!((recent.tokens().len(), recent.known.len()), (CAPACITY, CAPACITY));
    }
}
