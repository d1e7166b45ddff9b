//! Drafts, batches and threads change nothing in the answer.

use serde_json::{Value, json};

use super::{answers, generate, sequences, tiny, with};
use crate::common::simulated_tokens_per_step;

fn requests() -> Vec<Value> {
    let dry =
        json!({"type": "dry", "multiplier": 0.8, "base": 1.75, "allowed_length": 2, "last_n": 64, "breakers": []});
    let settings = [
        json!({}),
        json!({"temperature": 0.4, "top_k": 5}),
        json!({"top_p": 0.5, "min_p": 0.1, "sampler_order": "llama.cpp", "repetition_penalty": 1.1}),
        json!({"chain": [dry, {"type": "mirostat_v2", "tau": 1.0, "eta": 0.1}]}),
        json!({"stop": ["e", "th"], "min_new_tokens": 9, "no_repeat_ngram_size": 4}),
        json!({"regex": "(the river|the market|[0-9]{2}, ){3,9}", "do_sample": true}),
    ];
    let base = json!({"prompt": "the river, the market, the river, the", "max_new_tokens": 40, "seed": 3});
    settings.into_iter().map(|keys| with(&base, keys)).collect()
}

#[test]
fn every_way_of_running_gives_the_plain_answer() {
    let (plain, same) = (sequences(&answers(&["--draft", "none"], &requests())), tiny("llama"));
    for args in [
        &[][..],
        &["--draft-size", "7"],
        &["--draft-size", "3", "--draft-branching", "1"],
        &["--batch", "4"],
        &["--batch", "3", "--draft", "none"],
        &["--draft-model", &same, "--batch", "2"],
        &["--draft-model", &tiny("llama3"), "--draft", "model", "--draft-size", "3"],
    ] {
        assert_eq!(sequences(&answers(args, &requests())), plain, "{args:?}");
    }
}

#[test]
fn a_model_that_drafts_for_itself_has_every_guess_accepted() {
    let request =
        json!({"prompt": "the river", "max_new_tokens": 21, "eos_token_id": [], "draft": "model", "draft_size": 4});
    let requests = [request.clone(), with(&request, json!({"verify": "rejection", "temperature": 1.0, "seed": 1}))];
    for answer in answers(&["--draft-model", &tiny("llama")], &requests) {
        let stats = &answer["stats"];
        assert_eq!([&stats["model_calls"], &stats["drafted"], &stats["accepted"]], [5, 16, 16], "{answer}");
        assert_eq!([&stats["accept_rates"], &stats["draft_rates"]], [&json!([1.0, 1.0, 1.0, 1.0]); 2]);
    }
}

#[test]
fn advance_rates_give_simulate_the_same_tokens_per_step() {
    let request = json!({"prompt": "the river, the market, the river, the", "max_new_tokens": 60, "eos_token_id": [],
        "draft": "ngram", "draft_size": 4});
    let stats = &answers(&[], &[request])[0]["stats"];
    let count = |key: &str| stats[key].as_f64().unwrap();
    // The first call and the first token are the prompt's.
    let measured = (count("generated_tokens") - 1.0) / (count("model_calls") - 1.0);
    assert!((simulated_tokens_per_step(&stats["advance_rates"]) - measured).abs() < 1e-9, "{stats}");
    assert!(simulated_tokens_per_step(&stats["accept_rates"]) > measured, "some steps had no guess: {stats}");
}

#[test]
fn a_draft_model_with_another_vocabulary_is_refused() {
    let run = generate(&["hello", "--draft-model", "HuggingFaceTB/none/such"], "");
    assert!(run.status == Some(1) && run.stderr.contains("--draft-model") && run.stdout.is_empty(), "{run:?}");

    let folder = tempfile::tempdir().unwrap();
    for file in ["config.json", "model.safetensors"] {
        std::fs::copy(format!("{}/{file}", tiny("llama")), folder.path().join(file)).unwrap();
    }
    let mut tokenizer: Value =
        serde_json::from_slice(&std::fs::read(tiny("llama") + "/tokenizer.json").unwrap()).unwrap();
    let vocab = &mut tokenizer["model"]["vocab"];
    (vocab["a"], vocab["b"]) = (vocab["b"].clone(), vocab["a"].clone());
    std::fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    let run = generate(&["hello", "--draft-model", folder.path().to_str().unwrap()], "");
    assert!(run.status == Some(1) && run.stderr.contains("same tokenizer") && run.stdout.is_empty(), "{run:?}");
}

#[test]
fn the_ngram_cache_carries_over_and_a_damaged_one_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("drafts");
    let args = ["--ngram-cache", path.to_str().unwrap(), "--draft-size", "8", "-n", "60", "--seed", "1", "--temp", "2"];
    let accepted =
        || answers(&args, &[json!({"prompt": "rain", "eos_token_id": []})])[0]["stats"]["accepted"].as_u64().unwrap();
    let (first, second) = (accepted(), accepted());
    assert!(second > first + 20, "{first}, then {second}");

    std::fs::write(&path, "notes").unwrap();
    assert_eq!(generate(&[&args[..], &["rain"]].concat(), "").status, Some(1));
    assert_eq!(std::fs::read(&path).unwrap(), b"notes");
}
