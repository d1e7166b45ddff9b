//! Keeps special tokens' names in a client's text from becoming tokens, with any tokenizer.
//!
//! A mark is put into each name, so that the tokenizer does not find it. The template's own special tokens are found as
//! ever, and only the stretches between them that hold a mark are split again, without it.

use std::ops::RangeInclusive;

use decode_core::{TokenId, Vocabulary};

use crate::{Error, Result};

/// Unicode keeps these noncharacters for a program's own use.
pub(crate) const MARKS: RangeInclusive<char> = '\u{fdd0}'..='\u{fdef}';

pub(crate) struct Guard {
    /// The special tokens' names, sorted, without those that begin with another.
    names: Vec<String>,
    mark: char,
}

impl Guard {
    /// `texts` are all that will be marked.
    pub(crate) fn new(vocabulary: &(impl Vocabulary + ?Sized), texts: &[&str]) -> Result<Self> {
        let specials = (0..vocabulary.vocab_size() as TokenId).filter(|&token| vocabulary.is_special(token));
        let mut names: Vec<String> =
            specials.map(|token| String::from_utf8_lossy(vocabulary.bytes(token)).into_owned()).collect();
        names.retain(|name| !name.is_empty());
        names.sort_unstable();
        names.dedup_by(|longer, name| longer.starts_with(name.as_str()));
        let mark = MARKS.into_iter().find(|&mark| !texts.iter().any(|text| text.contains(mark)));
        let mark = mark.ok_or_else(|| failed("it holds every noncharacter from U+FDD0 to U+FDEF"))?;
        Ok(Self { names, mark })
    }

    /// Puts a mark after the first character of each name.
    pub(crate) fn mark(&self, text: &str) -> String {
        self.mark_where(text, |rest| self.begins_with_name(rest))
    }

    /// Also marks the start of a name at the text's end, which the next text could complete.
    pub(crate) fn mark_open_ended(&self, text: &str) -> String {
        let trailing_space = text.len() - text.trim_end().len();
        self.mark_where(text, |rest| {
            let trimmed = &rest[..rest.len().saturating_sub(trailing_space)];
            self.begins_with_name(rest) || self.begins_a_name(trimmed)
        })
    }

    pub(crate) fn unmark(&self, text: &str) -> String {
        text.replace(self.mark, "")
    }

    /// Takes the marks out of `tokens`, which the tokenizer made of `text`.
    pub(crate) fn respell(
        &self,
        vocabulary: &(impl Vocabulary + ?Sized),
        text: &str,
        tokens: Vec<TokenId>,
    ) -> Result<Vec<TokenId>> {
        let mut marks_left = text.matches(self.mark).count();
        if marks_left == 0 {
            return Ok(tokens);
        }
        if let Some(name) = self.names.iter().find(|&name| self.is_too_short_to_mark(name, text)) {
            return Err(failed(&format!("the special token {name:?} is a single character")));
        }
        let mut respelled = Vec::with_capacity(tokens.len());
        for stretch in tokens.chunk_by(|&a, &b| !vocabulary.is_special(a) && !vocabulary.is_special(b)) {
            let bytes: Vec<u8> = stretch.iter().flat_map(|&token| vocabulary.bytes(token)).copied().collect();
            let spelled = String::from_utf8_lossy(&bytes);
            if spelled.contains(self.mark) {
                marks_left = marks_left.saturating_sub(spelled.matches(self.mark).count());
                respelled.extend(self.split(vocabulary, &spelled).ok_or_else(cannot_spell)?);
            } else {
                respelled.extend_from_slice(stretch);
            }
        }
        if marks_left == 0 { Ok(respelled) } else { Err(cannot_spell()) }
    }

    fn split(&self, vocabulary: &(impl Vocabulary + ?Sized), marked: &str) -> Option<Vec<TokenId>> {
        vocabulary.tokenize(&self.unmark(marked)).or_else(|| {
            // Some vocabularies merge a name's characters into the special token, unless they are kept apart.
            let parts: Option<Vec<_>> = marked.split(self.mark).map(|part| vocabulary.tokenize(part)).collect();
            Some(parts?.concat())
        })
    }

    fn mark_where(&self, text: &str, needs_mark: impl Fn(&str) -> bool) -> String {
        let mut marked = String::with_capacity(text.len());
        for (place, character) in text.char_indices() {
            marked.push(character);
            if needs_mark(&text[place..]) {
                marked.push(self.mark);
            }
        }
        marked
    }

    fn begins_with_name(&self, text: &str) -> bool {
        let up_to_text = &self.names[..self.names.partition_point(|name| name.as_str() <= text)];
        up_to_text.last().is_some_and(|name| text.starts_with(name.as_str()))
    }

    fn begins_a_name(&self, text: &str) -> bool {
        let next = self.names.get(self.names.partition_point(|name| name.as_str() < text));
        !text.is_empty() && next.is_some_and(|name| name.starts_with(text))
    }

    fn is_too_short_to_mark(&self, name: &str, text: &str) -> bool {
        name.chars().count() == 1 && text.contains(&format!("{name}{}", self.mark))
    }
}

fn cannot_spell() -> Error {
    failed("the vocabulary has no other way to spell them")
}

fn failed(cause: &str) -> Error {
    Error::Tokenize { cause: format!("special tokens' names cannot be kept as text, as {cause}") }
}
