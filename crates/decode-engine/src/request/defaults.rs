//! Which defaults give way to a request's own keys.

use super::keys::{BEAMS, DraftKind, Keys, PROCESSORS, SAMPLING};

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

/// The keys whose defaults a request's own `keys` rule out.
pub(super) fn contradicted(keys: &Keys, defaults: &Keys) -> Vec<&'static str> {
    let mut names = Vec::new();

    if keys.sets_any(&PROMPTS) {
        names.extend(PROMPTS);
    }
    if keys.sets_any(&["prompt_ids", "messages"]) || keys.sets_any(&TEMPLATE) {
        names.push("chat");
    }
    if keys.prompt_ids.is_some() {
        names.push("split_special_tokens");
    }
    if keys.prompt_ids.is_some() || keys.chat == Some(false) {
        names.extend(TEMPLATE);
    }
    if keys.messages.as_deref().and_then(<[_]>::first).is_some_and(|first| first["role"] == "system") {
        names.push("system");
    }

    if keys.sets_any(&CONSTRAINTS) {
        names.extend(CONSTRAINTS);
        names.push("token_healing");
    }
    let constraints = if keys.sets_any(&CONSTRAINTS) { keys } else { defaults };
    if constraints.json_schema.is_none() {
        names.push("lenient_schema");
        if constraints.regex.is_none() && constraints.lark.is_none() {
            names.push("grammar_after");
        }
    }
    if keys.choices.is_some() {
        names.extend(METHOD.iter().chain(&SAMPLING).chain(&PROCESSORS).chain(&BEAMS));
    }

    if keys.draft == Some(DraftKind::None) {
        names.extend(["draft_size", "draft_branching", "verify"]);
    }
    names
}
