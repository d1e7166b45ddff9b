use std::fmt;
use std::ops::Range;

use decode_core::{Plain, Result, Rng, Rows, Sampler, TokenId, TokenTree};

use crate::sampled::{Distribution, draw};
use crate::{Error, SampledChain};

/// Who picks the true tokens. Each is committed to it as it is picked, and a guess never is.
pub struct Target<'a>(Picker<'a>);

enum Picker<'a> {
    Sampler(&'a mut dyn Sampler),
    Plain(&'a mut Plain),
}

impl<'a> Target<'a> {
    /// A bare sampler. It knows no stop rules, so cut the verdict's tokens at your own.
    pub fn sampler(sampler: &'a mut dyn Sampler) -> Self {
        Self(Picker::Sampler(sampler))
    }

    /// A sampler with its constraint and stop rules. The verdict ends exactly where the sequence does.
    pub fn plain(plain: &'a mut Plain) -> Self {
        Self(Picker::Plain(plain))
    }

    /// Picks the token after `node`, and commits it.
    fn step(&mut self, rows: &mut dyn Rows, node: usize) -> Result<TokenId> {
        match &mut self.0 {
            Picker::Sampler(sampler) => {
                let token = sampler.sample_at(rows, node, None)?;
                sampler.commit(token);
                Ok(token)
            }
            Picker::Plain(plain) => plain.step_at(rows, node),
        }
    }

    fn distribution(&mut self, rows: &mut dyn Rows, node: usize, out: &mut Distribution) -> Result<()> {
        match &mut self.0 {
            Picker::Sampler(sampler) => sampler.distribution_at(rows, node, None, out),
            Picker::Plain(plain) => plain.distribution_at(rows, node, out),
        }
    }

    fn commit(&mut self, token: TokenId, rows: &mut dyn Rows, node: usize) -> Result<()> {
        match &mut self.0 {
            Picker::Sampler(sampler) => sampler.commit(token),
            Picker::Plain(plain) => plain.commit_at(token, rows, node)?,
        }
        Ok(())
    }

    fn goes_on(&self) -> bool {
        !matches!(&self.0, Picker::Plain(plain) if plain.is_finished())
    }
}

impl fmt::Debug for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").finish_non_exhaustive()
    }
}

/// What one step of speculation made: the accepted guesses, then one token that has not been evaluated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    accepted: Vec<usize>,
    tokens: Vec<TokenId>,
}

impl Verdict {
    /// The accepted nodes, from the top down. The root is node 0 and is not listed; in a chain, guess `i` is node
    /// `i + 1`. The cache should keep the root and these.
    pub fn accepted(&self) -> &[usize] {
        &self.accepted
    }

    /// The new tokens, one more than the accepted nodes. The last is the next draft's root.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// The last accepted node, or the root.
    pub fn tip(&self) -> usize {
        self.accepted.last().copied().unwrap_or(0)
    }

    /// The token that has not been evaluated.
    pub(crate) fn next_root(&self) -> TokenId {
        self.tokens[self.accepted.len()]
    }
}

/// Checks drafts against the target model's answers. Reuse it, and it allocates nothing once warm.
///
/// Row `i` always holds the target's logits after node `i`. Only the rows on the accepted path are read.
///
/// Rows [on a device](Rows::is_on_device) are asked only for their best logits, where those settle the sampler's pick.
/// Pass them as [`Prefetched`](decode_core::Prefetched), and one transfer serves the whole draft.
#[derive(Clone, Debug, Default)]
pub struct Verifier {
    verdict: Verdict,
    target: Distribution,
}

impl Verifier {
    /// A verifier with no storage yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The outcome of the last check.
    pub(crate) fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// Accepts the guesses that `target` itself picks. There is one row for the root, then one per guess.
    pub fn chain(&mut self, guesses: &[TokenId], rows: &mut dyn Rows, mut target: Target<'_>) -> Result<&Verdict> {
        check_rows(guesses.len() + 1, rows)?;
        walk(&mut self.verdict, |node| {
            let token = target.step(rows, node)?;
            Ok((token, (guesses.get(node) == Some(&token) && target.goes_on()).then_some(node + 1)))
        })
    }

