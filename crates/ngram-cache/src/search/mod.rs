//! Guesses the next token from n-grams.
//!
//! 1. A [`Cursor`] holds the longest end of the context that occurs in the request, the same in the stored text, and
//!    the passage of the request that is being copied, if any.
//! 2. [`Evidence`] reads *clues* from those places. A clue is a rule that names tokens, such as "what followed the
//!    longest match, by count" or "the next token of the passage being copied".
//! 3. The [gate](gate::Gate), a small network, says how far to trust each clue here. It sees only lengths, counts and
//!    agreement, never a token's id.
//! 4. A token's chance is the trust of the clues that name it, which a [`Tally`] adds up.
//!
//! [`crate::grow`] then builds a tree from those chances, moving a cursor down to each node.

mod cursor;
pub(crate) mod evidence;
pub(crate) mod gate;
mod tally;
#[rustfmt::skip]
mod weights;

pub(crate) use cursor::{Cursor, RequestCursor, RequestText, Sources, StoredText};
use decode_core::TokenId;
pub(crate) use evidence::Evidence;
pub(crate) use tally::Tally;

use crate::grow::Guesser;

/// A clue's part in a token's chance is left out when it is below this fraction of what the token needs. Small parts
/// are many, and seldom add up to a guess.
const NEGLIGIBLE_PART: f32 = 0.5;

/// Guesses from n-grams alone.
pub(crate) struct NgramGuesser<'a> {
    pub(crate) sources: Sources<'a>,
    pub(crate) tally: &'a mut Tally,
}

impl Guesser for NgramGuesser<'_> {
    type Place = Cursor;

    /// With `NEGLIGIBLE_PART` and the least score, this saves much of the work for about 1% of the accepted tokens.
    /// `decode replay` measures both sides of that trade.
    const NEGLIGIBLE_GAIN: f32 = 0.035;

    #[inline(always)]
    fn after(&self, cursor: &Cursor, token: TokenId) -> Cursor {
        cursor.advance(self.sources, token)
    }

    #[inline(always)]
    fn guess(&mut self, cursor: &Cursor, needed: f32) -> impl Iterator<Item = (TokenId, f32)> {
        weigh(self.sources, cursor, needed * NEGLIGIBLE_PART, self.tally);
        self.tally.drain_ranked(needed)
    }
}

/// Adds to `tally` the chances of the tokens after `cursor`. Parts of them below `least_part` may be left out.
#[inline(always)]
pub(crate) fn weigh(sources: Sources<'_>, cursor: &Cursor, least_part: f32, tally: &mut Tally) {
    let evidence = Evidence::gather(sources, cursor);
    if !evidence.is_miss() {
        let trust = weights::GATE.trust(&evidence.features());
        evidence.share_out(&trust, least_part, |token, part| tally.add(token, part));
    }
}
