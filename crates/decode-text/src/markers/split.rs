//! Splits a text so that only chosen markers become tokens, with any tokenizer.

use std::collections::HashMap;

use decode_core::TokenId;

use super::{Markers, Span};
use crate::{Encoder, Error, Result};

/// Stands in for a text, to see what a tokenizer puts around one.
const SAMPLE: char = 'a';

/// The tokens of `text`, in which only the markers at `spans` are tokens. No token is added.
pub(crate) fn split(
    encoder: &(impl Encoder + ?Sized),
    markers: &Markers,
    text: &str,
    spans: &[Span],
) -> Result<Vec<TokenId>> {
    if markers.find(text).eq(spans.iter().cloned()) {
        let tokens = encoder.encode_bare(text)?;
        // A normaliser or a merge can still make a marker of other text.
        let mut expected = spans.iter().map(|&(_, token)| token);
        if tokens.iter().filter(|&&token| is_structure(markers, token)).all(|token| expected.any(|next| next == *token))
        {
            return Ok(tokens);
        }
    }
    // A tokenizer can be set to take special tokens' names for text.
    let mut is_token: HashMap<TokenId, bool> = HashMap::new();
    let mut is_token = |(place, token): &&Span| {
        let encode = || encoder.encode_bare(&text[place.clone()]).is_ok_and(|tokens| tokens.contains(token));
        *is_token.entry(*token).or_insert_with(encode)
    };
    let (mut tokens, mut before) = (Vec::new(), None);
    for after in spans.iter().filter(|span| is_token(span)).map(Some).chain([None]) {
        tokens.extend(Stretch { text, before, after }.split(encoder, markers)?);
        tokens.extend(after.map(|&(_, token)| token));
        before = after;
    }
    Ok(tokens)
}

/// The tokens of a text in the middle of a sequence, of which none is a marker.
pub(crate) fn split_plain(encoder: &(impl Encoder + ?Sized), markers: &Markers, text: &str) -> Result<Vec<TokenId>> {
    let mut tokens = Vec::new();
    for token in encoder.encode_plain(text, markers).ok_or_else(cannot_spell)? {
        if !is_structure(markers, token) {
            tokens.push(token);
            continue;
        }
        // Some vocabularies merge a name's characters into the marker, unless they are kept apart.
        for character in markers.names[&token].split_inclusive(|_| true) {
            let own = encoder.encode_plain(character, markers).ok_or_else(cannot_spell)?;
            if own.iter().any(|&token| is_structure(markers, token)) {
                return Err(cannot_spell());
            }
            tokens.extend(own);
        }
    }
    Ok(tokens)
}

/// The tokens that [`Encoder::encode`] puts before and after a text.
pub(crate) fn added_around(encoder: &(impl Encoder + ?Sized)) -> Result<[Vec<TokenId>; 2]> {
    let sample = SAMPLE.to_string();
    let (all, bare) = (encoder.encode(&sample)?, encoder.encode_bare(&sample)?);
    let start = (0..=all.len()).find(|&start| all[start..].starts_with(&bare)).ok_or_else(cannot_spell)?;
    Ok([all[..start].to_vec(), all[start + bare.len()..].to_vec()])
}

fn is_structure(markers: &Markers, token: TokenId) -> bool {
    markers.contains(token) && markers.unknown != Some(token)
}

/// The part of a text between two markers, or between one and an end.
struct Stretch<'a> {
    text: &'a str,
    before: Option<&'a Span>,
    after: Option<&'a Span>,
}

impl Stretch<'_> {
    fn split(&self, encoder: &(impl Encoder + ?Sized), markers: &Markers) -> Result<Vec<TokenId>> {
        let start = self.before.map_or(0, |(place, _)| place.end);
        let inner = &self.text[start..self.after.map_or(self.text.len(), |(place, _)| place.start)];
        if inner.is_empty() {
            return Ok(Vec::new());
        }
        if markers.find(inner).next().is_none()
            && let Some(tokens) = self.split_in_place(encoder, inner)?
            && !tokens.iter().any(|&token| is_structure(markers, token))
        {
            return Ok(tokens);
        }
        // A tokenizer may add a space after a marker, or swallow those beside it.
        let (start, rest) = inner.split_at(inner.len() - inner.trim_start().len());
        let (core, end) = rest.split_at(rest.trim_end().len());
        let sample = self.split_in_place(encoder, &format!("{start}{SAMPLE}{end}"))?.unwrap_or_default();
        let sample: Vec<u8> = sample.iter().flat_map(|&token| encoder.bytes(token)).copied().collect();
        let sample = String::from_utf8_lossy(&sample);
        let (start, end) = sample.split_once(SAMPLE).unwrap_or((start, end));
        split_plain(encoder, markers, &[start, core, end].concat())
    }

    /// The tokens that `inner` gets between the two markers, unless it keeps them from being found.
    fn split_in_place(&self, encoder: &(impl Encoder + ?Sized), inner: &str) -> Result<Option<Vec<TokenId>>> {
        let name = |span: Option<&Span>| span.map_or("", |(place, _)| &self.text[place.clone()]);
        let tokens = encoder.encode_bare(&[name(self.before), inner, name(self.after)].concat())?;
        let start =
            self.before.map_or(Some(0), |(_, marker)| Some(tokens.iter().position(|token| token == marker)? + 1));
        let end = self.after.map_or(Some(tokens.len()), |(_, marker)| tokens.iter().rposition(|token| token == marker));
        Ok(start.zip(end).and_then(|(start, end)| tokens.get(start..end)).map(<[_]>::to_vec))
    }
}

fn cannot_spell() -> Error {
    Error::Tokenize { cause: "it holds a marker's name, which the vocabulary has no other way to spell".into() }
}
