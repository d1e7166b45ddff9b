//! Trained heads as `--draft-model`.

use serde_json::{Value, json};

use super::{lines, sequences, with};
use crate::common::{DATA, Run, decode};

fn run(model: &str, args: &[&str], requests: &[Value]) -> Run {
    let model = format!("{DATA}/families/{model}");
    decode(&[&["generate", "-m", &model, "-t", "1", "--json", "--input", "-"], args].concat(), lines(requests))
}

/// Greedy and sampled requests for the prompts that the heads have half learned.
fn requests(model: &str) -> Vec<Value> {
    let file = std::fs::read(format!("{DATA}/families/{model}/expected.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&file).unwrap();
    let methods = [json!({}), json!({"temperature": 0.3, "seed": 1}), json!({"regex": "[a-z ]{9,30}"})];
    let request = |case: &Value| json!({"prompt_ids": case["prompt_ids"], "max_new_tokens": 20});
    methods.iter().flat_map(|method| cases.iter().map(|case| with(&request(case), method.clone()))).collect()
}

#[test]
fn an_assistant_or_dflash_saves_calls_and_changes_no_token() {
    for (model, head, ending) in [
        ("gemma4", "assistant", ".gguf"),
        ("gemma4_moe", "assistant_clusters", ""),
        ("muse_glimmer", "dflash", ""),
        ("qwen3_5", "dflash_qwen", ".gguf"),
    ] {
        let (requests, head) = (requests(model), format!("{DATA}/heads/{head}{ending}"));
        let answers = |args: &[&str]| run(&format!("{model}{ending}"), args, &requests).lines();
        let plain = answers(&["--draft", "none"]);
        assert_eq!(plain.len(), requests.len());
        let alone = answers(&["--draft-model", &head, "--draft", "head", "--draft-size", "5"]);
        let joined = answers(&["--draft-model", &head, "--batch", "3"]);
        assert_eq!([sequences(&alone), sequences(&joined)], [sequences(&plain), sequences(&plain)], "{head}");
        let calls = |answers: &[Value]| answers[0]["stats"]["model_calls"].as_u64().unwrap();
        assert!(calls(&alone) + 2 < calls(&plain), "{head}: {}", alone[0]);
    }
}

#[test]
fn a_head_is_refused_as_the_model_and_beside_another_model() {
    for ending in ["", ".gguf"] {
        let as_model = run(&format!("../heads/dflash{ending}"), &[], &[]);
        assert!(as_model.status == Some(1) && as_model.stderr.contains("is a trained head"), "{as_model:?}");
        let misfit = run("gemma3", &["--draft-model", &format!("{DATA}/heads/assistant{ending}")], &[]);
        assert!(misfit.status == Some(1) && misfit.stderr.contains("made for another model"), "{misfit:?}");
    }
}
