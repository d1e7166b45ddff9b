mod held;

use std::sync::Arc;
use std::time::Duration;

use self::held::Held;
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
    skips_special: bool,
    /// Under a constraint the text holds only what the constraint saw.
    is_constrained: bool,
    /// How many bytes of the prompt's last token the caller wrote, if it was healed.
    healed_from: Option<usize>,
    held: Held,
    reason: Option<FinishReason>,
    /// The index of the stop string that ended the sequence.
    stopped_by: Option<usize>,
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
            skips_special: true,
            is_constrained: false,
            healed_from: None,
            held: Held::default(),
            reason: None,
            stopped_by: None,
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

    /// Says whether the text leaves out the names of special tokens. The default is true. A special end token is
    /// always left out.
    #[must_use]
    pub fn skip_special_tokens(self, skip: bool) -> Self {
        Self { skips_special: skip, ..self }
    }

    /// Says that the prompt's last token was healed from one of `len` bytes. The text then begins with its other bytes,
    /// so that it continues the prompt as the caller wrote it.
    #[must_use]
    pub fn healed_from(self, len: usize) -> Self {
        Self { healed_from: Some(len), ..self }
    }

    /// Also ends the [`text`](Self::text), which must be on, before the first of these to be completed; the longest,
    /// if several are at once. A stop string that holds a special token's whole name matches that token.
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

    /// Begins the sequence after `prompt`, and says whether it runs under a constraint. A strategy calls this once,
    /// before the first [`push`](Self::push).
    pub fn begin(&mut self, prompt: &[TokenId], is_constrained: bool) {
        self.is_constrained = is_constrained;
        let Some(stream) = &mut self.stream else { return };
        if self.skips_special && !is_constrained {
            stream.begin(prompt);
        }
        if let (Some(len), Some(&last)) = (self.healed_from, prompt.last()) {
            stream.push_spelling(last, len, &mut self.held.text);
        }
    }

    /// Lowers the number of tokens that may still come to at most `room`.
    pub fn cap(&mut self, room: usize) {
        self.remaining = self.remaining.min(room);
    }

    /// How many more tokens the length limit allows.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The time limit, if there is one.
    pub fn time_limit(&self) -> Option<Duration> {
        self.max_time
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

    /// The vocabulary that it makes text with, if it makes any.
    pub fn vocabulary(&self) -> Option<&Arc<dyn Vocabulary>> {
        self.stream.as_ref().map(TextStream::vocabulary)
    }

    /// Whether there is any stop string.
    pub fn has_stop_strings(&self) -> bool {
        !self.stop_strings.is_empty()
    }

    /// The stop string that ended the sequence, if one did.
    pub fn stop_string(&self) -> Option<&str> {
        self.stopped_by.map(|index| self.stop_strings[index].as_str())
    }

    /// Takes the next token, appends to `text` what can be released, and says why the sequence ends here, if it does.
    /// Tokens after the end are ignored.
    pub fn push(&mut self, token: TokenId, text: &mut String) -> Option<FinishReason> {
        if let Some(reason) = self.finish_reason() {
            return Some(reason);
        }
        self.remaining -= 1;
        self.hold_text_of(token);
        if let Some((start, index)) = self.held.first_stop(&self.stop_strings) {
            self.held.text.truncate(start);
            self.stopped_by = Some(index);
            if let Some(stream) = &mut self.stream {
                stream.discard();
            }
            Some(self.finish(FinishReason::StopString, text))
        } else if self.is_end_token(token) {
            Some(self.finish(FinishReason::EndToken, text))
        } else if self.remaining == 0 {
            Some(self.finish(FinishReason::Length, text))
        } else {
            self.held.release(self.held.possible_stop(&self.stop_strings), text);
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
            stream.finish(&mut self.held.text);
        }
        self.held.release(self.held.text.len(), text);
        *self.reason.get_or_insert(reason)
    }

    /// Sets `mask` to what may come next under `constraint`, where end tokens are allowed exactly when it is met.
    /// The mask keeps its width.
    pub fn allowed(&self, constraint: &mut dyn Constraint, mask: &mut TokenMask) -> Result<ConstraintStatus> {
        mask.reset(mask.vocab_size());
        let status = constraint.status()?;
        if status != ConstraintStatus::DeadEnd {
            constraint.allowed(mask)?;
            for &token in self.end_tokens.iter() {
                mask.set(token, status == ConstraintStatus::Met);
            }
        }
        Ok(status)
    }

    /// Whether `text`, which a stop string left of the generated `tokens`, meets a constraint. The constraint has to be
    /// as it was before the first token. Where that cannot be shown, the answer is false.
    pub fn cut_text_meets(&self, constraint: &mut dyn Constraint, tokens: &[TokenId], text: &str) -> Result<bool> {
        let Some(vocabulary) = self.vocabulary() else { return Ok(false) };
        let mut rest = text.as_bytes();
        for &token in tokens {
            if rest.is_empty() && constraint.status()? == ConstraintStatus::Met {
                return Ok(true);
            }
            if !(self.skips_special && vocabulary.is_special(token)) {
                let Some(after) = rest.strip_prefix(vocabulary.bytes(token)) else { break };
                rest = after;
            }
            constraint.advance(token)?;
        }
        // The cut fell inside a token, whose first part has to be spelled anew.
        if !rest.is_empty() {
            let respelled = std::str::from_utf8(rest).ok().and_then(|rest| vocabulary.tokenize(rest));
            let Some(respelled) = respelled else { return Ok(false) };
            for token in respelled {
                constraint.advance(token)?;
            }
        }
        Ok(constraint.status()? == ConstraintStatus::Met)
    }

    fn hold_text_of(&mut self, token: TokenId) {
        let is_end = self.is_end_token(token);
        let Some(stream) = &mut self.stream else { return };
        let is_special = stream.vocabulary().is_special(token);
        if is_end && (is_special || self.is_constrained) {
            return;
        }
        if !is_special || !self.skips_special {
            stream.push_spelling(token, 0, &mut self.held.text);
        } else if let Ok(name) = std::str::from_utf8(stream.vocabulary().bytes(token))
            && self.stop_strings.iter().any(|stop| stop.contains(name))
        {
            self.held.push_hidden(name);
        }
    }
}
