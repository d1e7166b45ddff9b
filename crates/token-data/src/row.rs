use decode_core::Logits;
use decode_core::row::{widen_bf16, widen_f16};

use crate::TokenMask;

/// A row of logits in any precision, and the tokens that may be picked. A `&[f32]` converts by itself.
///
/// ```
/// use token_data::{Chain, Row, TokenMask};
///
/// let mut mask = TokenMask::new(3);
/// mask.allow_all();
/// mask.set(2, false);
/// let one_two_three = [0x3c00, 0x4000, 0x4200];
/// assert_eq!(Chain::greedy([])?.sample(Row::f16(&one_two_three).masked(&mask))?, 1);
/// # Ok::<(), token_data::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    values: Values<'a>,
    mask: Option<&'a TokenMask>,
}

#[derive(Clone, Copy, Debug)]
enum Values<'a> {
    F32(&'a [f32]),
    F16(&'a [u16]),
    Bf16(&'a [u16]),
}

impl<'a> Row<'a> {
    /// Single-precision logits, by token id.
    pub fn f32(logits: &'a [f32]) -> Self {
        Self { values: Values::F32(logits), mask: None }
    }

    /// IEEE half-precision logits, as their bits. The `half` crate gives those with `reinterpret_cast`.
    pub fn f16(bits: &'a [u16]) -> Self {
        Self { values: Values::F16(bits), mask: None }
    }

    /// bfloat16 logits, as their bits.
    pub fn bf16(bits: &'a [u16]) -> Self {
        Self { values: Values::Bf16(bits), mask: None }
    }

    /// Limits the pick to what `mask` allows. The mask applies before the first stage.
    #[must_use]
    pub fn masked(self, mask: impl Into<Option<&'a TokenMask>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    pub(crate) fn len(&self) -> usize {
        match self.values {
            Values::F32(logits) => logits.len(),
            Values::F16(bits) | Values::Bf16(bits) => bits.len(),
        }
    }

    /// The logits, if they can be used as they are.
    pub(crate) fn as_slice(&self) -> Option<&'a [f32]> {
        match (self.values, self.mask) {
            (Values::F32(logits), None) => Some(logits),
            _ => None,
        }
    }

    /// A copy of the logits in `buffer`, masked.
    pub(crate) fn copy_into<'b>(&self, buffer: &'b mut RowCopy) -> &'b mut [f32] {
        let out = buffer.room(self.len());
        match self.values {
            Values::F32(logits) => out.copy_from_slice(logits),
            Values::F16(bits) => widen_f16(bits, out),
            Values::Bf16(bits) => widen_bf16(bits, out),
        }
        if let Some(mask) = self.mask {
            mask.apply(out);
        }
        out
    }
}

impl<'a, R: AsRef<[f32]> + ?Sized> From<&'a R> for Row<'a> {
    fn from(logits: &'a R) -> Self {
        Self::f32(logits.as_ref())
    }
}

impl<'a> From<Logits<'a>> for Row<'a> {
    fn from(logits: Logits<'a>) -> Self {
        Self::f32(logits.row()).masked(logits.mask())
    }
}

/// Storage for a row that has to be converted or changed.
#[derive(Debug, Default)]
pub(crate) struct RowCopy(Vec<f32>);

impl RowCopy {
    /// `len` logits that start on a cache line, so that no vector straddles two.
    pub(crate) fn room(&mut self, len: usize) -> &mut [f32] {
        const LINE_BYTES: usize = 64;
        const LINE_LOGITS: usize = LINE_BYTES / size_of::<f32>();
        self.0.resize(len + LINE_LOGITS, 0.0);
        let skip = self.0.as_ptr().align_offset(LINE_BYTES).min(LINE_LOGITS);
        &mut self.0[skip..][..len]
    }
}
