//! The ended sequences that stay in the cache for a chat's next turn.

use std::collections::VecDeque;

use super::Prompt;
use crate::{NodeId, NodeTable};

/// A chat template opens an answer with a few tokens, such as an empty thought, that it may leave out of later turns.
const OPENING_TOKENS: usize = 8;

/// In a short prompt a few tokens are what tells one chat from another, so at most one in this many counts as an opening.
const TOKENS_PER_OPENING_TOKEN: usize = 4;

#[derive(Debug)]
pub(super) struct Remembered {
    /// The first is the first to be forgotten.
    turns: VecDeque<ChatTurn>,
    /// The most sequences to keep, running ones included.
    limit: usize,
}

#[derive(Clone, Copy, Debug)]
struct ChatTurn {
    tip: NodeId,
    prompt_len: usize,
}

impl Remembered {
    pub(super) fn new(limit: usize) -> Self {
        Self { turns: VecDeque::new(), limit }
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    pub(super) fn tips(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.turns.iter().map(|turn| turn.tip)
    }

    pub(super) fn add(&mut self, tip: NodeId, prompt_len: usize) {
        self.turns.push_back(ChatTurn { tip, prompt_len });
        self.make_way(0);
    }

    /// Lets the earlier turns of the chat that `prompt` continues be forgotten before any other chat.
    pub(super) fn continue_with(&mut self, prompt: &Prompt, held: &NodeTable) {
        // The sort is stable, and false comes first.
        self.turns.make_contiguous().sort_by_cached_key(|turn| !turn.is_continued_by(prompt, held));
    }

    /// Forgets sequences until `running` more fit within the limit.
    pub(super) fn make_way(&mut self, running: usize) {
        let excess = (self.turns.len() + running).saturating_sub(self.limit);
        self.turns.drain(..excess.min(self.turns.len()));
    }

    /// Returns false if there was nothing to forget.
    pub(super) fn forget_one(&mut self) -> bool {
        self.turns.pop_front().is_some()
    }

    pub(super) fn clear(&mut self) {
        self.turns.clear();
    }
}

impl ChatTurn {
    fn is_continued_by(&self, prompt: &Prompt, held: &NodeTable) -> bool {
        let Ok(tip) = held.slot(self.tip) else { return false };
        let repeated = self.prompt_len - OPENING_TOKENS.min(self.prompt_len / TOKENS_PER_OPENING_TOKEN);
        let mut own_prompt = held.ancestry(tip).filter(|&slot| held.position(slot) < repeated);
        held.scope(tip) == prompt.scope
            && own_prompt.all(|slot| prompt.tokens.get(held.position(slot)) == Some(&held.token(slot)))
    }
}
