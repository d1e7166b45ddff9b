//! The recycling ranker's examples and gradient.

use std::f32::consts::LN_2;

use decode_core::{Drafter, History, SimdLevel, TokenId};
use fearless_simd::{Level, dispatch};

use super::train::{Examples, Network, UNNAMED_TOKENS, add_outer_product, field_source, fit};
use super::{Fitted, Record, RecordedStep};
use crate::grow::Guesser;
use crate::network::{dot, layer};
use crate::recycle::candidates::{CANDIDATE_FEATURES, Candidates, NODE_FEATURES};
use crate::recycle::ranker::{FIRST, Ranker, SECOND};
use crate::{DraftCache, RecyclingDrafter};

const HELD_OUT_EVERY: usize = 6;
/// A record with no steps has no predictions, but shows long texts and large caches, which take too long to record.
/// It gives `PLAIN_RUN` examples in every `PLAIN_STRIDE` tokens: few, so that recordings keep most of the weight.
const PLAIN_RUN: usize = 2;
const PLAIN_STRIDE: usize = 64;

/// One way to play the recordings again. Several give the ranker cold and warm caches, and small and large drafts.
struct Replay {
    emptied_every: usize,
    /// Only this many nodes of each draft are learned from.
    nodes: usize,
    backwards: bool,
}

const REPLAYS: [Replay; 3] = [
    Replay { emptied_every: usize::MAX, nodes: usize::MAX, backwards: false },
    Replay { emptied_every: usize::MAX, nodes: 6, backwards: true },
    Replay { emptied_every: 4, nodes: usize::MAX, backwards: true },
];

/// Fits `recycle/weights.rs` to the records. It builds on the n-gram gate that is compiled in.
pub fn fit_ranker(corpora: &[Vec<Record>]) -> decode_core::Result<Fitted> {
    Ok(fit::<Ranker>(&corpora.iter().map(|records| examples(records)).collect::<Result<Vec<_>, _>>()?))
}

pub(super) struct Example {
    candidates: Candidates,
    /// The candidate that came, if one did.
    right: Option<usize>,
}

fn examples(records: &[Record]) -> decode_core::Result<Examples<Example>> {
    let mut examples = Examples::new();
    for replay in REPLAYS {
        let mut order: Vec<_> = records.iter().enumerate().collect();
        if replay.backwards {
            order.reverse();
        }
        for run in order.chunks(replay.emptied_every) {
            let mut drafter = DraftCache::default().recycler();
            for &(number, record) in run {
                add_examples(record, &mut drafter, replay.nodes, examples.part(number % HELD_OUT_EVERY == 1))?;
            }
        }
    }
    Ok(examples)
}

/// Takes an example at each node that was reached, from what the drafter knew before that step.
fn add_examples(
    record: &Record,
    drafter: &mut RecyclingDrafter,
    nodes: usize,
    examples: &mut Vec<Example>,
) -> decode_core::Result<()> {
    let (tokens, prompt_len) = (record.tokens(), record.prompt_ids.len());
    let mut take_examples = |drafter: &mut RecyclingDrafter, context: usize, count: usize| {
        drafter.with_guesser(History::new(&tokens[..context], prompt_len), |mut guesser, mut place, _| {
            for &next in tokens[context..].iter().take(count) {
                let candidates = guesser.gather(&place).clone();
                examples.push(Example { right: candidates.tokens.iter().position(|&token| token == next), candidates });
                place = guesser.after(&place, next);
            }
        })
    };
    if record.steps.is_empty() {
        for context in (prompt_len..tokens.len()).skip(tokens.len() % PLAIN_STRIDE).step_by(PLAIN_STRIDE) {
            take_examples(drafter, context, PLAIN_RUN)?;
        }
    }
    for step in &record.steps {
        let context = step.context.min(tokens.len());
        let accepted = accepted_nodes(step, &tokens[context..]);
        take_examples(drafter, context, accepted.len() + 1)?;
        let mut tree = step.tree.clone();
        tree.truncate(nodes.max(accepted.last().map_or(0, |&node| node + 1)));
        drafter.learn(&tree, &accepted, &step.best[..tree.len().min(step.best.len())], usize::MAX)?;
    }
    drafter.finish(History::new(&tokens, prompt_len))
}

