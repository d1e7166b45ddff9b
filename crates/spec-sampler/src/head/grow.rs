//! Grows a draft with the head, one level at a time, for as long as that pays.

use decode_core::{Draft, DraftLimits, Drafter, Guesses, HeadLevel, History, Node, NodeId, Result, TokenId};

use super::tree::JoinedTree;
use super::worth::{Prices, Worth};
use super::{DraftHead, Experience};
use crate::lock;
use crate::sizing::guess_cost;

/// The most nodes in one level, for each `NODES_PER_WIDTH` of a draft. On a CPU they cost little more than one.
const WIDTH: usize = 4;
const NODES_PER_WIDTH: usize = 32;
/// The other drafter goes on from a guess of the head's with at most this many of its own.
const GRAFT_NODES: usize = 8;
/// It is asked only where a guess of this chance would make it into the draft.
const GRAFT_CHANCE: f32 = 0.5;

/// The sequence that a draft is for.
pub(crate) struct Setting<'a> {
    pub(crate) history: History<'a>,
    /// Whether a token at this depth of a draft is worth evaluating at all.
    pub(crate) is_useful: &'a dyn Fn(TokenId, usize) -> bool,
}

/// One request's use of a [`DraftHead`].
#[derive(Debug)]
pub(crate) struct HeadGrower {
    head: DraftHead,
    tree: JoinedTree,
    limits: DraftLimits,
    /// The nodes of the tree that the head is being asked about, and the same as it sees them.
    frontier: Vec<usize>,
    questions: Vec<Node>,
    /// The tokens that the levels so far have gained, less the time of those after the first.
    gain: f32,
    graft: Draft,
}

impl HeadGrower {
    pub(crate) fn new(head: DraftHead) -> Self {
        Self {
            head,
            tree: JoinedTree::default(),
            limits: DraftLimits::new(0),
            frontier: Vec::new(),
            questions: Vec::new(),
            gain: 0.0,
            graft: Draft::default(),
        }
    }

    /// The next level. With none, the draft is done.
    pub(crate) fn questions(&self) -> &[Node] {
        &self.questions
    }

    /// Starts on the other drafter's `offer`, whose root follows `tip`, and whose first `trunk` guesses are forced.
    pub(crate) fn begin(&mut self, offer: &Draft, trunk: usize, tip: NodeId, limits: DraftLimits) {
        self.tree.reset(offer, trunk);
        (self.limits, self.gain) = (limits, 0.0);
        let head = self.head.clone();
        let worth = &mut lock(&head.experience).worth;
        if let Some(prices) = self.prices() {
            worth.save_up(prices);
        }
        self.choose_level(worth, Some(tip));
    }

    /// Takes the answers to the questions, has `other` go on from the best of them, and chooses the next level.
    pub(crate) fn take(&mut self, level: HeadLevel<'_>, other: &mut dyn Drafter, setting: &Setting<'_>) -> Result<()> {
        let (head, is_deep) = (self.head.clone(), self.is_deep());
        let Experience { blend, worth } = &mut *lock(&head.experience);
        let prices = self.prices();
        if let Some(prices) = prices {
            worth.time_level(is_deep, level.time);
            self.gain -= if is_deep { prices.in_tokens(worth.seconds(true)) } else { 0.0 };
        }
        for (&node, guesses) in self.frontier.iter().zip(level.guesses) {
            if self.tree.is_above_trunk_end(node) {
                continue;
            }
            let depth = self.tree.tree().depth(node) + 1;
            let is_sound =
                |&&(token, logprob): &&(TokenId, f32)| !logprob.is_nan() && (setting.is_useful)(token, depth);
            let guesses: Guesses = guesses.iter().filter(is_sound).copied().collect();
            if !guesses.is_empty() {
                self.tree.join(node, &guesses, blend)?;
            }
            if let Some(prices) = prices {
                let gain = self.tree.gain_below(node, prices.guess);
                self.gain += prices.gain_at(self.tree.reach(node), gain);
                if is_deep {
                    worth.of_nodes.observe(self.tree.sureness(node), gain);
                }
            }
        }
        self.graft_below_frontier(other, setting)?;
        self.choose_level(worth, None);
        if self.questions.is_empty() && prices.is_some() && !self.tree.is_above_trunk_end(0) {
            worth.of_drafts.observe(self.tree.sureness(0), self.gain);
        }
        Ok(())
    }

    /// Makes `out` the draft, once it is done.
    pub(crate) fn copy(&mut self, out: &mut Draft) -> Result<()> {
        self.tree.copy(self.limits, out)
    }

