//! Candidate tokens in llama.cpp's C layout.

mod raw;
mod token;

use std::ops::Deref;

pub use raw::RawTokenDataArray;
pub use token::TokenData;

use crate::TokenId;

/// The tokens still in the running. It reads as a slice, and can be [lent](Self::lend) to C.
///
/// It starts unsorted, with nothing selected. Whatever moves or removes candidates clears the selection.
///
/// ```
/// let mut candidates = token_data::TokenDataArray::from_logits(&[1.0, 3.0, 3.0]);
/// candidates.sort();
/// candidates.truncate(2);
/// candidates.softmax();
/// assert_eq!((candidates[0].id(), candidates[0].p()), (1, 0.5));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TokenDataArray {
    data: Vec<TokenData>,
    selected: Option<usize>,
    sorted: bool,
}

impl TokenDataArray {
    /// One candidate per logit, with its index as its id.
    pub fn from_logits(row: &[f32]) -> Self {
        let mut candidates = Self::default();
        candidates.load(row);
        candidates
    }

    /// Starts over as [`from_logits`](Self::from_logits) does, keeping the storage.
    pub fn load(&mut self, row: &[f32]) {
        self.refill(row.len(), row.iter().enumerate().map(|(id, &logit)| (id as TokenId, logit)));
    }

    /// The candidates, to edit. The array no longer counts as sorted.
    pub fn as_mut_slice(&mut self) -> &mut [TokenData] {
        self.sorted = false;
        &mut self.data
    }

    /// Whether the candidates are known to be in the order that [`sort`](Self::sort) gives.
    pub fn is_sorted(&self) -> bool {
        self.sorted
    }

    /// Sorts by falling logit. Ties go to the lowest id, and NaN counts as minus infinity.
    pub fn sort(&mut self) {
        if !self.sorted {
            self.data.sort_unstable_by_key(TokenData::rank);
            (self.selected, self.sorted) = (None, true);
        }
    }

    /// Keeps the first `len` candidates.
    pub fn truncate(&mut self, len: usize) {
        if len < self.data.len() {
            self.data.truncate(len);
            self.selected = None;
        }
    }

    /// Keeps the candidates for which `keep` holds, in their order.
    pub fn retain(&mut self, keep: impl FnMut(&TokenData) -> bool) {
        let before = self.data.len();
        self.data.retain(keep);
        self.selected = self.selected.filter(|_| self.data.len() == before);
    }

    /// Sets each `p` from the logits. All become 0 if no logit is above minus infinity.
    pub fn softmax(&mut self) {
        let scale = self.weigh().max(1.0).recip();
        self.data.iter_mut().for_each(|candidate| candidate.p = (f64::from(candidate.p) * scale) as f32);
    }

    /// The index of the selected candidate.
    pub fn selected_index(&self) -> Option<usize> {
        self.selected
    }

    /// The selected candidate.
    pub fn selected(&self) -> Option<&TokenData> {
        self.data.get(self.selected?)
    }

    /// Selects the candidate at `index` and returns it. With `None`, or an index past the end, nothing is selected.
    pub fn select(&mut self, index: impl Into<Option<usize>>) -> Option<&TokenData> {
        self.selected = index.into().filter(|&index| index < self.data.len());
        self.selected()
    }

    /// Starts over with `tokens`, and with room for any row of `vocab_size`, so that no later one allocates.
    pub(crate) fn refill(&mut self, vocab_size: usize, tokens: impl Iterator<Item = (TokenId, f32)>) {
        self.data.clear();
        self.data.reserve(vocab_size);
        self.data.extend(tokens.map(|(id, logit)| TokenData::new(id, logit, 0.0)));
        (self.selected, self.sorted) = (None, false);
    }

    /// Writes each logit at its id in `row`, and bans every other token.
    pub(crate) fn write_row(&self, row: &mut [f32]) {
        row.fill(f32::NEG_INFINITY);
        for candidate in &self.data {
            row[candidate.id as usize] = candidate.logit;
        }
    }

    pub(crate) fn max_logit(&self) -> f32 {
        let leaders = if self.sorted { &self.data[..self.data.len().min(1)] } else { &self.data };
        leaders
            .iter()
            .fold(f32::NEG_INFINITY, |max, candidate| if candidate.logit > max { candidate.logit } else { max })
    }

    /// Sets each `p` to its weight, which is 1 for the best candidate, and returns their sum.
    pub(crate) fn weigh(&mut self) -> f64 {
        let (max, mut mass) = (self.max_logit(), 0.0);
        for candidate in &mut self.data {
            candidate.p = if candidate.logit > f32::NEG_INFINITY { (-candidate.depth(max)).exp() } else { 0.0 };
            mass += f64::from(candidate.p);
        }
        mass
    }
}

impl Deref for TokenDataArray {
    type Target = [TokenData];

    fn deref(&self) -> &[TokenData] {
        &self.data
    }
}

impl From<Vec<TokenData>> for TokenDataArray {
    fn from(data: Vec<TokenData>) -> Self {
        Self { data, selected: None, sorted: false }
    }
}

impl From<TokenDataArray> for Vec<TokenData> {
    fn from(candidates: TokenDataArray) -> Self {
        candidates.data
    }
}

impl FromIterator<TokenData> for TokenDataArray {
    fn from_iter<I: IntoIterator<Item = TokenData>>(candidates: I) -> Self {
        Vec::from_iter(candidates).into()
    }
}

impl<'a> IntoIterator for &'a TokenDataArray {
    type Item = &'a TokenData;
    type IntoIter = std::slice::Iter<'a, TokenData>;

    fn into_iter(self) -> Self::IntoIter {
        self.data.iter()
    }
}
