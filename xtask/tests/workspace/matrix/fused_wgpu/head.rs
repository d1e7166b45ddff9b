//! Qwen3.5's trained head, against the chains that its reference gives.

use decode_burn::{Backend, BurnModel};
use decode_core::{Error, Guesses, Model, Node, NodeId, TokenId};
use serde_json::from_value;

use crate::matrix::models::{family, family_cases};

/// Holds the head's best guesses in a row, for each token after its tip, to `expected`. The chains share their levels.
fn assert_chains(model: &mut BurnModel, starts: &[(NodeId, TokenId)], expected: &[Guesses]) {
    let mut nodes: Vec<_> = starts.iter().map(|&(tip, token)| Node::new(token, Some(tip))).collect();
    for level in 0..expected[0].len() {
        let guesses = model.guess(&nodes, 1).unwrap();
        assert_eq!(guesses.len(), expected.len());
        for ((node, guesses), chain) in nodes.iter_mut().zip(guesses).zip(expected) {
            let (token, logprob) = guesses[0];
            assert!(token == chain[level].0 && (logprob - chain[level].1).abs() < 1e-3, "{guesses:?} in {chain:?}");
            *node = Node::new(token, Some(node.id()));
        }
    }
}

#[test]
fn the_chains_are_the_references_step_by_step_and_all_at_once() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    for name in ["qwen3_5", "qwen3_5_moe"] {
        let (mut model, case) = (BurnModel::load(&family(name), &device).unwrap(), &family_cases(name)[0]);
        let [prompt, answer]: [Vec<TokenId>; 2] =
            ["prompt_ids", "token_ids"].map(|key| from_value(case[key].clone()).unwrap());
        let expected: Vec<Guesses> = from_value(case["head_chains"].clone()).unwrap();
        assert!(model.limits().has_head);

        let mut nodes = Node::chain(&prompt, None);
        for (&token, chain) in answer.iter().zip(expected.chunks(1)).take(8) {
            model.extend(&nodes).unwrap();
            let tip = nodes[nodes.len() - 1].id();
            assert_chains(&mut model, &[(tip, token)], chain);
            model.retain(&[tip]).unwrap();
            nodes = vec![Node::new(token, Some(tip))];
        }

        let nodes = Node::chain(&[&prompt[..], &answer].concat(), None);
        let nodes: Vec<_> = nodes.into_iter().map(|node| node.with_row(true)).collect();
        model.extend(&nodes).unwrap();
        let starts: Vec<_> = nodes[prompt.len() - 1..].iter().map(Node::id).zip(answer).collect();
        assert_chains(&mut model, &starts, &expected);
    }
}

#[test]
fn guesses_need_a_parent_count_against_no_limit_and_go_at_the_next_call() {
    let Some(device) = crate::matrix::device(Backend::Wgpu) else { return };
    let mut model = BurnModel::load(&family("qwen3_5"), &device).unwrap().context(3);
    let nodes = Node::chain(&[1, 2, 3], None);
    model.extend(&nodes).unwrap();
    let guess = Node::new(4, Some(nodes[2].id()));
    assert!(matches!(model.guess(&[Node::new(4, None)], 1), Err(Error::CannotGuess { .. })));
    assert!(matches!(model.guess(&[Node::new(9999, Some(nodes[2].id()))], 1), Err(Error::UnknownToken { .. })));
    assert_eq!(model.guess(&[guess], 2).unwrap()[0].len(), 2);
    assert!(matches!(model.retain(&[guess.id()]), Err(Error::StaleNode { .. })));
}
