//! The ended sequences that stay in the cache for a chat's next turn.

use std::collections::VecDeque;

use super::Prompt;
use crate::model::IdSet;
use crate::{Limits, NodeId, NodeTable};

/// A chat template opens an answer with a few tokens, such as an empty thought, that it may leave out of later turns.
const OPENING_TOKENS: usize = 8;

/// In a short prompt a few tokens are what tells one chat from another, so at most one in this many counts as an opening.
const TOKENS_PER_OPENING_TOKEN: usize = 4;

/// How many are kept on a model that states no limit, since its cache is never full.
const WITHOUT_A_LIMIT: usize = 8;

#[derive(Debug)]
pub(super) struct Remembered {
    /// The first is the first to be forgotten.
    turns: VecDeque<ChatTurn>,
    limit: Limit,
    /// The most ended sequences that the model has a use for.
    useful: usize,
}

/// The most sequences to keep.
#[derive(Clone, Copy, Debug)]
enum Limit {
    /// Only the last, which is a lone decoder's default.
    Last,
    /// This many ended ones, which is a scheduler's default.
    Ended(usize),
    /// The user's choice, which counts running ones too.
    Chosen(usize),
}

#[derive(Clone, Copy, Debug)]
struct ChatTurn {
    tip: NodeId,
    /// The last node of its prompt that the chat's next turn is sure to repeat.
    repeated: NodeId,
}

impl Remembered {
    pub(super) fn new(useful: usize) -> Self {
        Self { turns: VecDeque::new(), limit: Limit::Last, useful }
    }

    pub(super) fn set_limit(&mut self, sequences: usize) {
        self.limit = Limit::Chosen(sequences);
    }

    /// Leaves it to the `model` how many are kept, unless the user has chosen.
    pub(super) fn keep_all_that_fit(&mut self, model: Limits) {
        if let Limit::Last = self.limit {
            let is_bounded = model.capacity < usize::MAX || model.remembered < usize::MAX;
            self.limit = Limit::Ended(if is_bounded { usize::MAX } else { WITHOUT_A_LIMIT });
        }
    }

    pub(super) fn tips(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.turns.iter().map(|turn| turn.tip)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Keeps the sequence that grew from `prompt` to `tip`, in place of any that has the same tokens.
    pub(super) fn add(&mut self, tip: NodeId, prompt: &Prompt, held: &NodeTable) {
        let Ok(slot) = held.slot(tip) else { return };
        let (mut tokens, mut twins) = (Vec::new(), IdSet::default());
        held.path(slot, &mut tokens);
        held.visit_matches(held.scope(slot), &tokens, |other, _| {
            if held.position(other) == held.position(slot) {
                twins.insert(held.id(other));
            }
        });
        self.turns.retain(|turn| !twins.contains(&turn.tip));

        let len = repeated_len(prompt);
        let repeated = held.ancestry(slot).find(|&slot| held.position(slot) < len).map_or(tip, |slot| held.id(slot));
        self.turns.push_back(ChatTurn { tip, repeated });
        self.make_way(0);
    }

    /// Lets the earlier turns of the chat that `prompt` continues be forgotten before any other chat.
    pub(super) fn continue_with(&mut self, prompt: &Prompt, held: &NodeTable) {
        let mut matched = IdSet::default();
        held.visit_matches(prompt.scope, &prompt.tokens, |slot, _| {
            matched.insert(held.id(slot));
        });
        let (earlier, others): (VecDeque<_>, _) =
            self.turns.drain(..).partition(|turn| matched.contains(&turn.repeated));
        self.turns = earlier;
        self.turns.extend(others);
    }

    /// Forgets sequences until `running` more fit within the limits.
    pub(super) fn make_way(&mut self, running: usize) {
        let kept = match self.limit {
            Limit::Last => usize::from(running == 0),
            Limit::Ended(count) => count,
            Limit::Chosen(count) => count.saturating_sub(running),
        };
        self.turns.drain(..self.turns.len().saturating_sub(kept.min(self.useful)));
    }

    /// Forgets sequences up to the first that has nodes of its own. Returns false if there was nothing to forget.
    pub(super) fn make_room(&mut self, held: &NodeTable) -> bool {
        let had_any = !self.is_empty();
        while self.turns.pop_front().is_some_and(|turn| held.has_children(turn.tip)) {}
        had_any
    }

    pub(super) fn clear(&mut self) {
        self.turns.clear();
    }
}

/// How much of `prompt` its chat's next turn begins with. An anchor near its end says where the opening starts.
fn repeated_len(prompt: &Prompt) -> usize {
    let len = prompt.tokens.len();
    let opening = len - OPENING_TOKENS.min(len / TOKENS_PER_OPENING_TOKEN);
    prompt.anchors.iter().copied().find(|&count| opening <= count && count <= len).unwrap_or(opening)
}
