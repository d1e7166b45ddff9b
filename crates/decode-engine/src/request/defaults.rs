//! Which defaults give way to a request's own keys.

use serde_json::{Map, Value};

use super::keys::{BEAMS, PROCESSORS, SAMPLING};

const PROMPTS: [&str; 3] = ["prompt", "prompt_ids", "messages"];
const TEMPLATE: [&str; 4] = ["system", "tools", "chat_template_kwargs", "continue_final_message"];
const CONSTRAINTS: [&str; 4] = ["json_schema", "regex", "lark", "choices"];
/// With the sampling keys, the processors and the keys of beams, these say how tokens are picked.
const METHOD: [&str; 8] = [
    "do_sample",
    "chain",
    "sampler_order",
    "num_beams",
    "num_return_sequences",
    "force_words",
    "force_words_ids",
    "token_healing",
];

/// Adds to `keys` each default that they neither set nor contradict.
pub(super) fn fill(keys: &mut Map<String, Value>, defaults: &Map<String, Value>) {
    let contradicted = contradicted(keys, defaults);
    for (key, value) in defaults {
        if !keys.contains_key(key) && !contradicted.contains(&key.as_str()) {
            keys.insert(key.clone(), value.clone());
        }
    }
}

fn contradicted(keys: &Map<String, Value>, defaults: &Map<String, Value>) -> Vec<&'static str> {
    let sets = |names: &[&str]| names.iter().any(|&name| keys.contains_key(name));
    let is = |name: &str, value: Value| keys.get(name) == Some(&value);
    let mut names = Vec::new();

    if sets(&PROMPTS) {
        names.extend(PROMPTS);
    }
    if sets(&["prompt_ids", "messages"]) || sets(&TEMPLATE) {
        names.push("chat");
    }
    if sets(&["prompt_ids"]) {
        names.push("split_special_tokens");
    }
    if sets(&["prompt_ids"]) || is("chat", false.into()) {
        names.extend(TEMPLATE);
    }
    if keys.get("messages").is_some_and(|messages| messages[0]["role"] == "system") {
        names.push("system");
    }

    if sets(&CONSTRAINTS) {
        names.extend(CONSTRAINTS);
        names.push("token_healing");
    }
    let constraints = if sets(&CONSTRAINTS) { keys } else { defaults };
    if !constraints.contains_key("json_schema") {
        names.push("lenient_schema");
        if !constraints.contains_key("regex") && !constraints.contains_key("lark") {
            names.push("grammar_after");
        }
    }
    if sets(&["choices"]) {
        names.extend(METHOD.iter().chain(&SAMPLING).chain(&PROCESSORS).chain(&BEAMS));
    }

    if is("draft", "none".into()) {
        names.extend(["draft_size", "draft_branching", "verify"]);
    }
    names
}
