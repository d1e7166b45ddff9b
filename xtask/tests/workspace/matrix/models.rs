//! The tiny checkpoints on a device, against what transformers gave for them.

use std::path::PathBuf;

use burn::tensor::{Device, Tensor};
use decode_beam::{BeamOptions, BeamSearch};
use decode_burn::BurnModel;
use decode_checkpoint::Checkpoint;
use decode_core::testing::check_model;
use decode_core::{
    Decoder, Draft, DraftLimits, Drafter, Greedy, History, Model, Node, Output, Plain, Stopper, TokenId,
};
use greedy_multi::tensor::TensorHeads;
use ngram_cache::{CacheOptions, DraftCache};
use serde_json::Value;
use spec_sampler::{DraftSizer, Speculative};

pub(crate) const MODELS: [&str; 5] = ["gpt2", "llama", "llama3", "qwen2", "qwen3"];

pub(crate) fn tiny(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/data/tiny", name].iter().collect()
}

fn families() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/data/families"].iter().collect()
}

pub(crate) fn family_names() -> Vec<String> {
    let folders = families().read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    assert!(!names.is_empty());
    names
}

pub(crate) fn family(name: &str) -> Checkpoint {
    Checkpoint::open(families().join(name)).unwrap()
}

/// What transformers gave for a family's checkpoint.
pub(crate) fn family_cases(name: &str) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(families().join(name).join("expected.json")).unwrap()).unwrap()
}

pub(crate) fn load(name: &str, device: &Device) -> BurnModel {
    BurnModel::load(&Checkpoint::open(tiny(name)).unwrap(), device).unwrap()
}

/// The entries of one list in `expected.json` that are about this model.
fn expected(list: &str, model: &str, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    let json: Value = serde_json::from_slice(&std::fs::read(tiny("expected.json")).unwrap()).unwrap();
    let entries = json[list].as_array().unwrap().iter().filter(|entry| entry["model"] == model && wanted(entry));
    let entries: Vec<_> = entries.cloned().collect();
    assert!(!entries.is_empty(), "no {list} for {model}");
    entries
}

fn ids(json: &Value) -> Vec<TokenId> {
    serde_json::from_value::<Option<_>>(json.clone()).unwrap().unwrap_or_default()
}

fn count(case: &Value, option: &str) -> usize {
    case["options"][option].as_u64().unwrap() as usize
}

fn is_greedy(case: &Value) -> bool {
    count(case, "num_beams") == 1
}

fn stopper(case: &Value) -> Stopper {
    Stopper::new(count(case, "max_new_tokens")).end_tokens(ids(&case["options"]["eos_token_id"]))
}

fn assert_close(actual: &[f32], expected: &Value, context: &Value) {
    let expected: Vec<f32> = serde_json::from_value(expected.clone()).unwrap();
    assert_eq!(actual.len(), expected.len(), "{context}");
    for (actual, expected) in actual.iter().zip(expected) {
        assert!((actual - expected).abs() <= 1e-3 * expected.abs().max(1.0), "{context}: {actual}, not {expected}");
    }
}

fn assert_output(output: &Output, case: &Value) {
    let (expect, name) = (&case["expect"], &case["name"]);
    let tokens: Vec<_> = output.sequences.iter().map(|sequence| &sequence.tokens).collect();
    assert_eq!(serde_json::json!(tokens), expect["sequences"], "{name}");
    let scores: Vec<_> = output.sequences.iter().map(|sequence| sequence.score).collect();
    assert_close(&scores, &expect["scores"], name);
    assert_close(&output.sequences[0].logprobs, &expect["token_logprobs"][0], name);
}

pub(crate) fn logits(device: &Device) {
    for name in MODELS {
        let mut model = load(name, device);
        for entry in expected("logits", name, |_| true) {
            let rows = model.extend(&Node::chain(&ids(&entry["prompt_ids"]), None)).unwrap();
            assert_close(rows.row(0).unwrap(), &entry["logits"], &entry["model"]);
        }
    }
}

pub(crate) fn conformance(device: &Device) {
    // Between them these two have every kind of layer, and the check takes hundreds of calls.
    for name in ["gpt2", "qwen3"] {
        check_model(&mut load(name, device), 1e-3).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

pub(crate) fn greedy(device: &Device) {
    for name in MODELS {
        let mut decoder = Decoder::new(load(name, device));
        for case in expected("cases", name, is_greedy) {
            let output = decoder.generate(&ids(&case["prompt_ids"]), Plain::new(Greedy, stopper(&case)));
            assert_output(&output.unwrap(), &case);
        }
    }
}

pub(crate) fn beams(device: &Device) {
    for name in MODELS {
        let mut decoder = Decoder::new(load(name, device));
        for case in expected("cases", name, |case| !is_greedy(case)) {
            let options = BeamOptions::new(count(&case, "num_beams")).results(count(&case, "num_return_sequences"));
            let search = BeamSearch::new(options, stopper(&case)).unwrap();
            assert_output(&decoder.generate(&ids(&case["prompt_ids"]), search).unwrap(), &case);
        }
    }
}

/// Runs a greedy case with drafts, of which some must be accepted and some not.
fn assert_speculates(model: BurnModel, case: &Value, drafter: impl Drafter) {
    let strategy = Speculative::new(Plain::new(Greedy, stopper(case)), drafter).sizer(DraftSizer::fixed(6).unwrap());
    let output = Decoder::new(model).generate(&ids(&case["prompt_ids"]), strategy).unwrap();
    assert_output(&output, case);
    let drafts = output.stats.drafts.as_ref().unwrap();
    assert!(0 < drafts.accepted() && drafts.accepted() < drafts.drafted(), "{}: {drafts:?}", case["name"]);
    assert!(output.stats.model_calls < output.stats.generated_tokens, "{}: {:?}", case["name"], output.stats);
}

pub(crate) fn speculation(device: &Device) {
    for name in MODELS {
        let case = &expected("cases", name, is_greedy)[0];
        // The cache knows the answer and a near miss, so its drafts branch.
        let (cache, answer) = (DraftCache::new(CacheOptions::default()).unwrap(), ids(&case["expect"]["sequences"][0]));
        let near_miss = answer.iter().enumerate().map(|(index, &token)| token ^ u32::from(index % 3 == 2));
        cache.insert(&near_miss.collect::<Vec<_>>());
        cache.insert(&answer);
        assert_speculates(load(name, device), case, cache.drafter());
    }
}

/// Stands in for trained heads: their logits are the model's own, along the known answer.
struct AnswerHeads {
    /// `[1, answer, vocab_size]`.
    logits: Tensor<3>,
}

impl Drafter for AnswerHeads {
    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
        let next = history.generated().len();
        let heads = self.logits.clone().narrow(1, next, 3.min(self.logits.dims()[1] - next));
        Ok(TensorHeads::new(heads)?.top_k(2).read()?.draft(0, limits, draft)?)
    }
}

pub(crate) fn drafts_from_heads(device: &Device) {
    let (mut model, case) = (load("llama", device), &expected("cases", "llama", is_greedy)[0]);
    let (prompt, answer) = (ids(&case["prompt_ids"]), ids(&case["expect"]["sequences"][0]));
    let nodes = Node::chain(&[&prompt[..], &answer].concat(), None);
    model.extend(&nodes.into_iter().map(|node| node.with_row(true)).collect::<Vec<_>>()).unwrap();
    let logits = model.logits().unwrap().narrow(0, prompt.len() - 1, answer.len()).unsqueeze();
    assert_speculates(model, case, AnswerHeads { logits });
}
