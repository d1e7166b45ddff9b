//! Requests near every limit, in a process that has 1 GB.

use std::process::Command;

use decode_core::Rng;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{lines, tiny, with};

/// An answer, of which little is kept.
#[derive(Deserialize)]
struct Outcome {
    id: String,
    error: Option<String>,
    sequences: Option<Vec<IgnoredAny>>,
}

fn large_requests() -> Vec<Value> {
    let samples = |keys| with(&json!({"num_return_sequences": 1024, "do_sample": true, "max_new_tokens": 1}), keys);
    let bad_words: Vec<_> = (0..20_000).map(|word| [word % 380 + 3, word / 380 + 3]).collect();
    let choices: Vec<_> = (0..4096).map(|number| format!("{number:07}")).collect();
    let stops: Vec<_> = (0..8000).map(|number| format!("{number:08}")).collect();
    vec![
        samples(json!({"top_logprobs": 1024, "max_new_tokens": 500})),
        samples(json!({"top_logprobs": 100})),
        samples(json!({"prompt": null, "prompt_ids": vec![5; 500], "max_new_tokens": 2})),
        samples(json!({"bad_words_ids": bad_words, "num_return_sequences": 200})),
        samples(json!({"regex": "[a-z]{900}", "max_new_tokens": 2})),
        samples(json!({"regex": "[a-z]{900}", "max_new_tokens": 500})),
        samples(json!({"num_return_sequences": 8, "draft_size": 256, "max_new_tokens": 3})),
        json!({"num_beams": 4096, "num_return_sequences": 4096, "top_logprobs": 1024, "max_new_tokens": 500}),
        json!({"num_beams": 4096, "max_new_tokens": 1}),
        json!({"choices": choices, "top_logprobs": 384}),
        json!({"choices": vec!["a"; 4096], "top_logprobs": 10}),
        json!({"stop": stops, "max_new_tokens": 2, "scope": "s".repeat(4096)}),
        json!({"prompt": "the river ".repeat(1_600_000)}),
        json!({"prediction": "the river ".repeat(200_000)}),
        json!({"category": vec![0; 499_000], "max_new_tokens": 1}),
    ]
}

#[test]
fn each_request_is_answered_or_refused_and_the_small_ones_beside_it_are_answered() {
    let (mut large, mut rng, mut requests) = (large_requests(), Rng::new(1), Vec::new());
    while !large.is_empty() {
        let keys = large.swap_remove(rng.next_u64() as usize % large.len());
        requests.push(with(&json!({"id": "large", "prompt": "rain"}), keys));
        requests.push(json!({"id": "small", "prompt": "rain", "max_new_tokens": 3}));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines(&requests)).unwrap();
    let run = Command::new("sh")
        .args(["-c", "ulimit -v 1000000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_decode"), "generate", "--json"])
        .args(["-m", &tiny("llama"), "-t", "1", "--batch", "16", "--input"])
        .arg(file.path())
        .output()
        .unwrap();
    assert_eq!(run.status.code(), Some(1), "{}", String::from_utf8_lossy(&run.stderr));

    let outcomes: Vec<Outcome> = serde_json::Deserializer::from_slice(&run.stdout).into_iter().flatten().collect();
    assert_eq!(outcomes.len(), requests.len());
    let refusals: Vec<_> = outcomes.iter().filter(|outcome| outcome.sequences.is_none()).collect();
    for Outcome { id, error, .. } in &refusals {
        let names_a_limit = error.as_ref().is_some_and(|error| error.contains("memory") || error.contains("context"));
        assert!(id == "large" && names_a_limit, "{id}: {error:?}");
    }
    assert_eq!(refusals.len(), 6, "{:#?}", refusals.iter().map(|refusal| &refusal.error).collect::<Vec<_>>());
}
