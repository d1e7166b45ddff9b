use std::sync::Arc;
use std::time::Duration;

use crate::{Constraint, ConstraintStatus, Error, FinishReason, Result, TextStream, TokenId, TokenMask, Vocabulary};

/// Decides, token by token, where a sequence ends, and releases its text.
///
/// Text that may turn out to start a stop string is held back, so what is released is final. The state is small and
/// does not grow with the sequence: clone it for each beam.
///
/// ```
/// # use decode_core::{FinishReason, Stopper, TokenTable};
/// let vocabulary: TokenTable = ["a E", "N", "D b"].into_iter().collect();
/// let mut stopper = Stopper::new(100).text(std::sync::Arc::new(vocabulary)).stop_strings(["END"])?;
/// let mut text = String::new();
/// let reasons = [0, 1, 2].map(|token| stopper.push(token, &mut text));
/// assert_eq!((text.as_str(), reasons), ("a ", [None, None, Some(FinishReason::StopString)]));
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Stopper {
    end_tokens: Arc<[TokenId]>,
    stop_strings: Arc<[String]>,
    max_time: Option<Duration>,
    remaining: usize,
    stream: Option<TextStream>,
    held: String,
    reason: Option<FinishReason>,
}

impl Stopper {
    /// Ends a sequence after `max_new_tokens`, and makes no text.
    pub fn new(max_new_tokens: usize) -> Self {
        Self {
            end_tokens: Arc::default(),
            stop_strings: Arc::default(),
            max_time: None,
            remaining: max_new_tokens,
            stream: None,
            held: String::new(),
            reason: None,
        }
    }

    /// Also ends it at any of these tokens, which stays in the sequence.
    #[must_use]
    pub fn end_tokens(self, tokens: impl IntoIterator<Item = TokenId>) -> Self {
        let mut tokens: Vec<_> = tokens.into_iter().collect();
        tokens.sort_unstable();
        tokens.dedup();
        Self { end_tokens: tokens.into(), ..self }
    }

    /// Also ends it once this much time has passed, as told to [`check_time`](Self::check_time).
    #[must_use]
    pub fn max_time(self, limit: Duration) -> Self {
        Self { max_time: Some(limit), ..self }
    }

    /// Also makes the sequence's text.
    #[must_use]
    pub fn text(self, vocabulary: Arc<dyn Vocabulary>) -> Self {
        Self { stream: Some(TextStream::new(vocabulary)), ..self }
    }

    /// Also ends the [`text`](Self::text), which must be on, before the first of these to be completed; the longest,
    /// if several are at once.
    pub fn stop_strings(self, strings: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let stop_strings: Arc<[String]> = strings.into_iter().map(|string| string.as_ref().to_owned()).collect();
        if stop_strings.iter().any(String::is_empty) {
            return Err(Error::EmptyStopString);
        }
        if self.stream.is_none() && !stop_strings.is_empty() {
            return Err(Error::NoVocabulary);
        }
        Ok(Self { stop_strings, ..self })
    }

    /// Lowers the number of tokens that may still come to at most `room`.
    pub fn cap(&mut self, room: usize) {
        self.remaining = self.remaining.min(room);
    }

    /// How many more tokens the length limit allows.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The end tokens, by rising id.
    pub fn end_token_ids(&self) -> &[TokenId] {
        &self.end_tokens
    }

    /// Whether `token` ends a sequence.
    pub fn is_end_token(&self, token: TokenId) -> bool {
        self.end_tokens.binary_search(&token).is_ok()
    }

    /// Why the sequence has ended, if it has.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.reason.or((self.remaining == 0).then_some(FinishReason::Length))
    }

    /// Takes the next token, appends to `text` what can be released, and says why the sequence ends here, if it does.
    /// Tokens after the end are ignored.
    pub fn push(&mut self, token: TokenId, text: &mut String) -> Option<FinishReason> {
        if let Some(reason) = self.finish_reason() {
            return Some(reason);
        }
        self.remaining -= 1;
        if let Some(stream) = &mut self.stream {
            stream.push(token, &mut self.held);
        }
        if let Some(start) = self.first_stop() {
            self.held.truncate(start);
            self.stream = None;
            Some(self.finish(FinishReason::StopString, text))
        } else if self.is_end_token(token) {
            Some(self.finish(FinishReason::EndToken, text))
        } else if self.remaining == 0 {
            Some(self.finish(FinishReason::Length, text))
        } else {
            let safe = self.possible_stop();
            text.extend(self.held.drain(..safe));
            None
        }
    }

    /// Ends the sequence if `elapsed` has reached the time limit, and says why it has ended, if it has.
    pub fn check_time(&mut self, elapsed: Duration, text: &mut String) -> Option<FinishReason> {
        if self.max_time.is_some_and(|limit| elapsed >= limit) {
            return Some(self.finish(FinishReason::Time, text));
        }
        self.finish_reason()
    }

    /// Ends the sequence now and releases the held text. Returns `reason`, or the earlier one if it had ended.
    pub fn finish(&mut self, reason: FinishReason, text: &mut String) -> FinishReason {
        if let Some(stream) = &mut self.stream {
            stream.finish(&mut self.held);
        }
        text.extend(self.held.drain(..));
        *self.reason.get_or_insert(reason)
    }

    /// Sets `mask` to what may come next under `constraint`, where end tokens are allowed exactly when it is met.
    /// The mask keeps its width.
    pub fn allowed(&self, constraint: &mut dyn Constraint, mask: &mut TokenMask) -> Result<ConstraintStatus> {
        mask.reset(mask.vocab_size());
        let status = constraint.status()?;
        if status != ConstraintStatus::DeadEnd {
            constraint.allowed(mask)?;
            self.end_tokens.iter().for_each(|&token| mask.set(token, status == ConstraintStatus::Met));
        }
        Ok(status)
    }

    /// Where the first stop string to be completed in the held text starts.
    fn first_stop(&self) -> Option<usize> {
        let found = self.stop_strings.iter().filter_map(|stop| {
            let start = self.held.find(stop.as_str())?;
            Some((start + stop.len(), start))
        });
        found.min().map(|(_, start)| start)
    }

    /// Where the longest tail of the held text that begins a stop string starts.
    fn possible_stop(&self) -> usize {
        let begins_a_stop = |&start: &usize| self.stop_strings.iter().any(|stop| stop.starts_with(&self.held[start..]));
        self.held.char_indices().map(|(start, _)| start).find(begins_a_stop).unwrap_or(self.held.len())
    }
}
