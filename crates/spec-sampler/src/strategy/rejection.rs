use std::fmt;
use std::ops::Range;
use std::time::Duration;

use decode_core::{
    DraftLimits, Model, Node, NodeId, Output, Plain, Result, Rng, RowQuery, Sampler, Sequence, Start, Step, Stopwatch,
    Strategy, TokenTree,
};

use super::Run;
use crate::error::check_size;
use crate::{ModelDrafter, SampledChain, Target, Verifier};

/// With some 70% of guesses accepted, a fifth would be reached and accepted one time in six.
const DEFAULT_LENGTH: usize = 4;

/// Speculation by rejection sampling, on chains of a fixed length sampled from a draft model.
///
/// The tokens have the distribution that the [`Plain`] gives them, but are not the ones that its seed would pick. At a
/// high temperature it accepts more guesses per node than [`Speculative`](crate::Speculative).
///
/// The tokens depend on the seed and the length, and not on the batch or the cache: a chain that does not fit one call
/// is checked over several.
pub struct RejectionSampling<M> {
    run: Run,
    drafter: ModelDrafter<M>,
    draft_sampler: Box<dyn Sampler>,
    length: usize,
    rng: Rng,
    verifier: Verifier,
    chain: SampledChain,
    /// The guesses of the chain that are being evaluated.
    part: Range<usize>,
    /// The limit on new tokens, before the model's context lowers it.
    max_new_tokens: usize,
    tree: TokenTree,
}

impl<M: Model> RejectionSampling<M> {
    /// `draft_sampler` shapes the draft model's distribution; a copy of the target's sampler is the usual choice. All
    /// random draws come from `seed`.
    pub fn new(plain: Plain, drafter: ModelDrafter<M>, draft_sampler: impl Sampler + 'static, seed: u64) -> Self {
        Self {
            max_new_tokens: plain.stopper().remaining(),
            run: Run::new(plain),
            drafter,
            draft_sampler: Box::new(draft_sampler),
            length: DEFAULT_LENGTH,
            rng: Rng::new(seed),
            verifier: Verifier::new(),
            chain: SampledChain::new(),
            part: 0..0,
            tree: TokenTree::default(),
        }
    }

    /// Draws chains of this length. The default is 4.
    #[must_use]
    pub fn length(self, length: usize) -> Self {
        Self { length, ..self }
    }

    fn draw_chain(&mut self) -> Result<()> {
        let history = self.run.plain.history();
        // The last token is never evaluated, so it needs no guess.
        let wanted = self.length.min(self.max_new_tokens - history.generated().len() - 1);
        let len = if self.run.can_verify() { wanted } else { 0 };
        let sampler = &mut *self.draft_sampler;
        self.drafter.sample(history, len, self.run.model.vocab_size, sampler, &mut self.rng, &mut self.chain)?;
        // Guesses past the end of the context use up their draws too, so that it changes no token before them.
        for _ in self.chain.tokens().len()..len {
            self.rng.uniform();
        }
        Ok(())
    }
}

impl<M: Model> Strategy for RejectionSampling<M> {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        check_size(self.length)?;
        self.run.start(start)
    }

    fn nodes(&self) -> &[Node] {
        &self.run.nodes
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.run.queries(out);
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        let target = Target::plain(&mut self.run.plain);
        let (verdict, chain_goes_on) =
            self.verifier.rejection_of_part(&self.chain, self.part.clone(), step.rows, target, &mut self.rng)?;
        self.run.settle(&self.tree, verdict, &step);
        if self.run.plain.is_finished() {
            return Ok(());
        }
        let root = verdict.next_root();
        if !chain_goes_on {
            let drafting = Stopwatch::start();
            self.draw_chain()?;
            self.run.drafting += drafting.elapsed();
        }
        let first = if chain_goes_on { self.part.end + 1 } else { 0 };
        let limits = self.run.limits(DraftLimits::new(self.chain.tokens().len() - first).branching(1), &step);
        self.part = first..first + limits.nodes.min(limits.depth);
        self.tree.truncate(0);
        for (node, &token) in [root].iter().chain(&self.chain.tokens()[self.part.clone()]).enumerate() {
            self.tree.push(token, node.checked_sub(1))?;
        }
        self.run.propose(&self.tree);
        Ok(())
    }

    fn committed(&self) -> Option<&Sequence> {
        self.run.plain.committed()
    }

    fn tip(&self) -> Option<NodeId> {
        self.run.tip
    }

    fn time_limit(&self) -> Option<Duration> {
        self.run.plain.time_limit()
    }

    fn cancel(&mut self) {
        self.run.cancel();
    }

    fn finish(&mut self) -> Result<Output> {
        self.run.finish()
    }
}

impl<M> fmt::Debug for RejectionSampling<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RejectionSampling")
            .field("run", &self.run)
            .field("length", &self.length)
            .finish_non_exhaustive()
    }
}
