use std::fmt;
use std::sync::Arc;

use decode_core::{Constraint, ConstraintStatus, TokenId, TokenMask};
use llguidance::TokenParser;
use llguidance::api::StopReason;
use llguidance::toktrie::SimpleVob;

use crate::error::guarded;
use crate::forcing::forced_text;
use crate::tokens::Tokens;
use crate::{Error, GrammarAfter, Result};

/// The most tokens that one call to `forced` lists.
const MAX_FORCED: usize = 64;

/// A compiled grammar and a position in it: a [`Constraint`] for any strategy.
///
/// A clone moves on its own, so compile once and clone for each request. Clones share a cache of lexer states behind
/// a lock. Where requests run on different threads, or the grammar lives long, use [`detached`](Self::detached).
#[derive(Clone)]
pub struct Grammar {
    /// `None` at a dead end.
    parser: Option<TokenParser>,
    tokens: Arc<Tokens>,
    /// What may come next, once that has been worked out.
    next: Option<Next>,
}

#[derive(Clone)]
enum Next {
    Nothing,
    Only(TokenId),
    AnyOf(Arc<SimpleVob>),
}

impl Grammar {
    /// Works out the first mask, so that every copy has it, and a grammar that would fail at once is refused.
    pub(crate) fn start(mut parser: TokenParser, tokens: Arc<Tokens>) -> Result<Self, String> {
        parser.start_without_prompt();
        let next = guarded(|| work_out_next(&mut parser, &tokens))?;
        Ok(Self { parser: Some(parser), tokens, next: Some(next) })
    }

    /// A copy with its own cache of lexer states. Using it neither grows this one's cache nor waits for its lock.
    #[must_use]
    pub fn detached(&self) -> Self {
        let parser = self.parser.as_ref().map(TokenParser::deep_clone);
        Self { parser, tokens: self.tokens.clone(), next: self.next.clone() }
    }

    /// Leaves the text free until `marker`, such as `</think>`, has been generated, and holds from its last byte on.
    ///
    /// The marker may be a special token, or be split over tokens in any way. An empty one has always come.
    pub fn after(self, marker: &str) -> GrammarAfter {
        GrammarAfter::new(self, marker)
    }

    pub(crate) fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    /// Tokens that take the parser past `text`, if that may come next.
    pub(crate) fn spelling(&mut self, text: &[u8]) -> Result<Option<Vec<TokenId>>> {
        let (Some(parser), Some(tokens)) = (&mut self.parser, self.tokens.spell(text)) else { return Ok(None) };
        let accepted = follow(|| parser.validate_tokens_raw(&tokens))?;
        Ok((accepted == tokens.len()).then_some(tokens))
    }

    /// Moves past `text`, which is the end of a token.
    pub(crate) fn skip(&mut self, text: &[u8]) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.next = None;
        match (self.spelling(text)?, &mut self.parser) {
            (Some(tokens), Some(parser)) => {
                for token in tokens {
                    follow(|| parser.consume_token(token))?;
                }
            }
            (_, parser) => *parser = None,
        }
        Ok(())
    }

    /// The one source of both the mask and the forced tokens, so that they cannot disagree.
    fn next(&mut self) -> Result<Next> {
        let next = match (self.next.take(), &mut self.parser) {
            (Some(next), _) => next,
            (None, Some(parser)) => follow(|| work_out_next(parser, &self.tokens))?,
            (None, None) => Next::Nothing,
        };
        Ok(self.next.insert(next).clone())
    }
}

fn follow<T, E: fmt::Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    guarded(call).map_err(|cause| Error::Parser { cause })
}

fn work_out_next(parser: &mut TokenParser, tokens: &Tokens) -> Result<Next, Box<dyn std::error::Error>> {
    let is_forcing = !parser.parser.grammar().lexer_spec().no_forcing;
    let text = &if is_forcing { forced_text(&mut parser.parser) } else { Vec::new() };
    let mut allowed = match parser.compute_mask() {
        Err(_) if parser.stop_reason() == StopReason::NoExtensionBias => return Ok(Next::Nothing),
        mask => mask?,
    };
    allowed.disallow_token(tokens.vocab_size() as TokenId);
    // A negated Lark terminal matches any bytes, and so the names in the trie.
    for &token in tokens.special() {
        if allowed.is_allowed(token) && !parser.validate_token(token)? {
            allowed.disallow_token(token);
        }
    }
    if allowed.num_set() == 1
        && !parser.is_accepting()
        && let Some(token) = allowed.first_bit_set()
    {
        return Ok(Next::Only(token as TokenId));
    }
    // Forced text is spelled the tokenizer's way, up to where a token could join it to the text that follows.
    let first = tokens.first_of(text);
    let is_allowed = |token| (token as usize) < tokens.vocab_size() && allowed.is_allowed(token);
    Ok(match first {
        Some(token) if is_allowed(token) && !tokens.any_longer(text, is_allowed) => Next::Only(token),
        _ => Next::AnyOf(Arc::new(allowed)),
    })
}

impl Constraint for Grammar {
    fn allowed(&mut self, mask: &mut TokenMask) -> decode_core::Result<()> {
        match self.next()? {
            Next::Nothing => {}
            Next::Only(token) => mask.set(token, true),
            Next::AnyOf(allowed) => mask.copy_from_words(allowed.as_slice()),
        }
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> decode_core::Result<()> {
        if !matches!(self.next()?, Next::Only(_)) {
            return Ok(());
        }
        let mut ahead = self.clone();
        for _ in 0..MAX_FORCED {
            // A failure further on is left for decoding to meet, if it gets there.
            let Ok(Next::Only(token)) = ahead.next() else { break };
            out.push(token);
            if ahead.advance(token).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn advance(&mut self, token: TokenId) -> decode_core::Result<()> {
        let is_allowed = match self.next()? {
            Next::Nothing => false,
            Next::Only(only) => token == only,
            Next::AnyOf(allowed) => (token as usize) < self.tokens.vocab_size() && allowed.is_allowed(token),
        };
        self.next = None;
        match &mut self.parser {
            Some(parser) if is_allowed => _ = follow(|| parser.consume_token(token))?,
            parser => *parser = None,
        }
        Ok(())
    }

    fn status(&mut self) -> decode_core::Result<ConstraintStatus> {
        let Some(parser) = &mut self.parser else { return Ok(ConstraintStatus::DeadEnd) };
        Ok(match follow(|| Ok::<_, Error>(parser.is_accepting()))? {
            true => ConstraintStatus::Met,
            false if matches!(self.next()?, Next::Nothing) => ConstraintStatus::DeadEnd,
            false => ConstraintStatus::Unmet,
        })
    }

    fn judges_text(&self) -> bool {
        true
    }

    fn fork(&mut self) -> decode_core::Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar")
            .field("tokens", &self.parser.as_ref().map(TokenParser::num_tokens))
            .finish_non_exhaustive()
    }
}
