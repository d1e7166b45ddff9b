//! What the engine's request keys cost, beside plainer requests.

use anyhow::Result;
use serde_json::{Value, json};

use super::answers::Answers;
use super::{MODEL, Outcome, Row, Target, binary, figure};
use crate::shell::{self, command};

const SAMPLES: usize = 4;
const COUNTRIES: &str = "Argentina Brazil Canada Denmark Egypt France Ghana Hungary India Japan Kenya Laos Mexico \
    Norway Oman Portugal Qatar Romania Spain Thailand";

pub(super) fn run() -> Result<Outcome> {
    let story = |count: usize| {
        json!({"id": count.to_string(), "prompt": "Tell me a story about a lighthouse keeper.", "temperature": 0.8,
            "seed": 1, "max_new_tokens": 96, "eos_token_id": [], "num_return_sequences": count, "draft": "none"})
    };
    let question = "Which country has the capital Lisbon? Answer with its name.";
    let countries: Vec<_> = COUNTRIES.split_whitespace().collect();
    let mut requests = vec![story(1), story(SAMPLES), story(SAMPLES), story(1)];
    requests.push(json!({"id": "choices", "prompt": question, "choices": countries}));
    requests.extend(countries.iter().map(|country| json!({"id": "regexes", "prompt": question, "regex": country})));
    // Each request has a scope of its own, so that none finds its prompt in the cache. The regexes may share theirs.
    for (index, request) in requests.iter_mut().enumerate().filter(|(_, request)| request["id"] != "regexes") {
        request["scope"] = index.to_string().into();
    }
    let answers = Answers::to(MODEL, &requests.iter().map(Value::to_string).collect::<Vec<_>>(), "")?;
    let time = |id: &str| answers.sum(id, "prefill_ms") + answers.sum(id, "decode_ms");
    let calls = |id: &str| answers.sum(id, "model_calls");

    let overhead = shell::read_json(command(binary("engine_overhead"), "").arg(MODEL))?;
    let micros = |key| figure(&overhead, &json!({}), key);
    Ok(Ok(vec![
        Row::new(
            "4 samples of one prompt",
            "ms",
            time("4") / 2.0,
            ("one sample", time("1") / 2.0),
            Target::AtMost(1.5),
        ),
        Row::new(
            "20 `choices`, with the prompt",
            "calls",
            calls("choices"),
            ("a `regex` for each", calls("regexes")),
            Target::Within(2.0),
        ),
        Row::new(
            "20 `choices`, with the prompt",
            "ms",
            time("choices"),
            ("a `regex` for each", time("regexes")),
            Target::Lower,
        ),
        Row::new(
            "A step's time outside the model",
            "µs",
            micros("engine_us")?,
            ("the whole step", micros("step_us")?),
            Target::AtMost(0.01),
        ),
    ]))
}
