//! Drops a chat's oldest turns until it fits the context.

use std::ops::Range;

use decode_text::Chat;

use super::DEFAULT_MAX_NEW_TOKENS;
use crate::plan::Truncation;
use crate::{Error, Result};

impl Truncation {
    /// The messages to drop from `chat`: the fewest turns after which it fits, or else all but the last. `count` gives
    /// the tokens of a chat.
    pub(super) fn cut(
        self,
        chat: &Chat,
        context: usize,
        count: impl Fn(&Chat) -> Result<usize>,
    ) -> Result<Range<usize>> {
        let room = context - self.answer_room(context);
        let fits = |chat: &Chat| match count(chat) {
            Err(Error::PromptTooLong { .. }) => Ok(false),
            counted => counted.map(|tokens| tokens <= room),
        };
        let (first, turns) = turns(chat);
        // The first turn needs no cut, and takes with it anything that comes before the user speaks.
        let cuts = turns.get(1..).unwrap_or_default();
        if cuts.is_empty() || fits(chat)? {
            return Ok(first..first);
        }
        let (mut low, mut high) = (0, cuts.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            if fits(&chat.without_messages(first..cuts[middle]))? {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(first..cuts[low])
    }

    /// The tokens that are kept free for the answer. A limit that the context cannot hold says nothing of its length.
    fn answer_room(self, context: usize) -> usize {
        match self.max_new_tokens {
            Some(tokens) if tokens < context => tokens.min(context / 2),
            _ => DEFAULT_MAX_NEW_TOKENS.min(context / 4),
        }
    }
}

/// Where the system turn ends, and where each turn begins. A turn is a user's message with all up to the next one, so
/// that a call never loses its result.
fn turns(chat: &Chat) -> (usize, Vec<usize>) {
    let messages = chat.messages();
    let first =
        messages.iter().take_while(|message| message["role"] == "system" || message["role"] == "developer").count();
    let begins_turn = |&index: &usize| index == first || messages[index]["role"] == "user";
    (first, (first..messages.len()).filter(begins_turn).collect())
}
