//! Log-probabilities as Completions writes them, in four lists side by side.

use std::borrow::Cow;

use decode_engine::{Encoder, TokenId};
use serde::{Serialize, Serializer};

use crate::openai::logprobs::{Scored, spelled};

#[derive(Serialize)]
pub(super) struct Logprobs<'a> {
    tokens: Vec<Cow<'a, str>>,
    /// Nothing predicts the first token of a prompt.
    token_logprobs: Vec<Option<f32>>,
    top_logprobs: Vec<Option<Top<'a>>>,
    text_offset: Vec<usize>,
    /// Where the next generated token begins, in characters from the start of the prompt.
    #[serde(skip)]
    pub(super) offset: usize,
    #[serde(skip)]
    tokenizer: &'a dyn Encoder,
}

/// The likeliest tokens at a place, and the one that stands there.
struct Top<'a>(Vec<(Cow<'a, str>, f32)>);

impl Serialize for Top<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(token, logprob)| (token, logprob)))
    }
}

impl<'a> Logprobs<'a> {
    pub(super) fn new(tokenizer: &'a dyn Encoder, offset: usize) -> Self {
        Self { tokens: vec![], token_logprobs: vec![], top_logprobs: vec![], text_offset: vec![], offset, tokenizer }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    pub(super) fn add_prompt(&mut self, text: &str, first: TokenId, rest: Scored<'_>) {
        self.tokens.push(spelled(self.tokenizer, first));
        self.token_logprobs.push(None);
        self.top_logprobs.push(None);
        self.add_scores(rest);
        // The tokenizer may have added tokens such as BOS, and a space, which the text does not have.
        let (mut unread, mut offset) = (text.as_bytes(), 0);
        for &token in [first].iter().chain(rest.tokens) {
            self.text_offset.push(offset);
            let bytes = self.tokenizer.bytes(token);
            let spellings = [bytes, bytes.strip_prefix(b" ").unwrap_or(bytes)];
            if let Some(bytes) = spellings.into_iter().find(|bytes| unread.starts_with(bytes)) {
                unread = &unread[bytes.len()..];
                offset += characters(bytes);
            }
        }
    }

    /// An end token is listed too, as harnesses that score a prompt count on one entry for each generated token.
    pub(super) fn add_generated(&mut self, scored: Scored<'_>) {
        self.add_scores(scored);
        for &token in scored.tokens {
            self.text_offset.push(self.offset);
            if !self.tokenizer.is_special(token) {
                self.offset += characters(self.tokenizer.bytes(token));
            }
        }
    }

    fn add_scores(&mut self, scored: Scored<'_>) {
        for (pick @ (token, logprob), likeliest) in scored.places() {
            let mut top = Top(Vec::new());
            for (token, logprob) in likeliest.chain([pick]) {
                let text = spelled(self.tokenizer, token);
                if top.0.iter().all(|(listed, _)| *listed != text) {
                    top.0.push((text, logprob));
                }
            }
            self.tokens.push(spelled(self.tokenizer, token));
            self.token_logprobs.push(Some(logprob));
            self.top_logprobs.push(Some(top));
        }
    }
}

/// How many characters begin in these bytes of UTF-8.
fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte & 0b1100_0000 != 0b1000_0000).count()
}
