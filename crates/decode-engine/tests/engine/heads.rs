//! Trained heads: how they are loaded and asked for, and that they change no token.

use std::collections::BTreeMap;

use decode_core::{Rng, TokenId};
use decode_engine::{Engine, LoadOptions};
use serde_json::{Value, from_value, json};

use crate::{answer, engine, options, request, results, with};

fn family(name: &str) -> String {
    format!("{}/../../xtask/tests/data/families/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn open(name: &str, options: &LoadOptions) -> Engine {
    Engine::open_with(family(name), options).unwrap()
}

#[test]
fn a_chain_of_three_takes_the_steps_that_the_references_chains_imply() {
    let attached = options().head(false).draft_model(family("mtp-qwen3_5.gguf"));
    for (name, options) in [("qwen3_5", options()), ("qwen3_5", attached), ("qwen3_5_moe", options())] {
        let cases: Vec<Value> =
            serde_json::from_slice(&std::fs::read(family(name) + "/expected.json").unwrap()).unwrap();
        let (mut engine, mut accepted) = (open(name, &options), 0);
        for case in cases {
            let tokens: Vec<TokenId> = from_value(case["token_ids"].clone()).unwrap();
            let chains: Vec<Vec<(TokenId, f32)>> = from_value(case["head_chains"].clone()).unwrap();
            let (mut newest, mut steps) = (0, 0);
            while newest + 1 < tokens.len() {
                let pairs = chains[newest].iter().zip(&tokens[newest + 1..]);
                newest += 1 + pairs.take_while(|(guess, token)| guess.0 == **token).count();
                steps += 1;
            }
            let keys = json!({"prompt_ids": case["prompt_ids"], "max_new_tokens": tokens.len()});
            let got = answer(&mut engine, with(&keys, json!({"draft": "head", "draft_size": 3, "draft_branching": 1})));
            let drafts = got.stats.drafts.unwrap();
            assert_eq!((&got.sequences[0].tokens, drafts.steps()), (&tokens, steps), "{name}");
            accepted += drafts.accepted();
        }
        assert!(accepted > 0, "{name}");
    }
}

#[test]
fn the_default_drafter_includes_the_head() {
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(family("qwen3_5/expected.json")).unwrap()).unwrap();
    let keys = json!({"prompt_ids": cases[0]["prompt_ids"], "draft_size": 4});
    let calls = |options: LoadOptions, keys| answer(&mut open("qwen3_5", &options), keys).stats.model_calls;
    let without = calls(options().head(false), keys.clone());
    assert!(calls(options(), keys.clone()) < without);
    let ngram = with(&keys, json!({"draft": "ngram"}));
    assert_eq!(calls(options(), ngram.clone()), calls(options().head(false), ngram));
}

#[test]
fn a_head_that_is_missing_or_for_another_model_is_refused() {
    for mut engine in [engine(), open("qwen3_5", &options().head(false))] {
        let error = engine.generate(request(&json!({"draft": "head"}))).unwrap_err();
        assert!(error.key() == Some("draft") && error.with_flags().contains("--draft-model"), "{error}");
    }
    let keys = json!({"draft": "head", "verify": "rejection", "temperature": 1});
    let error = open("qwen3_5", &options()).generate(request(&keys)).unwrap_err();
    assert!(error.to_string().contains("needs a draft model"), "{error}");

    let other = Engine::open_with(family("gemma3"), &options().draft_model(family("mtp-qwen3_5.gguf")));
    let message = other.unwrap_err().with_flags();
    assert!(message.starts_with("--draft-model: ") && message.contains("mtp-qwen3_5.gguf"), "{message}");
}

fn pick(rng: &mut Rng, choices: &[Value]) -> Value {
    choices[rng.next_u64() as usize % choices.len()].clone()
}

/// A request whose prompt often starts as an earlier one did, and how to draft for it.
fn random_request(rng: &mut Rng) -> (Value, Value) {
    let prompt: Vec<u64> = (0..=rng.next_u64() % 24).map(|place| 60 + rng.next_u64() % (1 + place / 3)).collect();
    let methods = [
        json!({}),
        json!({"temperature": 0.4, "top_k": 4}),
        json!({"temperature": 1, "repetition_penalty": 0.6, "scope": "a"}),
        json!({"temperature": 0.2, "num_return_sequences": 3}),
        json!({"regex": "(the river|[a-f]{1,3}, ){2,9}", "temperature": 0.5}),
        json!({"token_healing": true, "stop": ["e"]}),
    ];
    let drafts = [
        json!({}),
        json!({"draft_size": 7}),
        json!({"draft": "head"}),
        json!({"draft": "head", "draft_size": 9}),
        json!({"draft": "head", "draft_size": 3, "draft_branching": 1}),
        json!({"prediction": "the river, the river", "draft_size": 5}),
        json!({"draft": "none"}),
    ];
    let keys = json!({"prompt_ids": prompt, "seed": rng.next_u64() % 1000, "max_new_tokens": 1 + rng.next_u64() % 14});
    (with(&keys, pick(rng, &methods)), pick(rng, &drafts))
}

/// Runs `count` random requests with a head, in batches that pause for room, and each alone without one.
fn check_random_requests(name: &str, with_head: LoadOptions, count: usize) {
    let (mut plain, mut rng) = (open(name, &options().head(false)), Rng::new(count as u64));
    let mut engine = open(name, &with_head.context(110)).batch_size(4);
    let (mut expected, mut left, mut accepted, mut cached) = (BTreeMap::new(), count, 0, 0);
    while left > 0 || !engine.is_idle() {
        while left > 0 && expected.len() < 6 {
            let (keys, draft) = random_request(&mut rng);
            let alone = results(&answer(&mut plain, with(&keys, json!({"draft": "none"}))));
            let keys = with(&keys, draft);
            expected.insert(engine.submit(request(&keys)).unwrap(), (alone, keys));
            left -= 1;
        }
        for event in engine.step() {
            let id = event.id();
            let Some(outcome) = event.into_outcome() else { continue };
            let (alone, keys) = expected.remove(&id).unwrap();
            let got = outcome.unwrap_or_else(|error| panic!("{keys}: {error}"));
            assert_eq!(results(&got), alone, "{keys}");
            cached += got.stats.cached_tokens;
            accepted += got.stats.drafts.filter(|_| keys["draft"] == "head").map_or(0, |drafts| drafts.accepted());
        }
    }
    assert!(expected.is_empty() && accepted > 0 && cached > 0, "{accepted} {cached}");
}

#[test]
fn mtp_changes_no_token_of_random_requests() {
    check_random_requests("qwen3_5", options(), 1500);
    check_random_requests("qwen3_5_moe.gguf", options(), 500);
}

#[test]
fn an_assistant_or_dflash_changes_no_token_of_random_requests() {
    for (model, head) in [
        ("gemma4.gguf", "assistant.gguf"),
        ("gemma4_moe", "assistant_clusters"),
        ("muse_glimmer", "dflash"),
        ("qwen3_5", "dflash_qwen.gguf"),
    ] {
        check_random_requests(model, options().draft_model(family(&format!("../heads/{head}"))), 250);
    }
}
