//! Turns recorded traffic, JSON Lines of `prompt_ids` and `output_ids`, into examples for `fit`.

use std::path::Path;

use decode_core::{History, Rng, TokenId};

use super::panel::{FEATURES, Panel, VOTERS};
use super::{Cursor, Sources};
use crate::DraftCache;
use crate::request::Request;

/// Records are held out in runs, since the turns of a conversation resemble each other.
const RUN: usize = 10;
const EDITED_EVERY: usize = 4;

#[derive(serde::Deserialize)]
struct Record {
    prompt_ids: Vec<TokenId>,
    output_ids: Vec<TokenId>,
}

pub(super) struct Sample {
    pub(super) features: [f32; FEATURES],
    /// How much of each voter's vote fits what came: the right token if anyone named it, and otherwise no token.
    pub(super) right: [f32; VOTERS],
    pub(super) named: bool,
}

fn sample(sources: Sources<'_>, cursor: Cursor, next: TokenId) -> Option<Sample> {
    let panel = Some(Panel::hear(sources, &cursor)).filter(|panel| !panel.is_miss())?;
    let (mut right, mut uncast) = ([0.0; VOTERS], [1.0_f32; VOTERS]);
    for voter in 0..VOTERS {
        panel.votes(&std::array::from_fn(|other| f32::from(other == voter)), f32::MIN_POSITIVE, |token, part| {
            uncast[voter] = (uncast[voter] - part).max(0.0);
            right[voter] += if token == next { part } else { 0.0 };
        });
    }
    let named = right != [0.0; VOTERS];
    Some(Sample { features: panel.features(), right: if named { right } else { uncast }, named })
}

impl Record {
    fn tokens(&self) -> Vec<TokenId> {
        [&self.prompt_ids[..], &self.output_ids].concat()
    }

    /// A made-up request to print this record's answer again with a few changes, of which recordings have too few.
    fn edited(&self, rng: &mut Rng) -> Self {
        let source = &self.output_ids[..self.output_ids.len().min(300)];
        let rate = 0.005 * 20_f64.powf(rng.uniform());
        let mut below = |bound: usize| rng.next_u64() as usize % bound;
        let (mut output_ids, mut next) = (Vec::new(), 0);
        while let Some(&token) = source.get(next) {
            if below(rate.recip() as usize) > 0 {
                output_ids.push(token);
                next += 1;
                continue;
            }
            let (removed, added) =
                [(1, 1), (1, 1), (2, 1), (1, 2), (0, 1), (0, 2), (0, 5), (1, 0), (6, 0), (4, 4)][below(10)];
            next += removed;
            output_ids.extend(self.prompt_ids.iter().cycle().skip(below(1000)).take(added));
        }
        let (opening, closing) = self.prompt_ids.split_at(self.prompt_ids.len().saturating_sub(6));
        Self { prompt_ids: [&opening[..opening.len().min(40)], source, closing].concat(), output_ids }
    }

    fn add_samples(&self, cache: &DraftCache, stride: usize, samples: &mut Vec<Sample>) {
        let (mut request, tokens, store) = (Request::new(), self.tokens(), cache.read());
        for end in (self.prompt_ids.len()..tokens.len()).step_by(stride) {
            request.catch_up(History::new(&tokens[..end], self.prompt_ids.len())).unwrap();
            let (sources, cursor) = request.locate(cache.stored(&store));
            samples.extend(sample(sources, cursor, tokens[end]));
            if end % 4 == 0 {
                samples.extend(sample(sources, Cursor::bare(cursor.stored), tokens[end]));
            }
        }
    }
}

/// The samples to fit and those held out, from a cache that is always empty, one that stays small, and one that grows.
pub(super) fn samples(path: &Path) -> [Vec<Sample>; 2] {
    let text = std::fs::read_to_string(path).unwrap();
    let records: Vec<Record> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (mut parts, mut rng) = ([Vec::new(), Vec::new()], Rng::new(0));
    for (emptied_every, stride) in [(1, 1), (RUN, 3), (usize::MAX, 1)] {
        let mut cache = DraftCache::default();
        for (number, record) in records.iter().enumerate() {
            if number % emptied_every == 0 {
                cache = DraftCache::default();
            }
            let held_out = number / RUN % 3 == 1;
            record.add_samples(&cache, stride, &mut parts[usize::from(held_out)]);
            if !held_out && number % EDITED_EVERY == 0 {
                record.edited(&mut rng).add_samples(&cache, stride, &mut parts[0]);
            }
            cache.insert_history(History::new(&record.tokens(), record.prompt_ids.len()));
        }
    }
    parts
}
