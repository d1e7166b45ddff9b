//! One request's progress through its prompt and its strategy.

mod paths;
mod turn;

use std::time::Duration;

use self::paths::Paths;
use self::turn::Turn;
use super::update::Sent;
use super::{Decoder, Prompt, RequestId, Update};
use crate::{Error, FinishReason, Limits, Model, NodeId, Output, Result, Start, Stats, Stopwatch, Strategy, TokenId};

#[derive(Debug)]
pub(super) struct Request<S> {
    pub(super) id: RequestId,
    pub(super) strategy: S,
    pub(super) prompt: Prompt,
    /// A waiting request holds no nodes and takes no part in steps.
    pub(super) is_waiting: bool,
    pub(super) turn: Turn,
    pub(super) failure: Option<Error>,
    /// About how many tokens must be evaluated before its strategy moves on: the prompt, or what a pause has dropped.
    pub(super) backlog: usize,
    paths: Paths,
    /// The evaluated nodes that its next ones grow from.
    parents: Vec<NodeId>,
    /// The token counts that become anchors, rising: the prompt's, and those that the decoder adds.
    anchors: Vec<usize>,
    /// Whether some of its nodes have had stand-ins since the prompt, and whether it has started afresh for this step.
    has_stand_ins: bool,
    has_restarted: bool,
    /// Why it was ended from outside, if it was.
    interruption: Option<FinishReason>,
    prompt_logprobs: Vec<f32>,
    /// One list for each of those, and a last one from the root's row, in case the strategy heals the prompt.
    prompt_top_logprobs: Vec<Vec<(TokenId, f32)>>,
    /// How many of the prompt's tokens it has had evaluated itself.
    evaluated: usize,
    sent: Sent,
    clock: Stopwatch,
    first_logits: Option<Duration>,
    stats: Stats,
}

impl<S: Strategy> Request<S> {
    /// Checks the request and starts its strategy. It waits until it is admitted.
    pub(super) fn new(id: RequestId, prompt: Prompt, mut strategy: S, limits: Limits) -> Result<Self> {
        let clock = Stopwatch::start();
        let (len, context) = (prompt.tokens.len(), limits.context.min(limits.capacity));
        if len > context {
            return Err(Error::ContextExceeded { tokens: len, context });
        }
        limits.check_tokens(&prompt.tokens)?;
        let (paths, root) = Paths::new(&prompt)?;
        strategy.start(Start::new(&prompt.tokens, root, limits.context(context)))?;

        Ok(Self {
            id,
            strategy,
            is_waiting: true,
            turn: Turn::default(),
            failure: None,
            backlog: len,
            parents: paths.base().into_iter().collect(),
            paths,
            // The last token is evaluated even if it is held, as its logits were not kept.
            anchors: if prompt.anchors.is_empty() { vec![len - 1] } else { prompt.anchors.clone() },
            has_stand_ins: false,
            has_restarted: false,
            interruption: None,
            prompt_logprobs: Vec::new(),
            prompt_top_logprobs: Vec::new(),
            evaluated: 0,
            sent: Sent::default(),
            clock,
            first_logits: None,
            stats: Stats { prompt_tokens: len, ..Stats::default() },
            prompt,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        let is_done = self.strategy.nodes().is_empty() && self.unscored_tokens().is_empty();
        is_done || self.failure.is_some() || self.interruption.is_some()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.is_waiting && !self.has_ended()
    }

    /// The prompt's tokens that are still to get a log-probability. The first token never gets one.
    fn unscored_tokens(&self) -> &[TokenId] {
        if self.prompt.wants_logprobs { &self.prompt.tokens[self.prompt_logprobs.len() + 1..] } else { &[] }
    }

    /// The part of a sequence of its own that may come from the cache: not the tokens whose rows it still needs.
    fn reusable<'a>(&self, tokens: &'a [TokenId]) -> &'a [TokenId] {
        if self.unscored_tokens().is_empty() { tokens } else { &tokens[..self.prompt_logprobs.len()] }
    }

    /// Ends the wait, and sees how much of the prompt is cached.
    pub(super) fn admit(&mut self, decoder: &Decoder<impl Model>) {
        self.is_waiting = false;
        let tokens = &self.prompt.tokens;
        let prefix = decoder.find_prefix(self.prompt.scope, self.reusable(&tokens[..tokens.len() - 1]));
        self.backlog = tokens.len() - prefix.len + self.paths.len();
        // Where two sequences part, a third is likely to.
        if prefix.matched > prefix.len
            && let Err(place) = self.anchors.binary_search(&prefix.matched)
        {
            self.anchors.insert(place, prefix.matched);
        }
        self.count_cached(prefix.len);
    }