    /// Learns from the `tokens` that followed the last draft's root, and gives up any level that was not answered.
    pub(crate) fn learn(&mut self, tokens: &[TokenId]) {
        self.stop();
        self.tree.teach(&mut lock(&self.head.experience).blend, tokens);
    }

    pub(crate) fn stop(&mut self) {
        self.frontier.clear();
        self.questions.clear();
    }

    /// A fixed size names no prices, and then every level that can improve the draft is run.
    fn prices(&self) -> Option<Prices> {
        let worth = self.limits.token_worth.filter(|worth| !worth.is_zero())?;
        Some(Prices { token_seconds: worth.as_secs_f64(), guess: guess_cost(self.limits) })
    }

    /// Whether the frontier lies below the root.
    fn is_deep(&self) -> bool {
        self.frontier != [0]
    }

    /// The ranked nodes that a guess below could join in the draft, and the chance that it would need for that.
    fn open_nodes(&mut self) -> (Vec<(usize, f32)>, f32) {
        let mut ranked = self.tree.ranked(self.limits);
        let pushed_out = if ranked.len() > self.limits.nodes { ranked.pop() } else { None };
        ranked.retain(|&(node, _)| self.tree.tree().depth(node) < self.limits.depth);
        (ranked, pushed_out.map_or(self.limits.min_score, |(_, chance)| chance))
    }

    fn graft_below_frontier(&mut self, other: &mut dyn Drafter, setting: &Setting<'_>) -> Result<()> {
        let (open, needed) = self.open_nodes();
        for (node, reach) in open {
            let tree = self.tree.tree();
            let is_new = tree.parent(node).is_some_and(|parent| self.frontier.contains(&parent));
            if !is_new || tree.children(node).next().is_some() || reach * GRAFT_CHANCE < needed {
                continue;
            }
            let (depth, limits) = (tree.depth(node), DraftLimits::new(GRAFT_NODES).branching(self.limits.branching));
            let limits = limits.depth(self.limits.depth - depth).min_score(needed / reach.max(f32::MIN_POSITIVE));
            self.tree.chain_to(node, &mut self.graft)?;
            other.draft_below_guesses(setting.history, limits, &mut self.graft)?;
            self.tree.graft(node, &self.graft, |token| (setting.is_useful)(token, depth + 1))?;
        }
        Ok(())
    }

    /// Only the first level is the root, and so needs the model's `tip` above it.
    fn choose_level(&mut self, worth: &mut Worth, tip: Option<NodeId>) {
        self.stop();
        // The likeliest nodes that each of the next levels could take.
        let mut levels: Vec<Vec<(usize, f32)>> = Vec::new();
        let width = WIDTH * self.limits.nodes.div_ceil(NODES_PER_WIDTH);
        for (node, reach) in self.open_nodes().0 {
            let Some(index) = self.tree.levels_to(node).checked_sub(1) else { continue };
            levels.resize(levels.len().max(index + 1), Vec::new());
            if levels[index].len() < width {
                levels[index].push((node, reach));
            }
        }
        let Some(next) = levels.first() else { return };
        self.frontier.extend(next.iter().map(|&(node, _)| node));
        if let Some(prices) = self.prices() {
            if !self.pays(&levels, worth, prices) && !worth.probe(self.is_deep()) {
                return self.stop();
            }
            // A node that is too unlikely for its guesses to be evaluated is not worth a row.
            let promising = next.iter().take_while(|&&(_, reach)| reach > prices.guess).count();
            self.frontier.truncate(promising.max(1));
        }
        self.questions.extend(self.frontier.iter().map(|&node| self.tree.ask_about(node, tip)));
    }

    /// Whether the first of `levels` pays, by itself or by opening the way to the next ones.
    fn pays(&self, levels: &[Vec<(usize, f32)>], worth: &Worth, prices: Prices) -> bool {
        if !self.is_deep() && !self.tree.is_above_trunk_end(0) {
            return worth.of_drafts.at(self.tree.sureness(0)) > prices.in_tokens(worth.seconds(false));
        }
        let mut profit = 0.0;
        for (index, level) in levels.iter().enumerate() {
            for &(node, reach) in level.iter().filter(|&&(node, _)| !self.tree.is_above_trunk_end(node)) {
                profit += prices.gain_at(reach, worth.of_nodes.at(self.tree.sureness(node)));
            }
            profit -= prices.in_tokens(worth.seconds(index > 0 || self.is_deep()));
            if profit > 0.0 {
                return true;
            }
        }
        false
    }
}
