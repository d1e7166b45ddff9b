//! Every kind of block, on tiny checkpoints of the families that have it.

use std::collections::HashMap;
use std::path::Path;

use decode_checkpoint::Checkpoint;
use decode_core::testing::check_model;
use decode_core::{Model, Node, NodeId, Rng, TokenId};
use decode_cpu::{CacheType, CpuModel, CpuOptions, InstructionSet, Quantization};
use serde_json::{Value, from_value};

use crate::{DATA, chain, check_long_paths, oracle, random_tokens, rows};

pub(crate) fn open(name: &str) -> Checkpoint {
    Checkpoint::open(Path::new(DATA).join("families").join(name)).unwrap()
}

fn for_each_family(check: impl Fn(&str, &Checkpoint)) {
    let folders = Path::new(DATA).join("families").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let names: Vec<_> = folders.filter(|path| path.is_dir()).map(|path| path.file_name().unwrap().to_owned()).collect();
    assert!(!names.is_empty());
    for name in names.iter().map(|name| name.to_str().unwrap()) {
        check(name, &open(name));
    }
}

#[test]
fn every_block_matches_the_oracle_on_every_instruction_set() {
    for_each_family(|name, checkpoint| {
        let tokens = random_tokens(5, 55);
        let want = oracle::logits(checkpoint.architecture(), &tokens);
        for set in InstructionSet::available() {
            let options = CpuOptions::new().threads(1).instruction_set(set);
            let got = rows(&mut CpuModel::load_with(checkpoint, &options).unwrap(), &chain(&tokens, None));
            let error = oracle::worst_error(&got, &want);
            assert!(error < 1e-4, "{name} on {}: {error}", set.name());
        }
    });
}

#[test]
fn every_family_stays_near_the_oracle_with_a_cache_of_integers() {
    for_each_family(|name, checkpoint| {
        let tokens = random_tokens(5, 55);
        let want = oracle::logits(checkpoint.architecture(), &tokens);
        for (cache_type, tolerance) in [(CacheType::I16, 1e-3), (CacheType::Q8_0, 0.05)] {
            let options = CpuOptions::new().threads(1).cache_type(cache_type);
            let got = rows(&mut CpuModel::load_with(checkpoint, &options).unwrap(), &chain(&tokens, None));
            // The median, since a rounding can send a row to other experts.
            let rows = got.chunks(1).zip(&want);
            let mut errors = Vec::from_iter(rows.map(|(got, want)| oracle::worst_error(got, &vec![want.clone()])));
            errors.sort_by(f64::total_cmp);
            assert!(errors[errors.len() / 2] < tolerance, "{name} with {cache_type}: {errors:?}");
        }
    });
}

#[test]
fn every_family_gives_the_answers_of_transformers_from_both_formats() {
    for_each_family(|name, folder| {
        let file = std::fs::read(folder.folder().join("expected.json")).unwrap();
        let cases: Vec<Value> = serde_json::from_slice(&file).unwrap();
        for (format, checkpoint) in [("safetensors", folder), ("GGUF", &open(&format!("{name}.gguf")))] {
            let mut model = CpuModel::load_with(checkpoint, &CpuOptions::new().threads(1)).unwrap();
            for case in &cases {
                let [prompt, answer]: [Vec<TokenId>; 2] =
                    ["prompt_ids", "token_ids"].map(|key| from_value(case[key].clone()).unwrap());
                let logprobs = ["prompt_logprobs", "token_logprobs"].map(|key| case[key].as_array().unwrap());
                let tokens = [prompt, answer].concat();
                let rows = rows(&mut model, &chain(&tokens, None));
                for ((row, &next), want) in rows.iter().zip(&tokens[1..]).zip(logprobs.into_iter().flatten()) {
                    let total: f64 = row.iter().map(|&logit| f64::from(logit).exp()).sum();
                    let got = f64::from(row[next as usize]) - total.ln();
                    assert!((got - want.as_f64().unwrap()).abs() < 1e-3, "{name} from {format}: {got}, not {want}");
                }
                model.retain(&[]).unwrap();
            }
        }
    });
}

#[test]
fn every_family_conforms() {
    for_each_family(|name, checkpoint| {
        let mut model = CpuModel::load_with(checkpoint, &CpuOptions::new().threads(1)).unwrap();
        check_model(&mut model, 0.0).unwrap_or_else(|error| panic!("{name}: {error}"));
    });
}