    /// Notes that the prompt goes on after `held` tokens, some of which it may have had evaluated itself.
    fn count_cached(&mut self, held: usize) {
        if self.first_logits.is_none() {
            self.stats.cached_tokens = held.saturating_sub(self.evaluated);
        }
    }

    /// Whether emptying the cache may help it, once it is alone and still out of room. Its stand-ins can lie on several
    /// copies of one prefix. The answer is true at most once for each step of its strategy.
    pub(super) fn try_restart(&mut self) -> bool {
        self.has_stand_ins && !std::mem::replace(&mut self.has_restarted, true)
    }

    /// Appends the held nodes that it will go on from.
    pub(super) fn tips(&self, decoder: &Decoder<impl Model>, tips: &mut Vec<NodeId>) {
        if self.has_ended() {
            return tips.extend(self.last_tip(decoder));
        }
        for &parent in &self.parents {
            if decoder.can_resume(parent) {
                tips.push(parent);
            } else if let Ok((scope, tokens)) = self.paths.sequence(&self.prompt, parent) {
                tips.extend(decoder.find_prefix(scope, self.reusable(&tokens)).node);
            }
        }
    }

    /// The node to remember it by, once it has ended or been abandoned.
    pub(super) fn last_tip(&self, decoder: &Decoder<impl Model>) -> Option<NodeId> {
        let answer = self.strategy.tip().filter(|&tip| decoder.held.holds(tip));
        answer.or_else(|| decoder.find_prefix(self.prompt.scope, &self.prompt.tokens).node)
    }

    /// Ends a request whose time ran out while its strategy, which would see to that, had no turn.
    pub(super) fn check_time(&mut self) {
        let is_held_up = (self.is_waiting || self.backlog > 0) && !self.has_ended();
        if is_held_up && self.strategy.time_limit().is_some_and(|limit| self.clock.elapsed() >= limit) {
            self.interrupt(FinishReason::Time);
        }
    }

    pub(super) fn interrupt(&mut self, reason: FinishReason) {
        self.strategy.cancel();
        self.interruption = Some(reason);
    }

    /// What its strategy has committed since the last update, if anything.
    pub(super) fn update(&mut self) -> Option<Update> {
        let committed = self.strategy.committed().filter(|committed| self.sent.is_behind(committed))?;
        Some(self.sent.catch_up(self.id, committed))
    }

    pub(super) fn last_update(mut self) -> Update {
        self.sent.close(self.id, self.answer())
    }

    fn answer(&mut self) -> Result<Output> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let mut output = self.strategy.finish()?;
        if self.interruption.is_some() {
            // With nothing to generate, only the finish reason can say that the prompt's scores are cut short.
            let is_cut =
                |reason| matches!(reason, None | Some(FinishReason::Cancelled)) || !self.unscored_tokens().is_empty();
            for sequence in output.sequences.iter_mut().filter(|sequence| is_cut(sequence.finish_reason)) {
                sequence.finish_reason = self.interruption;
            }
        }
        let mut prompt_logprobs = std::mem::take(&mut self.prompt_logprobs);
        if self.prompt.wants_logprobs {
            // A strategy that heals the prompt has scored its last token.
            prompt_logprobs.append(&mut output.prompt_logprobs);
            if prompt_logprobs.iter().any(|logprob| logprob.is_nan()) {
                return Err(Error::NanLogits);
            }
        }
        self.prompt_top_logprobs.truncate(prompt_logprobs.len());
        output.prompt_top_logprobs = std::mem::take(&mut self.prompt_top_logprobs);
        output.prompt_logprobs = prompt_logprobs;
        let total = self.clock.elapsed();
        let prefill = self.first_logits.unwrap_or(total);
        output.stats = Stats {
            prompt_tokens: self.stats.prompt_tokens + usize::from(output.healed_token.is_some()),
            generated_tokens: output.sequences.iter().map(|sequence| sequence.tokens.len()).max().unwrap_or(0),
            prefill,
            decode: total - prefill,
            drafting: output.stats.drafting,
            drafts: output.stats.drafts.take(),
            ..self.stats
        };
        Ok(output)
    }
}
