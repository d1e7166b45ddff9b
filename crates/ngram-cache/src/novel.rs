//! Finds the parts of a request that the cache does not hold yet.
//!
//! Each turn of a chat repeats all the turns before it, so storing whole prompts would take room quadratic in the chat.
//! Long stretches of a prompt that are already stored are left out. An answer is always kept: that a model wrote a
//! passage again is evidence that it will do so once more.

use std::ops::Range;

use decode_core::History;

use crate::index::{MAX_MATCH, Match};
use crate::search::StoredText;

/// The part after a gap starts this far back, so that its first new token has its whole context.
const OVERLAP: usize = MAX_MATCH;
/// A shorter stretch is stored again. Leaving it out would save less than the overlap costs.
const SHORTEST_GAP: usize = 2 * OVERLAP;

/// The ranges of `history` to store, in order. Each of its n-grams is in one of them, or in `stored`.
pub(crate) fn novel_parts(stored: Option<StoredText<'_>>, history: History<'_>) -> Vec<Range<usize>> {
    let len = history.tokens().len();
    let gaps = stored.map(|text| known_stretches(text, history)).unwrap_or_default();
    let (mut parts, mut start) = (Vec::new(), 0);
    for gap in gaps {
        parts.push(start..gap.start);
        start = if gap.end == len { len } else { gap.end - OVERLAP };
    }
    parts.push(start..len);
    parts.retain(|part| !part.is_empty());
    parts
}

/// The long runs of prompt tokens that `text` holds, each with all the context that the index tells apart.
fn known_stretches(text: StoredText<'_>, history: History<'_>) -> Vec<Range<usize>> {
    let mut stretches = Vec::new();
    let (mut at, mut start) = (Match::empty(text.root), 0);
    for (place, &token) in history.prompt().iter().enumerate() {
        at = text.index.advance(at, token);
        if at.len as usize <= place.min(MAX_MATCH) {
            if place - start >= SHORTEST_GAP {
                stretches.push(start..place);
            }
            start = place + 1;
        }
    }
    if history.prompt().len() - start >= SHORTEST_GAP {
        stretches.push(start..history.prompt().len());
    }
    stretches
}
