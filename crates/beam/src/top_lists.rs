use decode_core::TokenId;

/// Numbered lists of the likeliest tokens and their log-probabilities, in one buffer that is reused.
#[derive(Debug, Default)]
pub(crate) struct TopLists {
    /// `width` entries for each list. A shorter list is padded with minus infinity.
    entries: Vec<(TokenId, f32)>,
    width: usize,
}

const PADDING: (TokenId, f32) = (0, f32::NEG_INFINITY);

impl TopLists {
    /// Lists of at most `width` tokens.
    pub(crate) fn new(width: usize) -> Self {
        Self { entries: Vec::new(), width }
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// Replaces list `index` with `list`, which is best first.
    pub(crate) fn set(&mut self, index: usize, list: &[(TokenId, f32)]) {
        let (start, end) = (index * self.width, (index + 1) * self.width);
        if self.entries.len() < end {
            self.entries.resize(end, PADDING);
        }
        let (used, rest) = self.entries[start..end].split_at_mut(list.len());
        used.copy_from_slice(list);
        rest.fill(PADDING);
    }

    pub(crate) fn get(&self, index: usize) -> &[(TokenId, f32)] {
        let list = &self.entries[index * self.width..][..self.width];
        &list[..list.partition_point(|&(_, logprob)| logprob > f32::NEG_INFINITY)]
    }
}
