//! Qwen3.5's head, against the chains that its reference gives.

use std::collections::BTreeMap;

use decode_checkpoint::{Checkpoint, Loader};
use decode_core::{Error, Guesses, Model, Node, NodeId, Scope, TokenId};
use decode_cpu::{CpuModel, CpuOptions, Quantization};
use serde_json::{Value, from_value};

use crate::families::open;
use crate::{DATA, chain, random_tokens, rows};

const VOCAB_SIZE: usize = 384;

pub(crate) fn load(checkpoint: &Checkpoint, options: CpuOptions) -> CpuModel {
    CpuModel::load_with(checkpoint, &options.threads(1)).unwrap()
}

/// The head's best three guesses in a row, for each token after its tip. The chains share their levels.
pub(crate) fn best_chains(model: &mut CpuModel, starts: &[(NodeId, TokenId)]) -> Vec<Guesses> {
    let mut nodes: Vec<_> = starts.iter().map(|&(tip, token)| Node::new(token, Some(tip))).collect();
    let mut chains = vec![Guesses::new(); starts.len()];
    for _ in 0..3 {
        let level = model.guess(&nodes, 1).unwrap();
        for ((node, chain), guesses) in nodes.iter_mut().zip(&mut chains).zip(level) {
            chain.push(guesses[0]);
            *node = Node::new(guesses[0].0, Some(node.id()));
        }
    }
    chains
}

pub(crate) fn assert_close(got: &Guesses, want: &Guesses, what: &str) {
    let is_close = |(got, want): (&(TokenId, f32), &(TokenId, f32))| got.0 == want.0 && (got.1 - want.1).abs() < 1e-3;
    assert!(got.len() == want.len() && got.iter().zip(want).all(is_close), "{what}: {got:?}, not {want:?}");
}

#[test]
fn the_chains_are_the_references_from_a_folder_a_gguf_file_and_a_file_beside_it() {
    for name in ["qwen3_5", "qwen3_5_moe"] {
        let file = std::fs::read(open(name).folder().join("expected.json")).unwrap();
        let cases: Vec<Value> = serde_json::from_slice(&file).unwrap();
        for (name, case) in
            [name, &format!("{name}.gguf")].iter().flat_map(|name| cases.iter().map(move |case| (name, case)))
        {
            let [prompt, answer]: [Vec<TokenId>; 2] =
                ["prompt_ids", "token_ids"].map(|key| from_value(case[key].clone()).unwrap());
            let want: Vec<Guesses> = from_value(case["head_chains"].clone()).unwrap();
            let mut model = load(&open(name), CpuOptions::new());

            let mut nodes = Node::chain(&prompt, None);
            for (&token, want) in answer.iter().zip(&want) {
                model.extend(&nodes).unwrap();
                let tip = nodes[nodes.len() - 1].id();
                assert_close(&best_chains(&mut model, &[(tip, token)])[0], want, name);
                model.retain(&[tip]).unwrap();
                nodes = vec![Node::new(token, Some(tip))];
            }
        }
    }
}

#[test]
fn guesses_depend_only_on_the_path() {
    let (checkpoint, tokens) = (open("qwen3_5_moe"), random_tokens(3, 130));
    let mut model = load(&checkpoint, CpuOptions::new());
    let nodes = chain(&tokens, None);
    model.extend(&nodes).unwrap();
    let starts: Vec<_> = nodes.iter().map(|node| (node.id(), 7)).collect();
    let together = best_chains(&mut model, &starts);

    // In pieces, beside dead branches, and after an anchor that another sequence has gone on from.
    let (mut model, mut tip, mut done) = (load(&checkpoint, CpuOptions::new()), None, 0);
    for size in [1, 60, 3, 17, 49] {
        let mut piece = Node::chain(&tokens[done..done + size], tip);
        piece[size - 1] = piece[size - 1].with_anchor(true);
        let detour = Node::chain(&[5, 6, 7], Some(piece[size - 1].id()));
        model.extend(&[&[Node::new(9, tip)], &piece[..], &detour].concat()).unwrap();
        (tip, done) = (Some(piece[size - 1].id()), done + size);
        assert_eq!(best_chains(&mut model, &[(tip.unwrap(), 7)])[0], together[done - 1]);
        model.retain(&[detour[2].id()]).unwrap();
    }
}

