use std::time::Duration;

use crate::row::keep_best;
use crate::{
    Error, HeadLevel, Limits, Node, NodeId, Output, Result, RowQuery, Rows, Sequence, Start, Step, Strategy, TokenId,
    Vocabulary,
};

/// What transformers adds to the logit of the prompt's own last token, so that another replaces it only if clearly likelier.
const HEAD_START: f32 = 1.0;

/// Token healing: lets the model replace a prompt's last token by one that begins with it, and then runs a strategy.
///
/// A prompt that ends in `http:` can then go on with the token `://`. Give the decoder the prompt *without* its last
/// token, and tell the strategy's stopper [that token's length](crate::Stopper::healed_from). The choice is greedy, and
/// comes back as [`Output::healed_token`].
#[derive(Debug)]
pub struct Healing<S> {
    strategy: S,
    original: TokenId,
    /// The tokens that begin with the original, itself included, by rising id.
    candidates: Vec<TokenId>,
    state: State,
}

#[derive(Debug)]
enum State {
    New,
    Choosing { prompt: Vec<TokenId>, root: Node, limits: Limits },
    Healed { token: TokenId, logprob: Option<f32> },
}

impl<S: Strategy> Healing<S> {
    /// Heals `last`, the prompt's last token. A special token has no other to become.
    pub fn new(last: TokenId, vocabulary: &dyn Vocabulary, strategy: S) -> Self {
        let spelling = vocabulary.bytes(last);
        let mut candidates = vec![last];
        if !vocabulary.is_special(last) && !spelling.is_empty() {
            let extends =
                |&token: &TokenId| !vocabulary.is_special(token) && vocabulary.bytes(token).starts_with(spelling);
            candidates = (0..vocabulary.vocab_size() as TokenId).filter(extends).collect();
        }
        Self { strategy, original: last, candidates, state: State::New }
    }

    /// The strategy that it runs.
    pub fn strategy(&self) -> &S {
        &self.strategy
    }

    /// Asks for the best of the candidates, and for the original.
    fn choice_queries(&self) -> [RowQuery<'static>; 2] {
        let mut best = RowQuery::of_tokens(0, &self.candidates);
        best.count = 1;
        [best, RowQuery::of_tokens(0, &[self.original])]
    }

    /// The prompt's new last token, and its log-probability.
    fn choose(&self, rows: &mut dyn Rows) -> Result<(TokenId, f32)> {
        let [best, original] = self.choice_queries();
        let (best, original) = (best.ask(rows)?, original.ask(rows)?);
        let mut scores = best.tokens().to_vec();
        if let Some(logit) = original.logit(self.original) {
            scores.push((self.original, logit + HEAD_START));
        }
        keep_best(&mut scores, 1);
        let token = scores.first().map_or(self.original, |&(token, _)| token);
        let listed = if token == self.original { original } else { best };
        Ok((token, listed.logprob_of(token, rows, 0)?))
    }

    fn start_strategy(&mut self, token: TokenId, logprob: Option<f32>) -> Result<()> {
        let State::Choosing { mut prompt, root, limits } =
            std::mem::replace(&mut self.state, State::Healed { token, logprob })
        else {
            return Err(Error::NotBegun);
        };
        prompt.push(token);
        self.strategy.start(Start::new(&prompt, Node::new(token, Some(root.id())), limits))
    }
}

impl<S: Strategy> Strategy for Healing<S> {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        if !matches!(self.state, State::New) {
            return Err(Error::AlreadyBegun);
        }
        start.limits.check_tokens(&[self.original])?;
        if start.room() == 0 {
            return Err(Error::ContextExceeded { tokens: start.prompt.len() + 1, context: start.limits.context });
        }
        self.state = State::Choosing { prompt: start.prompt.to_vec(), root: start.root, limits: start.limits };
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        match &self.state {
            State::Choosing { root, .. } => std::slice::from_ref(root),
            _ => self.strategy.nodes(),
        }
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        match self.state {
            State::Choosing { .. } => out.extend(self.choice_queries()),
            _ => self.strategy.queries(out),
        }
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        if matches!(self.state, State::Healed { .. }) {
            return self.strategy.advance(step);
        }
        let (token, logprob) = self.choose(step.rows)?;
        self.start_strategy(token, Some(logprob))
    }

    fn head_nodes(&self) -> &[Node] {
        self.strategy.head_nodes()
    }

    fn take_guesses(&mut self, level: HeadLevel<'_>) -> Result<()> {
        self.strategy.take_guesses(level)
    }

    fn committed(&self) -> Option<&Sequence> {
        self.strategy.committed()
    }

    fn tip(&self) -> Option<NodeId> {
        self.strategy.tip()
    }

    fn time_limit(&self) -> Option<Duration> {
        self.strategy.time_limit()
    }

    fn cancel(&mut self) {
        if matches!(self.state, State::Healed { .. }) {
            self.strategy.cancel();
        }
    }

    fn finish(&mut self) -> Result<Output> {
        // Cancelled before the choice, the prompt stays as it was.
        if matches!(self.state, State::Choosing { .. }) {
            self.start_strategy(self.original, None)?;
            self.strategy.cancel();
        }
        let State::Healed { token, logprob } = self.state else { return Err(Error::NotBegun) };
        let output = self.strategy.finish()?;
        Ok(Output { healed_token: Some(token), prompt_logprobs: logprob.into_iter().collect(), ..output })
    }
}
