//! Reads each sequence of a chat as a message, no further than its text has been given out.

use std::collections::VecDeque;
use std::sync::Arc;

use decode_core::{Sequence, TextStream, TokenId};
use decode_text::format::{Parser, Turn};

use crate::{Answer, Delta, Encoder, Part, Reply};

/// What the sequences of one request are read with.
pub(crate) struct Reading {
    pub(crate) turn: Turn,
    pub(crate) tokenizer: Arc<dyn Encoder>,
    /// Whether the text has the names of special tokens.
    pub(crate) shows_special_tokens: bool,
    /// The length of the prompt's last token, if that is healed. What healing added to it is known only at the end.
    pub(crate) unhealed_bytes: Option<usize>,
}

pub(crate) struct Reader {
    /// `None` once the sequence has ended.
    parser: Option<Parser>,
    stream: TextStream,
    /// Output that a stop string may yet cut off.
    held: VecDeque<Piece>,
    tokens_taken: usize,
    /// How much of the sequence's text the parser has had.
    bytes_read: usize,
    message: Reply,
}

enum Piece {
    Text(String),
    /// A token that the parser has to see as such, and its length in the text.
    Token(TokenId, usize),
}

impl Reading {
    /// Gives each of `deltas` the parts that are new in its sequence.
    pub(crate) fn add_parts<'s>(
        &self,
        readers: &mut Vec<Reader>,
        deltas: &mut [Delta],
        sequence: impl Fn(usize) -> &'s Sequence,
    ) {
        for delta in deltas {
            readers.extend((readers.len()..=delta.index).map(|index| self.reader(index)));
            delta.parts = readers[delta.index].catch_up(self, sequence(delta.index));
        }
    }

    /// The messages of `answer`. Their last parts are added to `deltas`, which are by rising index.
    pub(crate) fn finish(&self, mut readers: Vec<Reader>, deltas: &mut Vec<Delta>, answer: &Answer) -> Vec<Reply> {
        readers.extend((readers.len()..answer.sequences.len()).map(|index| self.reader(index)));
        for (index, (reader, sequence)) in readers.iter_mut().zip(&answer.sequences).enumerate() {
            if let Some((healed, skipped)) = answer.healed_token.zip(self.unhealed_bytes) {
                let added = self.tokenizer.bytes(healed).get(skipped..).unwrap_or_default();
                reader.held.push_back(Piece::Text(String::from_utf8_lossy(added).into_owned()));
            }
            let parts = reader.catch_up(self, sequence);
            match deltas.binary_search_by_key(&index, |delta| delta.index) {
                Ok(place) => deltas[place].parts = parts,
                Err(_) if parts.is_empty() => {}
                Err(place) => deltas.insert(place, Delta { index, parts, ..Delta::default() }),
            }
        }
        readers.into_iter().map(|reader| reader.message).collect()
    }

    fn reader(&self, index: usize) -> Reader {
        Reader {
            parser: Some(self.turn.parser(index)),
            stream: TextStream::new(self.tokenizer.clone()),
            held: VecDeque::new(),
            tokens_taken: 0,
            bytes_read: 0,
            message: Reply::default(),
        }
    }
}

impl Reader {
    /// The parts that are new in `sequence`.
    fn catch_up(&mut self, reading: &Reading, sequence: &Sequence) -> Vec<Part> {
        let mut parts = Vec::new();
        for &token in sequence.tokens.get(self.tokens_taken..).unwrap_or_default() {
            self.hold(reading, token);
        }
        self.tokens_taken = self.tokens_taken.max(sequence.tokens.len());
        let has_ended = sequence.finish_reason.is_some();
        if has_ended && sequence.stop_string.is_none() {
            self.hold_unfinished_character();
            self.release(usize::MAX, &mut parts);
        } else {
            self.release(sequence.text.len(), &mut parts);
        }
        if let Some(parser) = self.parser.take_if(|_| has_ended) {
            parser.finish(&mut parts);
        }
        parts.iter().for_each(|part| self.message.add(part));
        parts
    }

    fn hold(&mut self, reading: &Reading, token: TokenId) {
        let is_hidden = reading.tokenizer.is_special(token) && !reading.shows_special_tokens;
        if is_hidden {
            self.held.push_back(Piece::Token(token, 0));
        } else if reading.tokenizer.is_special(token) || reading.turn.is_marker(token) {
            self.hold_unfinished_character();
            self.held.push_back(Piece::Token(token, reading.tokenizer.bytes(token).len()));
        } else {
            let mut text = String::new();
            self.stream.push(token, &mut text);
            self.held.push_back(Piece::Text(text));
        }
    }

    fn hold_unfinished_character(&mut self) {
        let mut text = String::new();
        self.stream.finish(&mut text);
        self.held.push_back(Piece::Text(text));
    }

    /// Gives the parser what lies within the first `bytes` of the text.
    fn release(&mut self, bytes: usize, parts: &mut Vec<Part>) {
        let Some(parser) = &mut self.parser else { return };
        while let Some(piece) = self.held.front_mut() {
            let room = bytes.saturating_sub(self.bytes_read);
            match piece {
                &mut Piece::Token(token, len) if len <= room => {
                    parser.push(token, parts);
                    self.bytes_read += len;
                }
                Piece::Token(..) => return,
                Piece::Text(text) => {
                    let len = (0..=room.min(text.len())).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0);
                    parser.push_text(text.drain(..len).as_str(), parts);
                    self.bytes_read += len;
                    if !text.is_empty() {
                        return;
                    }
                }
            }
            self.held.pop_front();
        }
    }
}