fn accepted_nodes(step: &RecordedStep, rest: &[TokenId]) -> Vec<usize> {
    let (mut accepted, mut node) = (Vec::new(), 0);
    while let Some(child) = rest.get(accepted.len()).and_then(|&token| step.tree.child(node, token)) {
        accepted.push(child);
        node = child;
    }
    accepted
}

impl Network for Ranker {
    type Example = Example;

    const EPOCHS: usize = 16;
    const LEARNING_RATE: f32 = 0.006;
    const WEIGHT_DECAY: f32 = 0.05;

    fn zero() -> Self {
        Self {
            node: [[0.0; FIRST]; NODE_FEATURES + 1],
            candidate: [[0.0; FIRST]; CANDIDATE_FEATURES],
            hidden: [[0.0; SECOND]; FIRST + 1],
            output: [[0.0; SECOND]],
        }
    }

    fn weights(&mut self) -> impl Iterator<Item = &mut f32> {
        let first = self.node.iter_mut().chain(&mut self.candidate).flatten();
        first.chain(self.hidden.iter_mut().chain(&mut self.output).flatten())
    }

    fn chance(&self, example: &Example) -> f32 {
        let mut chances = Vec::new();
        self.chances(&example.candidates, &mut chances);
        match example.right {
            Some(right) => chances[right],
            None => (1.0 - chances.iter().sum::<f32>()).max(f32::EPSILON) / UNNAMED_TOKENS,
        }
    }

    fn add_gradient(&self, example: &Example, gradient: &mut Self) {
        dispatch!(Level::from(SimdLevel::current()), _simd => backpropagate(self, example, gradient));
    }

    fn source(&self) -> String {
        let fields = [
            field_source("node", &self.node),
            field_source("candidate", &self.candidate),
            field_source("hidden", &self.hidden),
            field_source("output", &self.output),
        ];
        let opening =
            "use super::ranker::Ranker;\n\n#[allow(clippy::approx_constant)]\npub(super) static RANKER: Ranker";
        format!("{opening} = Ranker {{\n{}}};\n", fields.concat())
    }
}

#[inline(always)]
fn backpropagate(ranker: &Ranker, Example { candidates, right }: &Example, gradient: &mut Ranker) {
    let node = layer(&ranker.node, &candidates.node);
    let mut activations = Vec::with_capacity(candidates.features.len());
    for features in &candidates.features {
        activations.push(ranker.activations(node, features));
    }
    let total = 1.0 + activations.iter().map(|(_, _, odds)| odds).sum::<f32>();
    let mut node_errors = [0.0; FIRST];
    for (index, (features, (first, second, odds))) in candidates.features.iter().zip(&activations).enumerate() {
        let error = LN_2 * (odds / total - f32::from(*right == Some(index)));
        let mut second_errors = [0.0; SECOND];
        for unit in 0..SECOND {
            second_errors[unit] = if second[unit] > 0.0 { error * ranker.output[0][unit] } else { 0.0 };
        }
        let mut first_errors = [0.0; FIRST];
        for unit in 0..FIRST {
            first_errors[unit] = f32::from(first[unit] > 0.0) * dot(&ranker.hidden[unit], &second_errors);
            node_errors[unit] += first_errors[unit];
        }
        add_outer_product(&mut gradient.output, &[error], second);
        add_outer_product(&mut gradient.hidden, first, &second_errors);
        add_outer_product(&mut gradient.candidate, features, &first_errors);
    }
    add_outer_product(&mut gradient.node, &candidates.node, &node_errors);
}
