//! One tree of the guesses of a head and of another drafter.

use decode_core::{Draft, DraftLimits, Guesses, Node, NodeId, Result, TokenId, TokenTree};

use super::blend::{Blend, Claims, Contest};
use crate::select::Selection;
use crate::sizing::claim;

/// What is known of a node beside its token.
#[derive(Clone, Copy, Debug)]
struct Note {
    /// Its chance once its parent is accepted, by the other drafter alone and by both.
    other: Option<f32>,
    chance: f32,
    /// Its id in the head, once that has been asked what follows it.
    in_head: Option<NodeId>,
}

#[derive(Debug, Default)]
pub(super) struct JoinedTree {
    /// Its own scores are not kept up, as a node's changes with those above it.
    draft: Draft,
    notes: Vec<Note>,
    /// The first nodes below the root are a chain of this many forced tokens.
    trunk: usize,
    /// For each node that the head has guessed below, its children in their order.
    contests: Vec<(usize, Contest)>,
    selection: Selection,
}

impl JoinedTree {
    /// Starts from the other drafter's `offer`.
    pub(super) fn reset(&mut self, offer: &Draft, trunk: usize) {
        self.draft.clone_from(offer);
        self.trunk = trunk;
        self.contests.clear();
        self.notes.clear();
        let claims = (0..offer.tree().len()).map(|node| claim(offer, node));
        self.notes.extend(claims.map(|chance| Note { other: Some(chance), chance, in_head: None }));
    }

    pub(super) fn tree(&self) -> &TokenTree {
        self.draft.tree()
    }

    /// Whether the token after `node` is forced, which leaves nothing to guess.
    pub(super) fn is_above_trunk_end(&self, node: usize) -> bool {
        node < self.trunk
    }

    /// The other drafter's best chance below `node`.
    pub(super) fn sureness(&self, node: usize) -> f32 {
        self.tree().children(node).filter_map(|child| self.notes[child].other).fold(0.0, f32::max)
    }

    /// The chance that `node` is reached.
    pub(super) fn reach(&self, node: usize) -> f32 {
        self.tree().ancestry(node).map(|node| self.notes[node].chance).product()
    }

    /// How many more levels the head needs to guess below `node`.
    pub(super) fn levels_to(&self, node: usize) -> usize {
        self.tree().ancestry(node).take_while(|&node| self.notes[node].in_head.is_none()).count()
    }

    /// `node` as a question for the head. The root follows the model's node `tip`.
    pub(super) fn ask_about(&mut self, node: usize, tip: Option<NodeId>) -> Node {
        let parent = self.tree().parent(node).map_or(tip, |parent| self.notes[parent].in_head);
        let question = Node::new(self.tree().tokens()[node], parent);
        self.notes[node].in_head = Some(question.id());
        question
    }

    /// Joins the head's `guesses` below `node` to the other drafter's.
    pub(super) fn join(&mut self, node: usize, guesses: &Guesses, blend: &Blend) -> Result<()> {
        for &(token, _) in guesses {
            if self.tree().child(node, token).is_none() {
                self.push(token, node, None)?;
            }
        }
        let children: Vec<usize> = self.tree().children(node).collect();
        let claims = |&child: &usize| {
            let listed = guesses.iter().find(|&&(token, _)| token == self.tree().tokens()[child]);
            Claims { head: listed.map(|(_, logprob)| logprob.exp()), other: self.notes[child].other }
        };
        let contest = Contest::new(&Vec::from_iter(children.iter().map(claims)), node > 0);
        for (&child, chance) in children.iter().zip(blend.chances(&contest)) {
            self.notes[child].chance = chance;
        }
        self.contests.push((node, contest));
        Ok(())
    }

    /// The tokens that the head has added below `node`, if that is reached, less what evaluating guesses costs.
    pub(super) fn gain_below(&self, node: usize, guess_cost: f32) -> f32 {
        let gain = |child: usize| {
            let Note { other, chance, .. } = self.notes[child];
            let without_head = if other.is_some_and(|other| other >= guess_cost) { chance - guess_cost } else { 0.0 };
            (chance - guess_cost).max(0.0) - without_head
        };
        self.tree().children(node).map(gain).sum()
    }

    /// Makes `out` the chain from the root down to `node`.
    pub(super) fn chain_to(&self, node: usize, out: &mut Draft) -> Result<()> {
        let mut path: Vec<_> = self.tree().ancestry(node).map(|node| self.tree().tokens()[node]).collect();
        path.reverse();
        out.reset(path[0]);
        path[1..].iter().enumerate().try_for_each(|(parent, &token)| out.push(token, parent, 1.0).map(drop))
    }

    /// Hangs below the leaf `node` what the other drafter has added to the [chain](Self::chain_to) to it.
    pub(super) fn graft(&mut self, node: usize, grown: &Draft, is_useful: impl Fn(TokenId) -> bool) -> Result<()> {
        let mut places = vec![Some(node); self.tree().depth(node) + 1];
        for (guess, &token) in grown.tree().tokens().iter().enumerate().skip(places.len()) {
            let parent = grown.tree().parent(guess).and_then(|parent| places[parent]).filter(|_| is_useful(token));
            places.push(parent.map(|parent| self.push(token, parent, Some(claim(grown, guess)))).transpose()?);
        }
        Ok(())
    }

    /// The root and the likeliest nodes within `limits`, best first, with the chances that they are reached.
    pub(super) fn ranked(&mut self, limits: DraftLimits) -> Vec<(usize, f32)> {
        self.rank(limits);
        std::iter::once((0, 1.0)).chain(self.selection.ranked()).collect()
    }

    /// Makes `out` those nodes.
    pub(super) fn copy(&mut self, limits: DraftLimits, out: &mut Draft) -> Result<()> {
        self.rank(limits);
        self.selection.copy(&self.draft, usize::MAX, out)
    }

    /// Teaches `blend` which candidates won, from the `tokens` that followed the root.
    pub(super) fn teach(&mut self, blend: &mut Blend, tokens: &[TokenId]) {
        let (tree, mut node) = (self.draft.tree(), 0);
        for &token in tokens {
            if let Some((_, contest)) = self.contests.iter().find(|&&(parent, _)| parent == node) {
                blend.learn(contest, tree.children(node).position(|child| tree.tokens()[child] == token));
            }
            let Some(child) = tree.child(node, token) else { break };
            node = child;
        }
        self.contests.clear();
    }

    fn rank(&mut self, limits: DraftLimits) {
        self.selection.rank(&self.draft, limits, |node, parent_chance| parent_chance * self.notes[node].chance);
    }

    fn push(&mut self, token: TokenId, parent: usize, other: Option<f32>) -> Result<usize> {
        let node = self.draft.push(token, parent, 0.0)?;
        self.notes.push(Note { other, chance: other.unwrap_or(0.0), in_head: None });
        Ok(node)
    }
}
