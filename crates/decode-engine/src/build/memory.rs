//! The most memory that a request can take beside the KV cache and the logits, which the runner bounds.

use decode_core::{Limits, TokenId};

use super::recipe::{Recipe, Way};
use crate::plan::Speculation;

/// The buffers of a step, and the growth of the tables that requests share.
const REQUEST_BYTES: usize = 512 << 10;
/// A compiled grammar of the usual size, with the states that its lexer adds on the way.
const COMPILED_GRAMMAR_BYTES: usize = 1 << 20;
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
const DRAFTER_TOKEN_BYTES: usize = 320;
/// The chances of each place in a prediction, twice over, and the list that ranks them.
const PREDICTED_TOKEN_BYTES: usize = 40;
/// Rejection sampling lists a distribution for each guess and one more, and guesses this many unless it is told.
const REJECTION_GUESSES: usize = 4;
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

/// The bytes that a request takes while it waits, where its keys take `keys` and its prompt has `prompt` tokens.
pub(super) fn at_rest(recipe: &Recipe, keys: usize, prompt: usize) -> usize {
    sum([(1, keys), (usize::from(recipe.grammar.is_some()), COMPILED_GRAMMAR_BYTES), (prompt, HISTORY_BYTES)])
}

/// The most bytes that it adds to those once it has started.
pub(super) fn at_work(recipe: &Recipe, prompt: usize, scores_prompt: bool, limits: Limits) -> usize {
    let (context, vocab_size) = (limits.context.min(limits.capacity), limits.vocab_size);
    let room = if context == usize::MAX { ASSUMED_CONTEXT } else { context.saturating_sub(prompt) };
    let tokens = recipe.stopper.remaining().min(room);
    let pairs = recipe.logprobs.top.min(vocab_size);
    let answer_token = TOKEN_BYTES + pairs * PAIR_BYTES;
    let scored_token = if scores_prompt { TOKEN_BYTES + pairs * size_of::<(TokenId, f32)>() } else { 0 };
    let state = match recipe.grammar {
        Some(_) => sum([(1, SEQUENCE_BYTES + GRAMMAR_BYTES + vocab_size / 4), (tokens, GRAMMAR_TOKEN_BYTES)]),
        None => SEQUENCE_BYTES,
    };
    let own = match &recipe.way {
        Way::Samples(samples) => {
            let sample = sum([(1, state), (prompt, HISTORY_BYTES), (tokens, HISTORY_BYTES + answer_token)]);
            let predicted = samples.drafts.prediction.as_ref().map_or(0, |prediction| prediction.len());
            let indexed = prompt.saturating_add(tokens);
            let drafter = sum([(1, DRAFTER_BYTES), (indexed, DRAFTER_TOKEN_BYTES), (predicted, PREDICTED_TOKEN_BYTES)]);
            let lists = match samples.speculation {
                Speculation::Rejection { size } => size.unwrap_or(REJECTION_GUESSES) + 1,
                Speculation::Match { .. } => 0,
            };
            sum([(samples.count, sample), (samples.drafted(), drafter), (samples.count * lists, vocab_size * 8)])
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
    sum([(1, REQUEST_BYTES), (1, own), (prompt, NODE_BYTES + scored_token)])
}

/// Adds up counts of things with their sizes.
fn sum<const N: usize>(parts: [(usize, usize); N]) -> usize {
    parts.iter().fold(0, |total: usize, &(count, bytes)| total.saturating_add(count.saturating_mul(bytes)))
}
