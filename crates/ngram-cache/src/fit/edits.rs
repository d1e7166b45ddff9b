//! Made-up requests to print a text again with a few changes, of which recordings have too few.

use decode_core::Rng;

use super::Record;

const LONGEST_TEXT: usize = 300;
/// The share of tokens that are edited lies between these, evenly on a logarithmic scale.
const EDIT_RATES: (f64, f64) = (0.005, 0.1);
/// The tokens that an edit removes and adds.
const EDITS: [(usize, usize); 10] = [(1, 1), (1, 1), (2, 1), (1, 2), (0, 1), (0, 2), (0, 5), (1, 0), (6, 0), (4, 4)];
/// The tokens that are kept of the prompt's start and end, where a chat template's markers are.
const OPENING: usize = 40;
const CLOSING: usize = 6;

/// A request whose prompt holds `record`'s answer, and whose answer is that with words from the prompt put in.
pub(super) fn edited(record: &Record, rng: &mut Rng) -> Record {
    let (prompt, text) = (&record.prompt_ids, &record.output_ids[..record.output_ids.len().min(LONGEST_TEXT)]);
    let rate = EDIT_RATES.0 * (EDIT_RATES.1 / EDIT_RATES.0).powf(rng.uniform());
    let (mut output_ids, mut next) = (Vec::new(), 0);
    while let Some(&token) = text.get(next) {
        if rng.uniform() >= rate {
            output_ids.push(token);
            next += 1;
            continue;
        }
        let (removed, added) = EDITS[rng.next_u64() as usize % EDITS.len()];
        next += removed;
        output_ids.extend(prompt.iter().cycle().skip(rng.next_u64() as usize % prompt.len().max(1)).take(added));
    }
    let (opening, closing) = prompt.split_at(prompt.len().saturating_sub(CLOSING));
    let prompt_ids = [&opening[..opening.len().min(OPENING)], text, closing].concat();
    Record { prompt_ids, output_ids, steps: Vec::new() }
}
