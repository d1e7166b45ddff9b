//! The sizer on made-up machines, from a CPU to a GPU, with tree drafts and batches.

use std::time::Duration;

use decode_core::{Draft, DraftLimits, Rng, TokenId};
use spec_sampler::{DraftSizer, MAX_DRAFT_SIZE};

/// The chance that each of a node's guesses is right. The best tree gives 2 tokens a step with 7 nodes and 3.1 with
/// 128, much as a real drafter's does.
const CHANCES: [f32; 8] = [0.42, 0.13, 0.07, 0.045, 0.03, 0.02, 0.015, 0.01];

/// The time of a call by its nodes, in any unit.
type Cost = fn(usize) -> f64;

/// Bound by memory up to 256 rows, as a GPU is.
const FLAT: Cost = |nodes| (nodes as f64 / 256.0).max(1.0) + 0.0002 * nodes as f64;
/// Flat far past the largest draft, which only a batch can use.
const WIDE: Cost = |nodes| (nodes as f64 / 2048.0).max(1.0);
/// Tiles of 64 rows.
const STEPPED: Cost = |nodes| 0.4 + 0.6 * nodes.div_ceil(64) as f64;
/// Bound by arithmetic from 6 rows, as two CPU cores are.
const STEEP: Cost = |nodes| (0.1 + 0.15 * nodes as f64).max(1.0);

/// The likeliest nodes within `limits`, best first. A node's guesses are the tokens 0, 1 and so on.
fn offer(limits: DraftLimits) -> Draft {
    let mut draft = Draft::new(0);
    let mut open = vec![(CHANCES[0], 0, 0)];
    while draft.guesses() < limits.nodes {
        let best = (0..open.len()).max_by(|&a, &b| open[a].0.total_cmp(&open[b].0)).unwrap();
        let (score, parent, rank) = open.swap_remove(best);
        let node = draft.push(rank as TokenId, parent, score).unwrap();
        open.push((score * CHANCES[0], node, 0));
        open.extend(CHANCES.get(rank + 1).map(|chance| (draft.scores()[parent] * chance, parent, rank + 1)));
    }
    draft
}

struct World {
    sizer: DraftSizer,
    requests: usize,
    cost: Cost,
    largest: Draft,
    rng: Rng,
}

impl World {
    fn new(sizer: DraftSizer, requests: usize, cost: Cost) -> Self {
        Self { sizer, requests, cost, largest: offer(DraftLimits::new(MAX_DRAFT_SIZE)), rng: Rng::new(1) }
    }

    /// One request's tokens per unit of time, with the best of all fixed sizes.
    fn best_rate(&self) -> f64 {
        let rate = |nodes: usize| {
            f64::from(self.largest.scores()[..nodes].iter().sum::<f32>()) / (self.cost)(nodes * self.requests)
        };
        (1..=MAX_DRAFT_SIZE + 1).map(rate).fold(0.0, f64::max)
    }

    /// The mean draft size over `steps`, and the rate as a share of the best. Tokens are counted by expectation.
    fn run(&mut self, steps: usize) -> (f64, f64) {
        let (mut guesses, mut tokens, mut time) = (0, 0.0, 0.0);
        for _ in 0..steps {
            let drafts: Vec<_> = (0..self.requests).map(|_| self.draft()).collect();
            let nodes: usize = drafts.iter().map(|(_, draft)| draft.tree().len()).sum();
            let noise = if self.rng.uniform() < 0.03 { 3.0 } else { 0.92 + 0.16 * self.rng.uniform() };
            self.sizer.observe_call(nodes, Duration::from_secs_f64(0.01 * (self.cost)(nodes) * noise));
            for (offered, draft) in &drafts {
                let made = self.verify(draft);
                self.sizer.observe_draft(offered, Duration::from_micros(5), &made);
                tokens += self.expected_tokens(draft);
            }
            guesses += nodes - self.requests;
            time += (self.cost)(nodes) * self.requests as f64;
        }
        (guesses as f64 / (steps * self.requests) as f64, tokens / time / self.best_rate())
    }

    /// What the drafter offers, and what the sizer takes of it.
    fn draft(&self) -> (Draft, Draft) {
        let (limits, tree) = (self.sizer.limits(self.requests), self.largest.tree());
        let (mut offered, mut taken) = (Draft::new(0), Draft::default());
        for node in (1..=limits.nodes).take_while(|&node| self.largest.scores()[node] >= limits.min_score) {
            offered.push(tree.tokens()[node], tree.parent(node).unwrap(), self.largest.scores()[node]).unwrap();
        }
        self.sizer.trim(&offered, limits, self.requests, &mut taken).unwrap();
        (offered, taken)
    }

    fn expected_tokens(&self, draft: &Draft) -> f64 {
        let (tree, mut chances) = (draft.tree(), vec![1.0]);
        for node in 1..tree.len() {
            chances.push(chances[tree.parent(node).unwrap()] * f64::from(CHANCES[tree.tokens()[node] as usize]));
        }
        chances.iter().sum()
    }

    fn verify(&mut self, draft: &Draft) -> Vec<TokenId> {
        let (mut made, mut node) = (Vec::new(), Some(0));
        while let Some(parent) = node {
            let (mut left, mut token) = (self.rng.uniform() as f32, 0);
            while token < CHANCES.len() && left >= CHANCES[token] {
                left -= CHANCES[token];
                token += 1;
            }
            made.push(token as TokenId);
            node = draft.tree().child(parent, token as TokenId);
        }
        made
    }
}

#[test]
fn the_size_suits_flat_stepped_and_steep_costs_in_any_batch() {
    let mut worst: f64 = 1.0;
    for (name, cost) in [("flat", FLAT), ("wide", WIDE), ("stepped", STEPPED), ("steep", STEEP)] {
        for requests in [1, 4, 32] {
            let mut world = World::new(DraftSizer::adaptive(), requests, cost);
            let (_, early) = world.run(150);
            let (size, share) = world.run(150);
            println!(
                "{name}, {requests} requests: {size:.1} guesses, {share:.3} of the best rate ({early:.3} at first)"
            );
            worst = worst.min(share);
        }
    }
    assert!(worst > 0.9, "one world got {worst} of its best rate");
}

#[test]
fn drafts_grow_large_where_rows_are_free_and_shrink_again() {
    let mut world = World::new(DraftSizer::adaptive(), 1, FLAT);
    world.run(150);
    assert!(world.run(50).0 > 64.0);
    world.cost = STEEP;
    world.run(300);
    assert!(world.run(50).0 < 10.0);
}

#[test]
fn the_options_bound_the_size() {
    let capped = DraftSizer::adaptive().max_size(12).unwrap();
    let charged = DraftSizer::adaptive().least_node_cost(0.03).unwrap();
    for sizer in [capped, charged, DraftSizer::fixed(99).unwrap().max_size(12).unwrap()] {
        let (size, _) = World::new(sizer, 1, FLAT).run(200);
        assert!((5.0..=16.0).contains(&size), "{size}");
    }
    assert!(DraftSizer::adaptive().max_size(MAX_DRAFT_SIZE + 1).is_err());
    for share in [-0.1, f64::NAN, f64::INFINITY] {
        assert!(DraftSizer::adaptive().least_node_cost(share).unwrap_err().to_string().contains("least node cost"));
    }
}
