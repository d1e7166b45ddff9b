use std::mem::offset_of;

use super::{TokenData, TokenDataArray};
use crate::{Error, Result};

/// llama.cpp's `llama_token_data_array`. Cast a pointer to it to your bindings' type of that name.
#[derive(Debug)]
#[repr(C)]
pub struct RawTokenDataArray {
    /// The first candidate.
    pub data: *mut TokenData,
    /// How many candidates there are.
    pub size: usize,
    /// The index of the selected candidate, or -1.
    pub selected: i64,
    /// Whether the logits fall.
    pub sorted: bool,
}

const _: () = {
    assert!(size_of::<TokenData>() == 12 && align_of::<TokenData>() == 4);
    assert!(offset_of!(TokenData, id) == 0 && offset_of!(TokenData, logit) == 4 && offset_of!(TokenData, p) == 8);

    let word = size_of::<usize>();
    assert!(offset_of!(RawTokenDataArray, data) == 0 && offset_of!(RawTokenDataArray, size) == word);
    assert!(offset_of!(RawTokenDataArray, selected) == 2 * word);
    assert!(offset_of!(RawTokenDataArray, sorted) == 2 * word + 8);
    assert!(size_of::<RawTokenDataArray>() == (2 * word + 9).next_multiple_of(align_of::<i64>()));
};

impl TokenDataArray {
    /// Lends the candidates to C for the length of `call`, and takes on what it leaves.
    ///
    /// C may edit, reorder and shrink the array, and advance `data`. Its `sorted` mark is believed only if it is true,
    /// and a `selected` outside the array selects nothing. If `data` and `size` end up outside what was lent, the
    /// array is emptied and the call is an error: no pointer that C wrote is ever read through.
    ///
    /// ```
    /// let mut candidates = token_data::TokenDataArray::from_logits(&[3.0, 2.0, 1.0]);
    /// candidates.lend(|raw| {
    ///     // In place of `llama_sampler_apply(sampler, std::ptr::from_mut(raw).cast())`.
    ///     (raw.data, raw.size, raw.selected) = (raw.data.wrapping_add(1), 2, 0);
    /// })?;
    /// assert_eq!(candidates.selected().map(|candidate| candidate.id()), Some(1));
    /// # Ok::<(), token_data::Error>(())
    /// ```
    pub fn lend<T>(&mut self, call: impl FnOnce(&mut RawTokenDataArray) -> T) -> Result<T> {
        let (start, lent) = (self.data.as_mut_ptr(), self.data.len());
        // The marks are taken, so that they are not left stale if `call` unwinds.
        let selected = self.selected.take().map_or(-1, |index| index as i64);
        let mut raw = RawTokenDataArray { data: start, size: lent, selected, sorted: std::mem::take(&mut self.sorted) };
        let outcome = call(&mut raw);

        let bytes = if raw.size == 0 { 0 } else { raw.data.addr().wrapping_sub(start.addr()) };
        let skipped = bytes / size_of::<TokenData>();
        if bytes % size_of::<TokenData>() != 0 || skipped.saturating_add(raw.size) > lent {
            self.data.clear();
            return Err(Error::ForeignCandidates { size: raw.size, lent });
        }
        self.data.truncate(skipped + raw.size);
        self.data.drain(..skipped);
        self.sorted = raw.sorted && self.data.is_sorted_by_key(TokenData::rank);
        self.select(usize::try_from(raw.selected).ok());
        Ok(outcome)
    }
}
