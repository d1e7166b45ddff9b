//! The command gives transformers' answers.

use serde_json::{Value, json};

use super::{lines, tiny, with};
use crate::common::{DATA, decode};

fn cases(file: &str, model: &str) -> Vec<Value> {
    let file: Value = serde_json::from_slice(&std::fs::read(format!("{DATA}/{file}")).unwrap()).unwrap();
    let cases: Vec<_> =
        file["cases"].as_array().unwrap().iter().filter(|case| case["model"] == model).cloned().collect();
    assert!(!cases.is_empty());
    cases
}

fn check(model: &str, cases: &[Value]) {
    let request = |case: &Value| {
        let mut request = with(&case["options"], json!({"prompt": case["prompt"], "chat": case["chat"] == true}));
        request.as_object_mut().unwrap().remove("pad_token_id");
        if request["eos_token_id"].is_null() {
            request["eos_token_id"] = json!([]);
        }
        request
    };
    let run = decode(
        &["generate", "-m", model, "--json", "--input", "-"],
        lines(&cases.iter().map(request).collect::<Vec<_>>()),
    );
    assert_eq!((run.status, run.lines().len()), (Some(0), cases.len()), "{run:?}");
    for (case, answer) in cases.iter().zip(run.lines()) {
        let (name, expect) = (&case["name"], &case["expect"]);
        let field = |key| {
            answer["sequences"].as_array().unwrap().iter().map(|sequence| sequence[key].clone()).collect::<Value>()
        };
        let close = |got: &Value, want: &Value| {
            let numbers = |list: &Value| serde_json::from_value::<Vec<f64>>(list.clone()).unwrap();
            numbers(got).iter().zip(numbers(want)).all(|(got, want)| (got - want).abs() <= 1e-3 * want.abs().max(1.0))
        };
        assert_eq!(answer["stats"]["prompt_tokens"], case["prompt_ids"].as_array().unwrap().len(), "{name}");
        if case["compare"] == "at_least" {
            let (got, want) = (field("score")[0].as_f64().unwrap(), expect["scores"][0].as_f64().unwrap());
            assert!(got >= want - 1e-3 * want.abs().max(1.0), "{name}");
            continue;
        }
        assert_eq!(field("token_ids"), expect["sequences"], "{name}");
        assert!(close(&field("score"), &expect["scores"]), "{name}");
        assert!(close(&field("token_logprobs")[0], &expect["token_logprobs"][0]), "{name}");
        assert!(expect["text"].is_null() || field("text") == expect["text"], "{name}");
    }
}

#[test]
fn the_tiny_checkpoints_give_the_answers_of_transformers() {
    for name in ["llama", "llama3", "qwen2", "qwen3", "gpt2"] {
        check(&tiny(name), &cases("tiny/expected.json", name));
    }
}

#[test]
#[ignore = "downloads two models; `cargo xtask ci` runs it"]
fn real_models_give_the_answers_of_transformers() {
    for model in ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"] {
        check(model, &cases("generate.json", model));
    }
}

#[test]
#[ignore = "downloads a model; `cargo xtask ci` runs it"]
fn a_real_chat_streams_speculates_and_reuses_its_first_turn() {
    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    let prompt = "Repeat this sentence: The harbour ferry leaves every twenty minutes from the north pier.";
    let text = decode(&["generate", "-m", MODEL, "-n", "40", prompt], "");
    assert!(text.stderr.contains("tokens/s") && text.stderr.contains("drafts accepted"), "{text:?}");
    assert!(!text.stderr.contains("; 0 of"), "{text:?}");

    let turn = |role, content| json!({"role": role, "content": content});
    let answer = text.stdout.strip_suffix('\n').unwrap();
    let chat = [turn("user", prompt), turn("assistant", answer), turn("user", "Thanks.")];
    let requests = [json!({"messages": chat[..1], "draft": "none"}), json!({"messages": chat})];
    let turns = decode(&["generate", "-m", MODEL, "-n", "40", "--json", "--input", "-"], lines(&requests)).lines();
    assert_eq!(turns[0]["sequences"][0]["text"], answer);
    let count = |turn: usize, key| turns[turn]["stats"][key].as_u64().unwrap();
    assert_eq!(count(1, "cached_tokens"), count(0, "prompt_tokens") + count(0, "generated_tokens") - 1);
}
