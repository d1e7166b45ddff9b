//! A chat's reply as the APIs give it: in the order in which it was written, and with whole calls only.

use decode_engine::{Part, Reply, ToolCall};

#[derive(Clone)]
pub(crate) enum Block {
    Reasoning(String),
    Text(String),
    /// With its place among the reply's calls.
    Call(usize, ToolCall),
}

impl Block {
    /// Whether `next` is more of the same block.
    pub(crate) fn goes_on_with(&self, next: &Self) -> bool {
        matches!((self, next), (Self::Reasoning(_), Self::Reasoning(_)) | (Self::Text(_), Self::Text(_)))
    }

    /// Appends it to `blocks`, as part of the last one if it is more of that.
    pub(crate) fn join_to(&self, blocks: &mut Vec<Self>) {
        match (blocks.last_mut(), self) {
            (Some(Self::Reasoning(last)), Self::Reasoning(text)) | (Some(Self::Text(last)), Self::Text(text)) => {
                last.push_str(text);
            }
            _ => blocks.push(self.clone()),
        }
    }
}

/// One sequence's reply so far. No API can take back a call that it has streamed, and agents run what they are sent, so
/// a call is held until it can no longer be cut off.
#[derive(Default)]
pub(super) struct Transcript {
    pub(super) reply: Reply,
    pub(super) blocks: Vec<Block>,
    released_calls: usize,
}

impl Transcript {
    /// Returns the pieces that are now certain.
    pub(super) fn add(&mut self, parts: &[Part], is_last: bool) -> Vec<Block> {
        let mut pieces = Vec::new();
        for part in parts {
            if !matches!(part, Part::Arguments { .. } | Part::Abandoned { .. }) {
                self.release_calls(&mut pieces);
            }
            self.reply.add(part);
            match part {
                Part::Reasoning(text) => pieces.push(Block::Reasoning(text.clone())),
                Part::Content(text) => pieces.push(Block::Text(text.clone())),
                _ => {}
            }
        }
        if is_last {
            self.release_calls(&mut pieces);
        }
        pieces.iter().for_each(|piece| piece.join_to(&mut self.blocks));
        pieces
    }

    fn release_calls(&mut self, pieces: &mut Vec<Block>) {
        let held = self.reply.tool_calls.iter().enumerate().skip(self.released_calls);
        pieces.extend(held.map(|(index, call)| Block::Call(index, call.clone())));
        self.released_calls = self.reply.tool_calls.len();
    }
}
