use decode_core::TokenId;

/// The tokens that one step picked. Rows are padded to the longest with the end token, not valid, at confidence 0.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The stride of the three tables, of which the first `width` columns count.
    slots: usize,
    width: usize,
    tokens: Vec<TokenId>,
    valid: Vec<bool>,
    confidences: Vec<f32>,
    finished: Vec<bool>,
    has_live_row: bool,
}

/// One row of a [`Block`]. Its three slices have the block's width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockRow<'a> {
    tokens: &'a [TokenId],
    valid: &'a [bool],
    confidences: &'a [f32],
    finished: bool,
}

impl Block {
    /// The number of slots that the longest row filled.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether to stop stepping: no row filled a slot, or each is now finished or at `max_tokens`.
    pub fn is_last(&self) -> bool {
        self.width == 0 || !self.has_live_row
    }

    /// One row of the batch.
    pub fn row(&self, row: usize) -> Option<BlockRow<'_>> {
        (row < self.finished.len()).then(|| self.view(row))
    }

    /// Every row of the batch, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = BlockRow<'_>> {
        (0..self.finished.len()).map(|row| self.view(row))
    }

    pub(crate) fn view(&self, row: usize) -> BlockRow<'_> {
        let cells = row * self.slots..row * self.slots + self.width;
        BlockRow {
            tokens: &self.tokens[cells.clone()],
            valid: &self.valid[cells.clone()],
            confidences: &self.confidences[cells],
            finished: self.finished[row],
        }
    }

    /// Makes this a block of nothing but padding, keeping its storage.
    pub(crate) fn reset(&mut self, batch_size: usize, slots: usize, end_token: TokenId) {
        fn refill<T: Clone>(values: &mut Vec<T>, len: usize, value: T) {
            values.clear();
            values.resize(len, value);
        }
        refill(&mut self.tokens, batch_size * slots, end_token);
        refill(&mut self.valid, batch_size * slots, false);
        refill(&mut self.confidences, batch_size * slots, 0.0);
        refill(&mut self.finished, batch_size, false);
        (self.slots, self.width, self.has_live_row) = (slots, 0, false);
    }

    pub(crate) fn widen(&mut self, width: usize) {
        self.width = self.width.max(width);
    }

    pub(crate) fn set_valid(&mut self, row: usize, slot: usize, token: TokenId, confidence: f32) {
        let cell = row * self.slots + slot;
        (self.tokens[cell], self.valid[cell], self.confidences[cell]) = (token, true, confidence);
    }

    pub(crate) fn close_row(&mut self, row: usize, finished: bool, has_room: bool) {
        self.finished[row] = finished;
        self.has_live_row |= !finished && has_room;
    }
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        self.is_last() == other.is_last() && self.rows().eq(other.rows())
    }
}

impl<'a> BlockRow<'a> {
    /// Each slot's token: the end token where the slot is not valid.
    pub fn tokens(&self) -> &'a [TokenId] {
        self.tokens
    }

    /// Whether each slot holds a pick, rather than padding or a task that is already done.
    pub fn valid(&self) -> &'a [bool] {
        self.valid
    }

    /// Each pick's softmax probability among the tokens that were allowed: 0 where the slot is not valid.
    pub fn confidences(&self) -> &'a [f32] {
        self.confidences
    }

    /// The tokens of the valid slots.
    pub fn valid_tokens(&self) -> impl Iterator<Item = TokenId> + use<'a> {
        self.tokens.iter().zip(self.valid).filter_map(|(&token, &valid)| valid.then_some(token))
    }

    /// Whether the row is marked finished after this block.
    pub fn is_finished(&self) -> bool {
        self.finished
    }
}
