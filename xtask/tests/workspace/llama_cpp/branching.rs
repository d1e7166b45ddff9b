use decode_core::testing::check_model;
use decode_core::{Model, Node, NodeId, NodeTable, Rng, Rollback, Span, TokenId};
use decode_llama_cpp::LlamaCppModel;

use crate::llama_cpp::{Gguf, load, open, params, tiny};

/// Keys and values are f16, and the kernels vary with the size of the batch.
pub(crate) const TOLERANCE: f32 = 0.15;

/// The logits after `tokens`, from an empty cache.
pub(crate) fn alone(model: &mut LlamaCppModel, tokens: &[TokenId]) -> decode_core::Result<Vec<f32>> {
    model.retain(&[])?;
    Ok(model.extend(&Node::chain(tokens, None))?.row(0)?.to_vec())
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32]) {
    let worst = actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    assert!(worst < TOLERANCE, "the logits differ by {worst}");
}

#[test]
fn the_conformance_check_passes_under_any_parameters() {
    let weights = load(&Gguf::llama(&tiny()));
    for (params, tips) in [
        (params(), 256),
        (params().with_n_seq_max(2), 2),
        (params().with_n_batch(4).with_n_ubatch(1), 4),
        (params().with_n_batch(1), 1),
        (params().with_n_ubatch(3).with_n_ctx(9.try_into().ok()), 256),
    ] {
        let mut model = LlamaCppModel::new(weights.clone(), params).unwrap();
        let limits = model.limits();
        assert_eq!((limits.tips, limits.span, limits.rollback), (tips, Span::Tree, Rollback::Truncate));
        check_model(&mut model, TOLERANCE).unwrap();
    }
}

#[test]
fn branches_share_their_prefix_and_fill_the_cache_exactly() {
    let (gguf, prompt) = (Gguf::llama(&tiny()), (3..259).collect::<Vec<TokenId>>());
    let (mut model, mut oracle) = (open(&gguf).unwrap(), open(&gguf).unwrap());
    assert_eq!((model.limits().capacity, model.limits().tips), (512, 256));
    let stem = Node::chain(&prompt, None);
    let tip = stem.last().map(Node::id);
    model.extend(&stem).unwrap();
    // A cell that `retain` failed to free would leave no room for the next round.
    for round in 0..3 {
        let leaves: Vec<_> = (0..256).map(|token| Node::new(token + round, tip)).collect();
        let rows = model.extend(&leaves).unwrap();
        for index in [0, 100, 255] {
            let path = [&prompt[..], &[leaves[index].token()]].concat();
            assert_close(rows.row(index).unwrap(), &alone(&mut oracle, &path).unwrap());
        }
        assert!(model.extend(&[Node::new(0, Some(leaves[0].id()))]).is_err_and(|error| error.is_out_of_room()));
        model.retain(tip.as_slice()).unwrap();
    }
}

/// Grows long branches from anywhere and prunes them, in a cache that is often full.
fn random_walk(gguf: &Gguf) {
    let params = params().with_n_ctx(256.try_into().ok()).with_n_batch(32).with_n_seq_max(6);
    let (mut model, mut oracle) = (LlamaCppModel::new(load(gguf), params).unwrap(), open(gguf).unwrap());
    let (mut table, mut rng, mut path) = (NodeTable::new(model.limits()), Rng::new(3), Vec::new());
    let mut below = |bound: usize| rng.next_u64() as usize % bound;
    for _ in 0..120 {
        let mut held: Vec<NodeId> = Vec::new();
        for &leaf in table.leaves() {
            held.extend(table.ancestry(leaf).nth([0, 0, 0, 2, 25][below(5)]).map(|slot| table.id(slot)));
        }
        let tokens: Vec<_> = (0..=below(20)).map(|_| below(384) as TokenId).collect();
        let nodes = Node::chain(&tokens, held.get(below(held.len() + 1)).copied());
        let Ok(&[.., last]) = table.extend(&nodes) else {
            held.retain(|_| below(3) > 0);
            table.retain(&held).unwrap();
            model.retain(&held).unwrap();
            continue;
        };
        table.path(last, &mut path);
        assert_close(model.extend(&nodes).unwrap().row(0).unwrap(), &alone(&mut oracle, &path).unwrap());
    }
}

#[test]
fn long_branches_match_an_empty_cache() {
    random_walk(&Gguf::llama(&tiny()));
}

#[test]
fn a_sliding_window_can_go_back_past_overwritten_tokens() {
    let gguf = Gguf::gemma3(&tiny(), 4);
    let (mut model, mut oracle) = (open(&gguf).unwrap(), open(&gguf).unwrap());
    check_model(&mut model, TOLERANCE).unwrap();
    random_walk(&gguf);

    // The chain's third part fills the hole that `other` leaves, and runs on into the cells of its second part.
    let tokens: Vec<TokenId> = (100..200).collect();
    let (chain, other) = (Node::chain(&tokens, None), Node::chain(&[7; 10], None));
    for nodes in [&chain[..40], &other, &chain[40..70]] {
        model.extend(nodes).unwrap();
    }
    model.retain(&[chain[69].id()]).unwrap();
    model.extend(&chain[70..]).unwrap();
    for len in [50, 100] {
        let rows = model.extend(&[Node::new(9, Some(chain[len - 1].id()))]).unwrap();
        assert_close(rows.row(0).unwrap(), &alone(&mut oracle, &[&tokens[..len], &[9]].concat()).unwrap());
    }
}