#[test]
fn the_head_changes_no_bit_of_the_model_and_counts_against_no_limit() {
    let (checkpoint, tokens) = (open("qwen3_5"), random_tokens(4, 20));
    let without = Loader::new().head(false).open(checkpoint.folder()).unwrap();
    for options in [CpuOptions::new(), CpuOptions::new().quantize(Quantization::Q8_0)] {
        let mut plain = load(&without, options.clone());
        assert!(!plain.limits().has_head);
        let want = rows(&mut plain, &chain(&tokens, None));
        let (mut model, mut tip) = (load(&checkpoint, options.context(tokens.len())), None);
        for (&token, want) in tokens.iter().zip(&want) {
            let node = Node::new(token, tip);
            assert!(rows(&mut model, &[node])[0] == *want);
            best_chains(&mut model, &[(node.id(), 1), (node.id(), 2)]);
            tip = Some(node.id());
        }
    }
}

#[test]
fn a_node_without_a_state_above_it_is_refused() {
    let mut model = load(&open("qwen3_5"), CpuOptions::new());
    let nodes = Node::chain(&[1, 2, 3], None);
    model.extend(&nodes).unwrap();
    let guess = Node::new(4, Some(nodes[2].id()));
    assert!(matches!(model.guess(&[Node::new(4, None)], 1), Err(Error::CannotGuess { .. })));
    assert!(matches!(model.guess(&[Node::new(4, Some(nodes[0].id()))], 1), Err(Error::CannotGuess { .. })));
    assert!(matches!(model.guess(&[guess, Node::new(5, Some(guess.id()))], 1), Err(Error::StaleNode { .. })));
    assert!(matches!(model.guess(&[Node::new(9999, Some(nodes[2].id()))], 1), Err(Error::UnknownToken { .. })));
    assert_eq!(model.guess(&[guess], 2).unwrap()[0].len(), 2);
    assert!(matches!(model.extend(&[Node::new(5, Some(guess.id()))]), Err(Error::StaleNode { .. })));
}

#[test]
fn a_slice_holds_the_first_tokens_and_those_that_its_own_scope_has_seen() {
    let prompts = [(Scope::new(1), Vec::from_iter(100..170)), (Scope::new(2), vec![300, 301, 5])];
    let guess_all = |options: CpuOptions| {
        let mut model = load(&open("qwen3_5"), options);
        let (mut questions, mut best) = (Vec::new(), Vec::new());
        for (scope, prompt) in &prompts {
            let nodes: Vec<_> = Node::chain(prompt, None).into_iter().map(|node| node.with_scope(*scope)).collect();
            best.push(decode_core::row::argmax(&rows(&mut model, &nodes)[0]).unwrap());
            questions.push(Node::new(3, Some(nodes[nodes.len() - 1].id())));
        }
        (model.guess(&questions, VOCAB_SIZE).unwrap(), best)
    };
    for options in [CpuOptions::new(), CpuOptions::new().quantize(Quantization::Q4_0)] {
        let ((whole, _), (sliced, best)) = (guess_all(options.clone()), guess_all(options.head_vocabulary(64)));
        for (((whole, sliced), best), (_, prompt)) in whole.iter().zip(&sliced).zip(best).zip(&prompts) {
            let logprob = |guesses: &Guesses, token| guesses.iter().find(|guess| guess.0 == token).map(|guess| guess.1);
            assert!((0..64).chain(prompt.clone()).chain([best]).all(|token| logprob(sliced, token).is_some()));
            assert!(whole.len() == VOCAB_SIZE && sliced.len() <= 64 + prompt.len() + 4);
            let shift = |token| logprob(sliced, token).unwrap() - logprob(whole, token).unwrap();
            assert!(sliced.iter().all(|&(token, _)| (shift(token) - shift(0)).abs() < 1e-4));
        }
    }
}

#[test]
fn a_quantised_head_runs_as_it_is_and_leaves_the_model_alone() {
    let (own, nodes) = (open("qwen3_5"), chain(&random_tokens(6, 30), None));
    let attached = own.clone().with_head(format!("{DATA}/heads/mtp_q8_0.gguf")).unwrap();
    for options in [CpuOptions::new(), CpuOptions::new().quantize(Quantization::Q8_0)] {
        let [own, attached] = [&own, &attached].map(|checkpoint| {
            let mut model = load(checkpoint, options.clone().head_vocabulary(64));
            let logits = rows(&mut model, &nodes);
            (logits, model.guess(&[Node::new(3, Some(nodes[29].id()))], VOCAB_SIZE).unwrap().remove(0))
        });
        assert!(own.0 == attached.0 && own.1.len() > 64);
        let [own, attached] = [own.1, attached.1].map(BTreeMap::from_iter);
        assert!(own.iter().all(|(token, logprob)| (attached[token] - logprob).abs() < 0.3));
    }
}
