//! Required phrases, and how far a sequence has come with them.

use std::ops::Range;

use decode_core::{FinishReason, Sequence, Stopper, TokenId};

use crate::{Error, MAX_PHRASE_TOKENS, Result};

/// Requirements, each met by any one of its phrases.
///
/// A sequence's state is a list, `matched`: for each phrase, its whole length once it has appeared, and until then the
/// length of its longest beginning that the sequence ends with.
#[derive(Clone, Debug, Default)]
pub(crate) struct Phrases {
    phrases: Vec<Vec<TokenId>>,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    phrases: Range<usize>,
    /// The length of its longest phrase, which is what it counts for once met.
    weight: usize,
}

impl Phrases {
    pub(crate) fn add(&mut self, alternatives: impl IntoIterator<Item: AsRef<[TokenId]>>) {
        let first = self.phrases.len();
        self.phrases.extend(alternatives.into_iter().map(|phrase| phrase.as_ref().to_vec()));
        let weight = self.phrases[first..].iter().map(Vec::len).max().unwrap_or(0);
        self.requirements.push(Requirement { phrases: first..self.phrases.len(), weight });
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Some(index) = self.alternatives().position(|any| any.is_empty() || any.iter().any(Vec::is_empty)) {
            return Err(Error::EmptyPhrase { index });
        }
        match self.phrases.iter().map(Vec::len).sum() {
            tokens if tokens > MAX_PHRASE_TOKENS => Err(Error::PhrasesTooLong { tokens }),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_tokens(&self, vocab_size: usize) -> Result<()> {
        for (index, alternatives) in self.alternatives().enumerate() {
            if let Some(&token) = alternatives.iter().flatten().find(|&&token| token as usize >= vocab_size) {
                return Err(Error::UnknownPhraseToken { index, token, vocab_size });
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// The [`progress`](Self::progress) of a sequence that meets every requirement.
    pub(crate) fn goal(&self) -> usize {
        self.requirements.iter().map(|requirement| requirement.weight).sum()
    }

    /// The state of an empty sequence.
    pub(crate) fn start(&self) -> Vec<usize> {
        vec![0; self.phrases.len()]
    }

    /// The state after `token`.
    pub(crate) fn advance(&self, matched: &[usize], token: TokenId) -> Vec<usize> {
        self.phrases.iter().zip(matched).map(|(phrase, &matched)| extend(phrase, matched, Some(token))).collect()
    }

    /// How many required tokens the sequence has after `token`, where `None` stands for a token of no phrase.
    pub(crate) fn progress(&self, matched: &[usize], token: Option<TokenId>) -> usize {
        let count = |requirement: &Requirement| {
            let counts = requirement.phrases.clone().map(|index| {
                let length = extend(&self.phrases[index], matched[index], token);
                if length == self.phrases[index].len() { requirement.weight } else { length }
            });
            counts.max().unwrap_or(0)
        };
        self.requirements.iter().map(count).sum()
    }

    pub(crate) fn are_met(&self, matched: &[usize]) -> bool {
        self.progress(matched, None) == self.goal()
    }

    /// Whether the text that a stop string has left of `cut` still holds the phrases. `stopper` is as it began.
    pub(crate) fn are_in_cut_text(&self, cut: &Sequence, stopper: &Stopper) -> decode_core::Result<bool> {
        let mut speller = stopper.clone().stop_strings([""; 0])?;
        let (mut matched, mut needed, mut tokens) = (self.start(), String::new(), cut.tokens.iter());
        while !self.are_met(&matched) {
            let Some(&token) = tokens.next() else { return Ok(false) };
            matched = self.advance(&matched, token);
            speller.push(token, &mut needed);
        }
        speller.finish(FinishReason::Complete, &mut needed);
        Ok(self.is_empty() || cut.text.len() >= needed.len())
    }

    /// Appends every token that can add to the progress, and maybe some that cannot.
    pub(crate) fn helpful_tokens(&self, matched: &[usize], out: &mut Vec<TokenId>) {
        for (phrase, &matched) in self.phrases.iter().zip(matched) {
            out.extend(phrase.get(..=matched).unwrap_or_default());
        }
    }

    fn alternatives(&self) -> impl Iterator<Item = &[Vec<TokenId>]> {
        self.requirements.iter().map(|requirement| &self.phrases[requirement.phrases.clone()])
    }
}

/// How much of `phrase` is matched after `token`. A mismatch falls back to a shorter beginning, so 7 7 7 8 holds 7 7 8.
fn extend(phrase: &[TokenId], matched: usize, token: Option<TokenId>) -> usize {
    if matched == phrase.len() {
        return matched;
    }
    let continues = |&kept: &usize| Some(phrase[kept]) == token && phrase[..matched].ends_with(&phrase[..kept]);
    (0..=matched).rev().find(continues).map_or(0, |kept| kept + 1)
}
