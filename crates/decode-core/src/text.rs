use std::fmt;
use std::sync::Arc;

use crate::{TokenId, Vocabulary};

/// Turns tokens into text as they come, never taking any back.
///
/// A character split over tokens waits for its last byte, bytes that cannot become valid give U+FFFD, and special or
/// unknown tokens give nothing.
///
/// ```
/// # use decode_core::{TextStream, TokenTable};
/// let vocabulary: TokenTable = [&b"caf\xC3"[..], b"\xA9!"].into_iter().collect();
/// let (mut stream, mut text) = (TextStream::new(std::sync::Arc::new(vocabulary)), String::new());
/// stream.push(0, &mut text);
/// assert_eq!(text, "caf");
/// stream.push(1, &mut text);
/// assert_eq!(text, "café!");
/// ```
#[derive(Clone)]
pub struct TextStream {
    vocabulary: Arc<dyn Vocabulary>,
    /// Between calls, the start of one unfinished character.
    pending: Vec<u8>,
    /// Whether a space is dropped if it comes next.
    strips_space: bool,
}

impl TextStream {
    /// A stream at the start of the generated text.
    pub fn new(vocabulary: Arc<dyn Vocabulary>) -> Self {
        Self { vocabulary, pending: Vec::new(), strips_space: false }
    }

    /// Says what the text follows. If the prompt has no text of its own, the space that begins the sequence is dropped
    /// where [the tokenizer does that](Vocabulary::strips_leading_space).
    pub fn begin(&mut self, prompt: &[TokenId]) {
        let vocabulary = &self.vocabulary;
        self.strips_space = vocabulary.strips_leading_space() && prompt.iter().all(|&id| vocabulary.is_special(id));
    }

    /// Appends to `text` the characters that `token` completes.
    pub fn push(&mut self, token: TokenId, text: &mut String) {
        if !self.vocabulary.is_special(token) {
            self.push_spelling(token, 0, text);
        }
    }

    pub(crate) fn vocabulary(&self) -> &Arc<dyn Vocabulary> {
        &self.vocabulary
    }

    /// Forgets an unfinished character.
    pub(crate) fn discard(&mut self) {
        self.pending.clear();
    }

    /// Takes the bytes of any token, special or not, but for the first `skipped`.
    pub(crate) fn push_spelling(&mut self, token: TokenId, skipped: usize, text: &mut String) {
        let mut bytes = self.vocabulary.bytes(token).get(skipped..).unwrap_or_default();
        if self.strips_space && !bytes.is_empty() {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
            self.strips_space = false;
        }
        self.pending.extend_from_slice(bytes);
        let mut done = 0;
        for chunk in self.pending.utf8_chunks() {
            text.push_str(chunk.valid());
            done += chunk.valid().len();
            let invalid = chunk.invalid();
            let can_complete = done + invalid.len() == self.pending.len()
                && std::str::from_utf8(invalid).err().is_none_or(|error| error.error_len().is_none());
            if !can_complete {
                text.push(char::REPLACEMENT_CHARACTER);
                done += invalid.len();
            }
        }
        self.pending.drain(..done);
    }

    /// Ends the text. An unfinished character becomes U+FFFD.
    pub fn finish(&mut self, text: &mut String) {
        if !self.pending.is_empty() {
            self.pending.clear();
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
}

impl fmt::Debug for TextStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextStream").field("pending", &self.pending).finish_non_exhaustive()
    }
}
