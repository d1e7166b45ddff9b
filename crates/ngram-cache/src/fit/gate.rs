//! The n-gram gate's examples and gradient.

use std::f32::consts::LN_2;

use decode_core::{History, Rng, TokenId};

use super::edits::edited;
use super::train::{Examples, Network, UNNAMED_TOKENS, add_outer_product, field_source, fit};
use super::{Fitted, Record};
use crate::network::dot;
use crate::request::IndexedRequest;
use crate::search::evidence::{CLUES, FEATURES};
use crate::search::gate::{Gate, HIDDEN};
use crate::search::{Cursor, Evidence, Sources};
use crate::{DraftCache, Result};

/// Records are held out in runs, since the turns of a conversation resemble each other.
const RUN: usize = 10;
const HELD_OUT_EVERY: usize = 3;
const EDITED_EVERY: usize = 4;
/// One token in this many is also guessed from a bare context, with no request.
const BARE_EVERY: usize = 4;
/// How often the cache is emptied, in records, and the tokens from one example to the next: a cache that is always
/// empty, one that stays small, and one that grows.
const REPLAYS: [(usize, usize); 3] = [(1, 1), (RUN, 3), (usize::MAX, 1)];

/// Fits `search/weights.rs` to the records' text.
pub fn fit_gate(corpora: &[Vec<Record>]) -> Result<Fitted> {
    Ok(fit::<Gate>(&corpora.iter().map(|records| examples(records)).collect::<Result<Vec<_>>>()?))
}

pub(super) struct Example {
    features: [f32; FEATURES],
    /// How much of each clue fits what came: the right token if any clue named it, and otherwise no token.
    right: [f32; CLUES],
    named: bool,
}

fn examples(records: &[Record]) -> Result<Examples<Example>> {
    let (mut examples, mut rng) = (Examples::new(), Rng::new(0));
    for (emptied_every, stride) in REPLAYS {
        let mut cache = DraftCache::default();
        for (number, record) in records.iter().enumerate() {
            if number % emptied_every == 0 {
                cache = DraftCache::default();
            }
            let held_out = number / RUN % HELD_OUT_EVERY == 1;
            add_examples(record, &cache, stride, examples.part(held_out))?;
            if !held_out && number % EDITED_EVERY == 0 {
                add_examples(&edited(record, &mut rng), &cache, stride, &mut examples.fitted)?;
            }
            cache.insert_history(History::new(&record.tokens(), record.prompt_ids.len()));
        }
    }
    Ok(examples)
}

fn add_examples(record: &Record, cache: &DraftCache, stride: usize, examples: &mut Vec<Example>) -> Result<()> {
    let (mut request, tokens, store) = (IndexedRequest::new(), record.tokens(), cache.read());
    for end in (record.prompt_ids.len()..tokens.len()).step_by(stride) {
        request.catch_up(History::new(&tokens[..end], record.prompt_ids.len()))?;
        let (sources, cursor) = request.locate(cache.stored(&store));
        examples.extend(example(sources, cursor, tokens[end]));
        if end % BARE_EVERY == 0 {
            examples.extend(example(sources, Cursor::bare(cursor.stored), tokens[end]));
        }
    }
    Ok(())
}

fn example(sources: Sources<'_>, cursor: Cursor, next: TokenId) -> Option<Example> {
    let evidence = Evidence::gather(sources, &cursor);
    if evidence.is_miss() {
        return None;
    }
    let (mut right, mut unshared) = ([0.0; CLUES], [1.0_f32; CLUES]);
    for clue in 0..CLUES {
        let only_this = std::array::from_fn(|other| f32::from(other == clue));
        evidence.share_out(&only_this, f32::MIN_POSITIVE, |token, part| {
            unshared[clue] = (unshared[clue] - part).max(0.0);
            right[clue] += if token == next { part } else { 0.0 };
        });
    }
    let named = right != [0.0; CLUES];
    Some(Example { features: evidence.features(), right: if named { right } else { unshared }, named })
}

impl Network for Gate {
    type Example = Example;

    const EPOCHS: usize = 40;
    const LEARNING_RATE: f32 = 0.01;
    const WEIGHT_DECAY: f32 = 0.003;

    fn zero() -> Self {
        Self { hidden: [[0.0; HIDDEN]; FEATURES + 1], output: [[0.0; CLUES]; HIDDEN + 1] }
    }

    fn weights(&mut self) -> impl Iterator<Item = &mut f32> {
        self.hidden.as_flattened_mut().iter_mut().chain(self.output.as_flattened_mut())
    }

    fn chance(&self, example: &Example) -> f32 {
        dot(&self.trust(&example.features), &example.right) / if example.named { 1.0 } else { UNNAMED_TOKENS }
    }

    fn add_gradient(&self, example: &Example, gradient: &mut Self) {
        let activations = self.activations(&example.features);
        let trust = self.shares(&activations);
        let chance = dot(&trust, &example.right);
        let output: [f32; CLUES] = std::array::from_fn(|i| LN_2 * trust[i] * (1.0 - example.right[i] / chance));
        let hidden = std::array::from_fn(|i| if activations[i] > 0.0 { dot(&self.output[i], &output) } else { 0.0 });
        add_outer_product(&mut gradient.output, &activations, &output);
        add_outer_product(&mut gradient.hidden, &example.features, &hidden);
    }

    fn source(&self) -> String {
        let fields = field_source("hidden", &self.hidden) + &field_source("output", &self.output);
        let opening = "use super::gate::Gate;\n\n#[allow(clippy::approx_constant)]\npub(super) static GATE: Gate";
        format!("{opening} = Gate {{\n{fields}}};\n")
    }
}