#[test]
fn long_quantised_paths_of_every_family_have_the_same_bits_in_any_call() {
    for_each_family(|_, checkpoint| {
        let len = checkpoint.architecture().context.min(300);
        check_long_paths(checkpoint, CpuOptions::new().quantize(Quantization::Q8_0), len);
    });
}

/// A model that is fed random forests, and what it should hold.
struct Forest {
    model: CpuModel,
    rng: Rng,
    paths: HashMap<NodeId, Vec<TokenId>>,
    /// The nodes from which the model has promised to go on.
    promised: Vec<NodeId>,
    anchors: Vec<NodeId>,
}

impl Forest {
    const LONGEST_PATH: usize = 150;

    fn below(&mut self, bound: usize) -> usize {
        (self.rng.next_u64() % bound as u64) as usize
    }

    /// A tip, or the place to resume at for an old anchor.
    fn start(&mut self) -> Option<NodeId> {
        let index = self.below(self.promised.len() + self.anchors.len() + 1);
        match index.checked_sub(self.promised.len()) {
            None => Some(self.promised[index]),
            Some(index) => self.model.resume_point(*self.anchors.get(index)?),
        }
    }

    /// Prompts and drafts, which are mostly chains and sometimes fork.
    fn call(&mut self) -> Vec<Node> {
        let (mut nodes, mut parent) = (Vec::<Node>::new(), self.start());
        let (count, row_in) = ([1, 4, 12, 70][self.below(4)], [1, 8][self.below(2)]);
        for _ in 0..count {
            let mut path = parent.map_or_else(Vec::new, |parent| self.paths[&parent].clone());
            if path.len() == Self::LONGEST_PATH {
                (parent, path) = (None, Vec::new());
            }
            path.push(self.below(300) as TokenId);
            let node = Node::new(path[path.len() - 1], parent)
                .with_row(self.below(row_in) == 0)
                .with_anchor(self.below(30) == 0);
            self.paths.insert(node.id(), path);
            nodes.push(node);
            parent = match self.below(16) {
                0 => self.start(),
                1 | 2 => Some(nodes[self.below(nodes.len())].id()),
                _ => Some(node.id()),
            };
        }
        let is_leaf = |node: &Node| nodes.iter().all(|other| other.parent() != Some(node.id()));
        self.promised
            .extend(nodes.iter().filter(|node| node.wants_row() || node.is_anchor() || is_leaf(node)).map(Node::id));
        self.anchors.extend(nodes.iter().filter(|node| node.is_anchor()).map(Node::id));
        nodes
    }

    fn retain_some(&mut self) {
        let tips: Vec<NodeId> = (0..=self.below(4))
            .map(|_| {
                let index = self.below(self.promised.len());
                self.promised[index]
            })
            .collect();
        self.model.retain(&tips).unwrap();
        self.promised = tips;
    }
}

fn token_by_token(model: &mut CpuModel, path: &[TokenId]) -> Vec<f32> {
    model.retain(&[]).unwrap();
    let (mut parent, mut row) = (None, Vec::new());
    for &token in path {
        let node = Node::new(token, parent);
        row = rows(model, &[node]).remove(0);
        model.retain(&[node.id()]).unwrap();
        parent = Some(node.id());
    }
    row
}

#[test]
fn random_forests_have_the_bits_of_token_by_token_decoding() {
    check_forests(CpuOptions::new());
}

#[test]
fn random_forests_keep_their_bits_with_a_cache_of_bytes() {
    check_forests(CpuOptions::new().cache_type(CacheType::Q8_0));
}

fn check_forests(options: CpuOptions) {
    for_each_family(|name, checkpoint| {
        let load = |threads| CpuModel::load_with(checkpoint, &options.clone().threads(threads).anchors(3)).unwrap();
        let (model, mut plain) = (load(2), load(1));
        let mut forest =
            Forest { model, rng: Rng::new(7), paths: HashMap::new(), promised: Vec::new(), anchors: Vec::new() };
        for round in 0..40 {
            let nodes = forest.call();
            let got = rows(&mut forest.model, &nodes);
            let wanted: Vec<_> = nodes.iter().filter(|node| node.wants_row()).collect();
            if !wanted.is_empty() {
                let index = forest.below(wanted.len());
                let want = token_by_token(&mut plain, &forest.paths[&wanted[index].id()]);
                assert!(got[index] == want, "{name} in round {round}");
            }
            if forest.below(3) > 0 {
                forest.retain_some();
            }
        }
    });
}
