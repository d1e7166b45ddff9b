//! The most memory that a request can take beside the KV cache and the logits, which the runner bounds.

use super::recipe::{Recipe, Way};

/// A pair of `top_logprobs` is held by its strategy, by the answer, and by an event that nobody has read.
const PAIR_BYTES: usize = 3 * 8;
/// A token's id, log-probability and text, and the header of its list of pairs, in those three places.
const TOKEN_BYTES: usize = 160;
/// A token of a beam that may not be returned has one node in a tree.
const BEAM_TOKEN_BYTES: usize = 48;
/// The scheduler's node for a token of the prompt.
const NODE_BYTES: usize = 64;
/// Each sequence keeps the prompt for its processors, in lists that grow by doubling.
const HISTORY_BYTES: usize = 16;
/// A sampler or a beam, with its stop rules.
const SEQUENCE_BYTES: usize = 4 << 10;
/// A copy of a parser, and what it adds for each token.
const GRAMMAR_BYTES: usize = 32 << 10;
const GRAMMAR_TOKEN_BYTES: usize = 256;
/// A drafter's tables, and its index for each token of the prompt and the answer.
const DRAFTER_BYTES: usize = 1 << 20;
const DRAFTER_TOKEN_BYTES: usize = 256;
/// The chances of each place in a prediction, twice over, and the list that ranks them.
const PREDICTED_TOKEN_BYTES: usize = 32;
/// A model with no context sets no bound on an answer, so one is assumed.
const ASSUMED_CONTEXT: usize = 128 << 10;

/// Our runner's cache may take half of what is free, and its logits a quarter.
#[cfg(feature = "cpu")]
pub(super) fn default_limit() -> usize {
    decode_cpu::free_memory() / 5
}

#[cfg(not(feature = "cpu"))]
pub(super) fn default_limit() -> usize {
    1 << 30
}

/// The bytes for `recipe` after a prompt of `prompt` tokens, on a model with this `context` and `vocab_size`.
pub(super) fn bound(recipe: &Recipe, prompt: usize, context: usize, vocab_size: usize) -> usize {
    let room = if context == usize::MAX { ASSUMED_CONTEXT } else { context.saturating_sub(prompt) };
    let tokens = recipe.stopper.remaining().min(room);
    let pairs = recipe.logprobs.top.min(vocab_size);
    let answer_token = TOKEN_BYTES + pairs * PAIR_BYTES;
    let state = match recipe.grammar {
        Some(_) => sum([(1, SEQUENCE_BYTES + GRAMMAR_BYTES + vocab_size / 4), (tokens, GRAMMAR_TOKEN_BYTES)]),
        None => SEQUENCE_BYTES,
    };
    let own = match &recipe.way {
        Way::Samples(samples) => {
            let sample = sum([(1, state), (prompt, HISTORY_BYTES), (tokens, HISTORY_BYTES + answer_token)]);
            let predicted = samples.drafts.prediction.as_ref().map_or(0, |tokens| tokens.len());
            let indexed = prompt.saturating_add(tokens);
            let drafter = sum([(1, DRAFTER_BYTES), (indexed, DRAFTER_TOKEN_BYTES), (predicted, PREDICTED_TOKEN_BYTES)]);
            sum([(samples.count, sample), (samples.drafted(), drafter)])
        }
        Way::Search(search) => {
            let beam = sum([(1, state), (tokens, BEAM_TOKEN_BYTES + pairs * PAIR_BYTES)]);
            sum([(search.width, beam), (search.results, tokens.saturating_mul(answer_token))])
        }
        Way::Choices(choices) => {
            let with_ends = choices.iter().map(|choice| (choice.len() + 1).min(tokens)).sum();
            sum([(choices.len(), SEQUENCE_BYTES), (with_ends, NODE_BYTES + answer_token)])
        }
    };
    sum([(1, own), (prompt, NODE_BYTES)])
}

/// Adds up counts of things with their sizes.
fn sum<const N: usize>(parts: [(usize, usize); N]) -> usize {
    parts.iter().fold(0, |total: usize, &(count, bytes)| total.saturating_add(count.saturating_mul(bytes)))
}
