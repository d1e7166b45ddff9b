//! What a grammar of text cannot say: a limit in tokens, and a place where another constraint takes over.

use std::sync::Arc;

use decode_core::{Constraint, ConstraintStatus, Result, TokenId, TokenMask};

use super::pattern::Units;
use super::{Parser, Turn};

pub(super) struct Guide {
    parser: Parser,
    /// The reply's grammar. With a `content` constraint, it is met where the text may begin. `None` once it is past.
    reply: Option<Box<dyn Constraint>>,
    /// The text's constraint, at its start.
    content: Option<Box<dyn Constraint>>,
    /// A copy of it that has followed the text so far. Until a marker is whole, `reply` can be following too.
    text: Option<Box<dyn Constraint>>,
    max_reasoning_tokens: Option<usize>,
    reasoning_tokens: usize,
    /// The tokens that close the reasoning, and how many of them have been forced.
    closing: (Arc<[TokenId]>, usize),
    vocab_size: usize,
}

impl Guide {
    pub(super) fn new(turn: &Turn, reply: Box<dyn Constraint>, content: Option<Box<dyn Constraint>>) -> Self {
        let reasoning = turn.format.layout.reasoning.as_ref();
        let close = reasoning.map(|reasoning| turn.format.tokens_of(reasoning.close.trim_end()));
        Self {
            parser: turn.parser(0),
            reply: Some(reply),
            content,
            text: None,
            max_reasoning_tokens: turn.max_reasoning_tokens,
            reasoning_tokens: 0,
            closing: (close.unwrap_or_default().into(), 0),
            vocab_size: turn.format.vocabulary.vocab_size(),
        }
    }

    /// Whether the reply's grammar stands where the content's begins.
    fn is_at_content(&mut self) -> Result<bool> {
        let can_be = self.content.is_some() && !self.parser.has_met_a_call();
        match &mut self.reply {
            Some(reply) if can_be => Ok(reply.status()? == ConstraintStatus::Met),
            _ => Ok(false),
        }
    }

    /// The constraints that the next token may follow.
    fn followed(&mut self) -> Result<impl Iterator<Item = &mut Box<dyn Constraint>>> {
        let content = if self.is_at_content()? { &mut self.content } else { &mut self.text };
        Ok(self.reply.iter_mut().chain(content))
    }

    /// The rest of the reasoning's close, if that is due. It waits for the end of a character, and briefly for a close
    /// that the model may have begun by itself.
    fn due(&mut self) -> Result<&[TokenId]> {
        let (tokens, forced) = &self.closing;
        let grace = if *forced == 0 && self.parser.may_be_in_a_marker() { tokens.len() } else { 0 };
        if let (Some(limit), Some(reply), Some(&next)) =
            (self.max_reasoning_tokens, &mut self.reply, tokens.get(*forced))
            && self.parser.is_in_reasoning()
            && self.reasoning_tokens >= limit.saturating_add(grace)
            && mask_of(reply, self.vocab_size)?.allows(next)
        {
            return Ok(&tokens[*forced..]);
        }
        Ok(&[])
    }
}

fn mask_of(constraint: &mut dyn Constraint, width: usize) -> Result<TokenMask> {
    let mut mask = TokenMask::new(width);
    constraint.allowed(&mut mask)?;
    Ok(mask)
}

/// `constraint` after `token`, unless that is its dead end.
fn past(constraint: Option<Box<dyn Constraint>>, token: TokenId) -> Result<Option<Box<dyn Constraint>>> {
    let Some(mut constraint) = constraint else { return Ok(None) };
    constraint.advance(token)?;
    Ok((constraint.status()? != ConstraintStatus::DeadEnd).then_some(constraint))
}

fn forked(constraint: &mut Option<Box<dyn Constraint>>) -> Result<Option<Box<dyn Constraint>>> {
    constraint.as_mut().map(|constraint| constraint.fork()).transpose()
}

impl Constraint for Guide {
    fn begin(&mut self, end_tokens: &[TokenId]) -> Result<()> {
        self.reply.iter_mut().chain(&mut self.content).try_for_each(|constraint| constraint.begin(end_tokens))
    }

    fn allowed(&mut self, mask: &mut TokenMask) -> Result<()> {
        if let Some(&token) = self.due()?.first() {
            mask.set(token, true);
            return Ok(());
        }
        let mut followed = self.followed()?;
        followed.next().map_or(Ok(()), |first| first.allowed(mask))?;
        for other in followed {
            mask_of(other, mask.vocab_size())?.iter().for_each(|token| mask.set(token, true));
        }
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        if let due @ [_, ..] = self.due()? {
            out.extend(due);
            return Ok(());
        }
        let width = self.vocab_size;
        match &mut self.followed()?.collect::<Vec<_>>()[..] {
            [only] => only.forced(out),
            [reply, content] => {
                if mask_of(*reply, width)?.allows_none() {
                    content.forced(out)
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    fn advance(&mut self, token: TokenId) -> Result<()> {
        match self.due()?.first().copied() {
            Some(due) if due == token => self.closing.1 += 1,
            Some(_) => (self.reply, self.text) = (None, None),
            None => self.closing.1 = 0,
        }
        self.reasoning_tokens += usize::from(self.parser.is_in_reasoning());
        let text = if self.is_at_content()? { forked(&mut self.content)? } else { self.text.take() };
        self.reply = past(self.reply.take(), token)?;
        self.parser.push(token, &mut Vec::new());
        let was_a_marker = self.reply.is_some() && (self.parser.is_in_reasoning() || self.parser.has_met_a_call());
        self.text = if was_a_marker { None } else { past(text, token)? };
        Ok(())
    }

    fn status(&mut self) -> Result<ConstraintStatus> {
        if self.is_at_content()? {
            let is_met = self.followed()?.last().map(|content| content.status()).transpose()?;
            return Ok(is_met.filter(|&status| status == ConstraintStatus::Met).unwrap_or(ConstraintStatus::Unmet));
        }
        let mut best = ConstraintStatus::DeadEnd;
        for constraint in self.followed()? {
            match constraint.status()? {
                ConstraintStatus::DeadEnd => {}
                ConstraintStatus::Unmet => best = ConstraintStatus::Unmet,
                ConstraintStatus::Met => return Ok(ConstraintStatus::Met),
            }
        }
        Ok(best)
    }

    fn judges_text(&self) -> bool {
        self.content.as_ref().is_none_or(|content| content.judges_text())
    }

    fn fork(&mut self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(Self {
            parser: self.parser.clone(),
            reply: forked(&mut self.reply)?,
            content: forked(&mut self.content)?,
            text: forked(&mut self.text)?,
            closing: self.closing.clone(),
            ..*self
        }))
    }
}
