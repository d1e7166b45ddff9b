//! Gives two models the same random calls.

use decode_core::{Model, Node, NodeId, Rng};

/// One of each tile of the product, and sizes between and beyond them.
const TREE_SIZES: [usize; 9] = [1, 3, 4, 8, 1, 5, 16, 19, 2];

pub(super) fn last_row(model: &mut impl Model, nodes: &[Node]) -> Vec<f32> {
    let rows = model.extend(nodes).unwrap();
    rows.row(rows.count() - 1).unwrap().to_vec()
}

#[track_caller]
pub(super) fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert!((actual - expected).abs() <= tolerance, "{actual}, not {expected}");
    }
}

/// Evaluates a prompt of `prompt_len` tokens and a short one, grows random trees on both, and compares every row.
pub(super) fn assert_same_logits(
    model: &mut impl Model,
    oracle: &mut impl Model,
    seed: u64,
    prompt_len: usize,
    tolerance: f32,
) {
    let (mut rng, vocab_size) = (Rng::new(seed), model.limits().vocab_size);
    let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
    let mut tips: Vec<NodeId> = Vec::new();
    for len in [prompt_len, 3] {
        let prompt = Node::chain(&(0..len).map(|_| below(vocab_size) as u32).collect::<Vec<_>>(), None);
        prompt.chunks(256).for_each(|piece| assert_same_rows(model, oracle, piece, tolerance));
        tips.push(prompt[len - 1].id());
    }
    for size in TREE_SIZES {
        let (mut parents, mut tree) = (tips.clone(), Vec::new());
        for _ in 0..size {
            let node = Node::new(below(vocab_size) as u32, Some(parents[below(parents.len())]));
            parents.push(node.id());
            tree.push(node.with_row(size != 5 || below(2) == 0));
        }
        assert_same_rows(model, oracle, &tree, tolerance);
        // What is dropped leaves holes, so later paths run over scattered slots.
        tips.extend(model.resume_point(parents[below(parents.len())]));
        model.retain(&tips).unwrap();
        oracle.retain(&tips).unwrap();
    }
}

pub(super) fn assert_same_rows(model: &mut impl Model, oracle: &mut impl Model, nodes: &[Node], tolerance: f32) {
    let (rows, expected) = (model.extend(nodes).unwrap(), oracle.extend(nodes).unwrap());
    assert_eq!(rows.count(), expected.count());
    for index in 0..rows.count() {
        assert_close(rows.row(index).unwrap(), expected.row(index).unwrap(), tolerance);
    }
}
