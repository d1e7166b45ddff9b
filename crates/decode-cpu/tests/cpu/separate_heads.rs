//! Gemma 4's assistant and DFlash, against what transformers' own drafters guess with them.

use std::path::{Path, PathBuf};

use decode_checkpoint::Checkpoint;
use decode_core::{Guesses, Model, Node, NodeId, TokenId};
use decode_cpu::{CpuModel, CpuOptions};
use serde_json::{Value, from_value, json};

use crate::families::open;
use crate::mtp::{assert_close, best_chains, load};
use crate::{DATA, chain, random_tokens, rows};

const HEADS: [&str; 4] = ["assistant", "assistant_clusters", "dflash", "dflash_qwen"];

fn path(name: &str) -> PathBuf {
    Path::new(DATA).join("heads").join(name)
}

fn read(name: &str, file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path(name).join(file)).unwrap()).unwrap()
}

/// A head on its target. `ending` is that of their files, or empty for their folders.
fn attached(name: &str, ending: &str) -> Checkpoint {
    let target = read(name, "expected.json")["target"].as_str().unwrap().to_owned();
    open(&(target + ending)).with_head(path(&format!("{name}{ending}"))).unwrap()
}

/// Goes down the best guesses after `token`, and checks the list at each level.
fn check_levels(model: &mut CpuModel, (tip, token): (NodeId, TokenId), levels: &[Guesses], what: &str) {
    let mut node = Node::new(token, Some(tip));
    for want in levels {
        assert_close(&model.guess(&[node], want.len()).unwrap()[0], want, what);
        node = Node::new(want[0].0, Some(node.id()));
    }
}

#[test]
fn the_guesses_are_those_of_transformers_from_folders_and_gguf_files() {
    // The converter drops clusters.
    let files = ["assistant", "dflash", "dflash_qwen"].map(|name| (name, ".gguf"));
    for (name, ending) in HEADS.map(|name| (name, "")).into_iter().chain(files) {
        let (mut model, mut held) = (load(&attached(name, ending), CpuOptions::new()), Vec::<Node>::new());
        let drafts = read(name, "expected.json")["drafts"].take();
        assert_eq!(drafts.as_array().unwrap().len(), 18);
        for draft in drafts.as_array().unwrap() {
            let ids: Vec<TokenId> = from_value(draft["ids"].clone()).unwrap();
            let (&newest, earlier) = ids.split_last().unwrap();
            if held.len() + 1 != earlier.len() {
                held.clear();
            }
            let nodes = Node::chain(&earlier[held.len()..], held.last().map(Node::id));
            model.extend(&nodes).unwrap();
            held.extend(nodes);
            let (tip, levels) =
                (held[held.len() - 1].id(), from_value::<Vec<Guesses>>(draft["levels"].clone()).unwrap());
            check_levels(&mut model, (tip, newest), &levels, &format!("{name}{ending} after {}", ids.len()));
            model.retain(&[tip]).unwrap();
        }
    }
}

#[test]
fn guesses_depend_only_on_the_path() {
    let tokens = random_tokens(3, 300);
    for name in HEADS {
        let checkpoint = attached(name, "");
        let (mut model, nodes) = (load(&checkpoint, CpuOptions::new()), chain(&tokens, None));
        model.extend(&nodes).unwrap();
        let together = best_chains(&mut model, &Vec::from_iter(nodes.iter().map(|node| (node.id(), 7))));

        // In pieces that ask for few rows, beside dead branches, and from an anchor that the model has gone on from.
        let (mut model, mut tip, mut done) = (load(&checkpoint, CpuOptions::new()), None, 0);
        for size in [1, 110, 3, 17, 126, 43] {
            let mut piece = Node::chain(&tokens[done..done + size], tip);
            piece[size - 1] = piece[size - 1].with_anchor(true);
            let detour = Node::chain(&[5; 12], Some(piece[size - 1].id()));
            model.extend(&[&[Node::new(9, tip)], &piece[..], &detour].concat()).unwrap();
            (tip, done) = (Some(piece[size - 1].id()), done + size);
            let chains = best_chains(&mut model, &[(tip.unwrap(), 8), (tip.unwrap(), 7)]);
            assert_eq!(chains[1], together[done - 1], "{name} after {done}");
            model.retain(&[detour[11].id()]).unwrap();
        }
    }
}

#[test]
fn a_head_changes_no_bit_of_the_model_and_counts_against_no_limit() {
    let tokens = random_tokens(4, 20);
    for name in HEADS {
        let target = open(read(name, "expected.json")["target"].as_str().unwrap());
        let want = rows(&mut load(&target, CpuOptions::new()), &chain(&tokens, None));
        let (mut model, mut tip) = (load(&attached(name, ""), CpuOptions::new().context(tokens.len())), None);
        for (&token, want) in tokens.iter().zip(&want) {
            let node = Node::new(token, tip);
            assert!(rows(&mut model, &[node])[0] == *want, "{name}");
            best_chains(&mut model, &[(node.id(), 1), (node.id(), 2)]);
            tip = Some(node.id());
        }
    }
}

/// The head `dflash_qwen` with some keys of its config changed.
fn changed_dflash(keys: Value) -> Checkpoint {
    let (folder, mut config) = (tempfile::tempdir().unwrap(), read("dflash_qwen", "config.json"));
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    std::fs::copy(path("dflash_qwen/model.safetensors"), folder.path().join("model.safetensors")).unwrap();
    open("qwen3_5").with_head(folder.path()).unwrap()
}

#[test]
fn a_block_bounds_the_depth_and_only_a_causal_one_ignores_its_later_masks() {
    let levels = |block_size: usize, is_causal: bool| {
        let checkpoint = changed_dflash(json!({"block_size": block_size, "is_causal": is_causal}));
        let (mut model, prompt) = (load(&checkpoint, CpuOptions::new()), Node::chain(&random_tokens(5, 12), None));
        model.extend(&prompt).unwrap();
        let guesses = Node::chain(&[7; 4], Some(prompt[11].id()));
        Vec::from_iter(guesses.into_iter().map(|node| model.guess(&[node], 2).unwrap().remove(0)))
    };
    assert_eq!(Vec::from_iter(levels(3, false).iter().map(Vec::len)), [2, 2, 0, 0]);
    assert_eq!(levels(3, true)[..2], levels(16, true)[..2]);
    assert_ne!(levels(3, false)[0], levels(16, false)[0]);
    let error = CpuModel::load(&changed_dflash(json!({"block_size": 49}))).unwrap_err();
    assert!(error.to_string().contains("blocks of over 48 tokens"), "{error}");
}
