//! The reference cases, read at run time.

use std::path::Path;

use greedy_multi::Block;
use serde_json::Value;

use super::{Case, Slots, Step, assert_slots};

/// Checks the block that `select` makes of each case in the data of the crate at `crate_folder`.
pub(crate) fn check(crate_folder: &Path, mut select: impl FnMut(&Case) -> Vec<Block>) {
    let path = crate_folder.join("tests/data/greedy_multi.json");
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let cases: Vec<Value> = serde_json::from_str(&text).unwrap();
    assert!(!cases.is_empty(), "{} has no cases", path.display());
    for (index, json) in cases.iter().enumerate() {
        let blocks = select(&case(json));
        assert_eq!(blocks.len(), 1);
        assert_slots(&blocks[0], &expected(&json["expect"]), &format!("case {index} ({})", json["name"]));
    }
}

fn case(json: &Value) -> Case {
    let logits = list(&json["logits"], |row| list(row, |slot| list(slot, float)));
    let prior = list(&json["prior"], |row| list(row, token));
    let end_token = token(&json["eos"]);
    // With no rows or no slots, the case does not say how wide the vocabulary is.
    let least_vocab_size = prior.iter().flatten().fold(end_token, |most, &token| most.max(token)) as usize + 1;
    let vocab_size = logits.iter().flatten().next().map_or(least_vocab_size, Vec::len);
    let step = Step {
        shape: [logits.len(), logits.first().map_or(0, Vec::len), vocab_size],
        logits: logits.concat().concat(),
        task_loss: list(&json["task_loss"], |row| list(row, float)).concat(),
    };
    Case {
        vocab_size,
        end_token,
        max_tokens: json["max_tokens"].as_u64().unwrap().try_into().unwrap_or(usize::MAX),
        loss_threshold: Some(&json["loss_threshold"]).filter(|value| !value.is_null()).map(float),
        no_repeat: true,
        no_end_token: true,
        prior,
        finished: list(&json["finished"], flag),
        first_token: flag(&json["first_token"]),
        steps: vec![step],
    }
}

fn expected(json: &Value) -> Vec<Slots> {
    let tokens = list(&json["tokens"], |row| list(row, token));
    let slot = |row, slot, token| (token, flag(&json["valid"][row][slot]), float(&json["confidences"][row][slot]));
    let row = |(row, tokens): (usize, Vec<u32>)| (0..tokens.len()).map(|at| slot(row, at, tokens[at])).collect();
    tokens.into_iter().enumerate().map(row).collect()
}

fn list<T>(json: &Value, item: impl Fn(&Value) -> T) -> Vec<T> {
    json.as_array().unwrap().iter().map(item).collect()
}

/// A number, or one of the strings "nan", "inf" and "-inf".
fn float(json: &Value) -> f32 {
    json.as_str().map_or_else(|| json.as_f64().unwrap() as f32, |name| name.parse().unwrap())
}

fn token(json: &Value) -> u32 {
    json.as_u64().unwrap().try_into().unwrap()
}

fn flag(json: &Value) -> bool {
    json.as_bool().unwrap()
}
