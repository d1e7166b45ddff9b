//! The two adapters, and the conformance check itself.

use std::cell::Cell;
use std::rc::Rc;

use decode_core::testing::{HashLogits, Nonconformance, check_model};
use decode_core::{
    Decoder, Error, FnModel, Greedy, Limits, Linear, LinearModel, Model, Node, NodeId, Plain, Result, Rollback, Rows,
    Span, Stopper, TokenId,
};

const VOCAB: usize = 11;

/// An ordinary cache that counts the tokens it evaluates, and fails when that count reaches `fail_at`.
#[derive(Clone)]
struct Cache {
    limits: Limits,
    tokens: Vec<TokenId>,
    evaluated: Rc<Cell<usize>>,
    fail_at: usize,
}

impl Cache {
    fn new(span: Span, rollback: Rollback) -> Self {
        let limits = Limits::new(VOCAB).span(span).rollback(rollback).nodes_per_call(5).shape_independent(true);
        Self { limits, tokens: vec![9, 9], evaluated: Rc::default(), fail_at: usize::MAX }
    }
}

impl LinearModel for Cache {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn forward(&mut self, tokens: &[TokenId], position: usize) -> Result<Vec<f32>> {
        assert_eq!(position, self.tokens.len());
        assert!(tokens.len() <= self.limits.nodes_per_call);
        let mut rows = Vec::new();
        for &token in tokens {
            self.tokens.push(token);
            if self.evaluated.replace(self.evaluated.get() + 1) == self.fail_at {
                return Err(Error::other("the device was lost"));
            }
            rows.push(HashLogits::new(1, VOCAB).row(&self.tokens));
        }
        Ok(rows[if self.limits.span == Span::Chain { 0 } else { rows.len() - 1 }..].concat())
    }

    fn clear(&mut self) -> Result<()> {
        self.tokens.clear();
        Ok(())
    }

    fn truncate(&mut self, len: usize) -> Result<bool> {
        let can = self.limits.rollback == Rollback::Truncate;
        self.tokens.truncate(if can { len } else { usize::MAX });
        Ok(can)
    }

    fn fork(&self) -> Option<Self> {
        (self.limits.rollback == Rollback::Snapshot).then(|| self.clone())
    }
}

fn every_cache() -> impl Iterator<Item = Cache> {
    let rollbacks = [Rollback::Truncate, Rollback::Snapshot, Rollback::Replay];
    rollbacks.into_iter().flat_map(|rollback| [Span::Chain, Span::LastRow].map(|span| Cache::new(span, rollback)))
}

fn greedy(model: impl Model) -> Vec<TokenId> {
    Decoder::new(model).generate(&[1; 12], Plain::new(Greedy, Stopper::new(20))).unwrap().sequences.remove(0).tokens
}

#[test]
fn both_adapters_conform() {
    let tight = Limits::new(VOCAB).context(6).capacity(12).tips(3).nodes_per_call(4).rows_per_call(2);
    for limits in [Limits::new(VOCAB), tight] {
        check_model(&mut FnModel::with_limits(limits, |tokens| Ok(HashLogits::new(1, VOCAB).row(tokens))), 0.0)
            .unwrap();
    }
    for cache in every_cache() {
        check_model(&mut Linear::new(cache), 0.0).unwrap();
    }
}

#[test]
fn plain_decoding_evaluates_each_token_once_on_any_linear_cache() {
    for cache in every_cache() {
        let evaluated = cache.evaluated.clone();
        assert_eq!(greedy(Linear::new(cache)), greedy(HashLogits::new(1, VOCAB).model()));
        assert_eq!(evaluated.get(), 12 + 19);
    }
}

#[test]
fn branches_on_a_cache_that_forks_replay_nothing() {
    let cache = Cache::new(Span::LastRow, Rollback::Snapshot);
    let (evaluated, mut model) = (cache.evaluated.clone(), Linear::new(cache));
    let mut beams = vec![Node::new(1, None)];
    model.extend(&beams).unwrap();
    for step in 0..10 {
        let parents = [0, step % beams.len(), beams.len() - 1].map(|beam| beams[beam].id());
        model.retain(&parents).unwrap();
        beams = (0..).zip(parents).map(|(token, parent)| Node::new(token, Some(parent))).collect();
        model.extend(&beams).unwrap();
    }
    assert_eq!(evaluated.get(), 1 + 30);
}

#[test]
fn a_failure_in_mid_call_leaves_no_stale_state() {
    for cache in every_cache() {
        let mut model = Linear::new(Cache { fail_at: 4, ..cache });
        let prompt = Node::chain(&[1, 2, 3], None);
        model.extend(&prompt).unwrap();
        let more = Node::chain(&[4, 5, 6], Some(prompt[2].id()));
        assert!(model.extend(&more).is_err());
        assert_eq!(model.extend(&more).unwrap().row(0).unwrap(), HashLogits::new(1, VOCAB).row(&[1, 2, 3, 4, 5, 6]));
    }
}

#[test]
fn the_check_catches_a_model_that_is_wrong() {
    let mut calls = 0.0;
    let mut drifting = FnModel::with_limits(Limits::new(2), |_| {
        calls += 1.0;
        Ok(vec![calls, 0.0])
    });
    assert!(matches!(check_model(&mut drifting, 0.1), Err(Nonconformance::Logits { .. })));

    struct NeverForgets<M>(M);
    impl<M: Model> Model for NeverForgets<M> {
        fn limits(&self) -> Limits {
            self.0.limits()
        }
        fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
            self.0.extend(nodes)
        }
        fn retain(&mut self, _: &[NodeId]) -> Result<()> {
            Ok(())
        }
    }
    let outcome = check_model(&mut NeverForgets(HashLogits::new(1, VOCAB).model()), 0.0);
    assert!(matches!(outcome, Err(Nonconformance::NotRefused { .. })));
}