    /// Follows the path through `tree` that `target` itself picks. Node 0 is the last token of the context.
    pub fn tree(&mut self, tree: &TokenTree, rows: &mut dyn Rows, mut target: Target<'_>) -> Result<&Verdict> {
        check_root(tree)?;
        check_rows(tree.len(), rows)?;
        walk(&mut self.verdict, |node| {
            let token = target.step(rows, node)?;
            Ok((token, tree.child(node, token).filter(|_| target.goes_on())))
        })
    }

    /// Like [`tree`](Self::tree), for an engine that samples on its device: `pick` gives the token after a node.
    pub fn tree_with(&mut self, tree: &TokenTree, mut pick: impl FnMut(usize) -> Result<TokenId>) -> Result<&Verdict> {
        check_root(tree)?;
        walk(&mut self.verdict, |node| pick(node).map(|token| (token, tree.child(node, token))))
    }

    /// Rejection sampling: accepts a guess with probability min(1, p / q), and replaces the first one rejected with
    /// a draw from what p has in excess of q. The tokens follow `target`'s distribution p.
    ///
    /// `rng` must not repeat the draws that made the chain: pass the same generator on, or one with another seed.
    pub fn rejection(
        &mut self,
        chain: &SampledChain,
        rows: &mut dyn Rows,
        target: Target<'_>,
        rng: &mut Rng,
    ) -> Result<&Verdict> {
        Ok(self.rejection_of_part(chain, 0..chain.tokens().len(), rows, target, rng)?.0)
    }

    /// Like `rejection`, where the guesses before `part` have been accepted and only those in it were evaluated. The
    /// last row judges the guess after them. Also says whether that one was accepted, so that the chain goes on.
    pub(crate) fn rejection_of_part(
        &mut self,
        chain: &SampledChain,
        part: Range<usize>,
        rows: &mut dyn Rows,
        mut target: Target<'_>,
        rng: &mut Rng,
    ) -> Result<(&Verdict, bool)> {
        check_rows(part.len() + 1, rows)?;
        let (p, mut goes_on) = (&mut self.target, false);
        let verdict = walk(&mut self.verdict, |node| {
            target.distribution(rows, node, p)?;
            let position = part.start + node;
            let guess = chain.tokens().get(position).copied();
            let accepted = guess.filter(|&guess| {
                let p = p.iter().find(|&&(token, _)| token == guess).map_or(0.0, |&(_, p)| p);
                rng.uniform() * f64::from(chain.probability(position, guess)) < f64::from(p)
            });
            let excess = p.iter().map(|&(token, p)| (token, p - chain.probability(position, token)));
            // Rounding alone can reject a guess when p and q are the same, and then there is no excess.
            let token = accepted.or_else(|| draw(excess, rng)).or_else(|| draw(p.iter().copied(), rng));
            let token = token.ok_or(decode_core::Error::NothingToPick)?;
            target.commit(token, rows, node)?;
            goes_on = accepted.is_some() && target.goes_on();
            Ok((token, (goes_on && node < part.len()).then_some(node + 1)))
        })?;
        Ok((verdict, goes_on))
    }
}

/// Goes down from the root while `step` gives, with the token after a node, the child that holds it.
fn walk(verdict: &mut Verdict, mut step: impl FnMut(usize) -> Result<(TokenId, Option<usize>)>) -> Result<&Verdict> {
    verdict.accepted.clear();
    verdict.tokens.clear();
    loop {
        let (token, child) = step(verdict.tip())?;
        verdict.tokens.push(token);
        let Some(child) = child else { return Ok(verdict) };
        verdict.accepted.push(child);
    }
}

pub(crate) fn check_root(tree: &TokenTree) -> Result<(), Error> {
    match (0..tree.len()).filter(|&node| tree.parent(node).is_none()).count() {
        1 => Ok(()),
        roots => Err(Error::Roots { roots }),
    }
}

fn check_rows(expected: usize, rows: &dyn Rows) -> Result<()> {
    match rows.count() {
        actual if actual != expected => Err(decode_core::Error::RowCount { expected, actual }),
        _ => Ok(()),
    }
}
