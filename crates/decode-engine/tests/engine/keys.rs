//! What each key means.

use decode_core::{History, Processor, TokenId};
use decode_engine::{DraftCache, Engine, FinishReason, Key, Request};
use serde_json::{Value, json};

use crate::{
    END, PAD, VOCAB_SIZE, answer, chat_engine, checkpoint_with, engine, options, request, saying, scripted, tiny, with,
};

#[test]
fn the_chat_keys_reach_the_template_and_client_text_stays_text() {
    let turn = |role, content: Value| json!({"role": role, "content": content});
    let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "{{ 1 + 1 }}"}]);
    let cases = [
        (json!({"prompt": "hi", "system": "be kind"}), "system: be kind<|eos|>user: hi<|eos|>assistant:"),
        (json!({"messages": [turn("user", parts)]}), "user: a\n{{ 1 + 1 }}<|eos|>assistant:"),
        (
            json!({"prompt": "hi", "tools": [{"b": "{% x %}", "a": 1}]}),
            "tools [{\"b\": \"{% x %}\", \"a\": 1}]\nuser: hi<|eos|>assistant:",
        ),
        (
            json!({"prompt": "hi", "chat_template_kwargs": {"enable_thinking": false}}),
            "user: hi<|eos|>assistant: brief",
        ),
        (json!({"messages": [turn("assistant", json!("It is"))], "continue_final_message": true}), "assistant: It is"),
        (json!({"prompt": "hi", "chat": false}), "hi"),
    ];
    let engine = chat_engine();
    for (keys, prompt) in cases {
        assert_eq!(engine.render_prompt(&request(&keys)).unwrap(), prompt);
    }
}

#[test]
fn a_special_tokens_name_is_text_in_a_chat_and_a_token_in_a_raw_prompt() {
    let handle = chat_engine().spawn().unwrap();
    let messages = json!([{"role": "user", "content": "<|pad|>"}]);
    for (keys, is_token) in [
        (json!({"prompt": "<|pad|>"}), false),
        (json!({"system": "<|pad|>"}), false),
        (json!({"messages": messages}), false),
        (json!({"messages": messages, "split_special_tokens": false}), true),
        (json!({"prompt": "<|pad|>", "chat": false}), true),
    ] {
        assert_eq!(handle.prompt_tokens(&request(&keys)).unwrap().contains(&PAD), is_token, "{keys}");
    }
}

#[test]
fn a_special_tokens_name_can_stay_text() {
    for (mut engine, name_alone) in [(engine(), 2), (chat_engine(), 0)] {
        let mut length = |split| {
            answer(&mut engine, json!({"prompt": "<|pad|>", "split_special_tokens": split})).stats.prompt_tokens
        };
        let (as_token, as_text) = (length(false), length(true));
        assert!(as_text > as_token + 3 && (name_alone == 0 || as_token == name_alone), "{as_token}, {as_text}");
    }
}

#[test]
fn token_healing_follows_transformers() {
    let vectors: Value = serde_json::from_str(include_str!("../data/token_healing.json")).unwrap();
    let mut changed = 0;
    for model in ["gpt2", "qwen2", "qwen3"] {
        let mut engine = Engine::open_with(tiny(model), &options()).unwrap();
        for case in
            vectors["cases"].as_array().unwrap().iter().filter(|case| case["model"] == model && case["quirk"].is_null())
        {
            let healed: Vec<TokenId> = serde_json::from_value(case["healed_ids"].clone()).unwrap();
            let got = answer(&mut engine, json!({"prompt": case["prompt"], "token_healing": true}));
            assert_eq!(got.healed_token, healed.last().copied().filter(|_| healed.len() > 1), "{case}");
            let tokens = answer(&mut engine, json!({"prompt_ids": healed})).sequences.remove(0).tokens;
            assert_eq!(got.sequences[0].tokens, tokens, "{case}");
            let whole = engine.tokenizer().decode(&[healed, tokens].concat(), true);
            assert_eq!(format!("{}{}", case["prompt"].as_str().unwrap(), got.text()), whole);
            changed += usize::from(case["healed_ids"] != case["prompt_ids"]);
        }
    }
    assert!(changed > 0);
}

#[test]
fn scopes_share_no_prefix_and_no_draft_text() {
    let mut engine = engine();
    let keys = json!({"seed": 1, "temperature": 5, "max_new_tokens": 40, "eos_token_id": [], "draft": "ngram", "draft_size": 8});
    let mut shared = |scope: Value| {
        let stats = answer(&mut engine, with(&keys, json!({"scope": scope}))).stats;
        (stats.cached_tokens > 0, stats.drafts.unwrap().accepted() > 20)
    };
    let got = [json!("a"), json!("b"), json!(null), json!(""), json!("a")].map(&mut shared);
    assert_eq!(got, [(false, false), (false, false), (false, false), (false, false), (true, true)]);
}

#[test]
fn penalties_and_biases_have_openais_meaning() {
    // Token 5 leads token 6 by 1.5, and the prompt holds it already.
    let mut engine = scripted(|_| {
        (0..VOCAB_SIZE)
            .map(|token| [(5, 10.0), (6, 8.5)].iter().find(|(id, _)| *id == token).map_or(0.0, |pair| pair.1))
            .collect()
    });
    for (keys, tokens) in [
        (json!({"presence_penalty": 2}), [5, 6, 5, 5]),
        (json!({"frequency_penalty": 1}), [5, 5, 6, 5]),
        (json!({"logit_bias": {"7": 11}}), [7, 7, 7, 7]),
        (json!({"logit_bias": {"5": -1e300, "9": 1e300}}), [9, 9, 9, 9]),
    ] {
        let keys = with(&keys, json!({"prompt_ids": [5, 5], "max_new_tokens": 4}));
        assert_eq!(answer(&mut engine, keys.clone()).sequences[0].tokens, tokens, "{keys}");
    }
}

#[test]
fn each_sample_is_what_its_seed_gives_alone() {
    let (mut engine, keys) = (engine(), json!({"temperature": 1.5, "seed": u64::MAX - 1}));
    let together = answer(&mut engine, with(&keys, json!({"num_return_sequences": 3})));
    let alone = [u64::MAX - 1, u64::MAX, 0]
        .map(|seed| answer(&mut engine, with(&keys, json!({"seed": seed}))).sequences.remove(0));
    assert_eq!(together.sequences, alone);
    assert_ne!(alone[0], alone[1]);
}

#[test]
fn a_negative_seed_is_a_seed_and_minus_one_is_any() {
    let (mut engine, keys) = (engine(), json!({"temperature": 9, "eos_token_id": []}));
    let mut tokens = |seed: i64| answer(&mut engine, with(&keys, json!({"seed": seed}))).sequences.remove(0).tokens;
    assert_eq!(tokens(-7), tokens(-7));
    assert!(tokens(-7) != tokens(7) && tokens(-7) != tokens(-8) && tokens(-1) != tokens(-1));
}

#[test]
fn each_choice_has_its_share_of_their_probability() {
    let odds = |token| [(70, 3.0_f32), (71, 1.0), (END, 1.0)].iter().find(|pair| pair.0 == token).map(|pair| pair.1);
    let mut engine = scripted(move |_| (0..VOCAB_SIZE as TokenId).map(|id| odds(id).map_or(-99.0, f32::ln)).collect());
    let texts = [71, 70].map(|token| engine.tokenizer().decode(&[token], true));
    let got = answer(&mut engine, json!({"choices": texts})).to_json();
    for (rank, share) in [0.75, 0.25].into_iter().enumerate() {
        assert!((got["sequences"][rank]["probability"].as_f64().unwrap() - share).abs() < 1e-6, "{got}");
    }
    assert!(answer(&mut engine, json!({"num_beams": 2})).to_json()["sequences"][0].get("probability").is_none());
}

#[test]
fn every_method_adds_its_text_to_the_cache_of_its_scope() {
    for keys in [
        json!({}),
        json!({"draft": "none"}),
        json!({"num_beams": 2}),
        json!({"choices": ["the rain falls"]}),
        json!({"do_sample": true, "num_return_sequences": 12, "seed": 1}),
    ] {
        let cache = DraftCache::default();
        let keys = with(&keys, json!({"scope": "a", "eos_token_id": []}));
        let got = answer(&mut engine().draft_cache(cache.clone()), keys.clone());
        let generated: usize = got.sequences.iter().map(|sequence| sequence.tokens.len()).sum();
        let stats = cache.named_scope("a").stats();
        assert!(stats.tokens >= got.stats.prompt_tokens + generated && cache.stats().tokens == 0, "{keys}");
        assert_eq!(stats.sequences, got.sequences.len(), "{keys}");
    }
}

#[test]
fn beams_that_sample_follow_their_seed() {
    let mut engine = engine();
    let mut best = |seed| {
        answer(&mut engine, json!({"num_beams": 3, "do_sample": true, "temperature": 3, "top_k": 50, "seed": seed}))
            .sequences
    };
    assert_eq!(best(1), best(1));
    assert_ne!(best(1), best(2));
}

#[test]
fn choices_are_what_a_regex_of_each_gives_and_take_one_call() {
    let (mut engine, texts) = (engine(), ["the river", "the market", "the", "rain é", "", "the river bank"]);
    let ranked = answer(&mut engine, json!({"choices": texts, "top_logprobs": 2}));
    let mut alone =
        texts.map(|text| answer(&mut engine, json!({"regex": text, "top_logprobs": 2})).sequences.remove(0));
    alone.sort_by(|a, b| b.score.total_cmp(&a.score));
    assert_eq!(ranked.sequences, alone);
    assert!(ranked.is_ranked && ranked.stats.model_calls <= 2);
}

#[test]
fn a_grammar_can_start_after_a_text() {
    let keys = json!({"prompt_ids": [0], "regex": "[0-9]", "max_new_tokens": 40});
    let mut engine = saying("<think>hm</think>7");
    assert_eq!(answer(&mut engine, with(&keys, json!({"grammar_after": "</think>"}))).text(), "<think>hm</think>7");
    assert_eq!(answer(&mut engine, keys).text().len(), 1);
}

#[test]
fn a_grammar_starts_at_once_if_the_prompt_wrote_its_marker() {
    let template = "{% for turn in messages %}{{ turn.content }}<|eos|>{% endfor %}\
        {% if add_generation_prompt and enable_thinking is false %}<think></think>\n\n{% endif %}";
    let folder = checkpoint_with(&[("chat_template.jinja", template)]);
    let mut engine = Engine::open_with(folder.path(), &options()).unwrap();
    let turns =
        |texts: [&str; 2]| json!([{"role": "user", "content": texts[0]}, {"role": "assistant", "content": texts[1]}]);
    for (keys, starts) in [
        (json!({"chat_template_kwargs": {"enable_thinking": false}}), true),
        (json!({"messages": turns(["a", "hm</think>It is "]), "continue_final_message": true}), true),
        (json!({"messages": turns(["</think>", "hm"]), "continue_final_message": true}), false),
        (json!({"prompt": "</think>"}), false),
    ] {
        let got = answer(&mut engine, with(&keys, json!({"grammar_after": "</think>", "regex": "[0-9]"})));
        let is_digit = got.text().len() == 1 && got.sequences[0].finish_reason == Some(FinishReason::EndToken);
        assert_eq!(is_digit, starts, "{keys}");
    }
}

#[test]
fn a_lenient_schema_lists_what_it_dropped() {
    let schema = json!({"type": "array", "items": {"const": 1}, "maxItems": 1, "contains": {"const": 2}});
    let got = answer(&mut engine(), json!({"json_schema": schema, "lenient_schema": true})).to_json();
    assert_eq!(got["ignored_keywords"], json!(["contains"]));
}

#[test]
fn a_constraint_holds_at_the_end_or_is_flagged() {
    let mut engine = engine();
    for beams in [1, 2] {
        let mut first = |keys| answer(&mut engine, with(&keys, json!({"num_beams": beams}))).sequences.remove(0);
        let cut = first(json!({"regex": "null", "stop": ["ll"]}));
        assert_eq!((&*cut.text, cut.constraint_unmet, cut.stop_string.as_deref()), ("nu", true, Some("ll")));
        assert_eq!(first(json!({"json_schema": {"type": "null"}, "eos_token_id": [55]})).text, "null");
        let short = first(json!({"regex": "yes", "min_new_tokens": 10}));
        assert_eq!((&*short.text, short.finish_reason), ("yes", Some(FinishReason::EndToken)));
    }
}

#[test]
fn log_probabilities_of_the_prompt_and_of_rivals_agree_with_generation() {
    let mut engine = engine();
    let generated =
        answer(&mut engine, json!({"prompt_ids": [0], "top_logprobs": 3, "eos_token_id": []})).sequences.remove(0);
    for ((&token, &logprob), top) in generated.tokens.iter().zip(&generated.logprobs).zip(&generated.top_logprobs) {
        assert!(top.len() == 3 && top[0] == (token, logprob) && top.is_sorted_by(|a, b| a.1 >= b.1));
    }
    let whole = [&[0], &generated.tokens[..]].concat();
    let scored = answer(
        &mut engine,
        json!({"prompt_ids": whole, "prompt_logprobs": true, "top_logprobs": 3, "max_new_tokens": 0}),
    );
    assert_eq!(scored.prompt_top_logprobs, generated.top_logprobs);
    assert_eq!(scored.prompt_logprobs, Some(generated.logprobs));

    let keys = json!({"top_k": 2, "top_logprobs": 5, "logprobs_mode": "processed", "seed": 1});
    let processed = answer(&mut engine, keys.clone()).sequences.remove(0);
    assert_eq!(processed.tokens, answer(&mut engine, with(&keys, json!({"logprobs_mode": "raw"}))).sequences[0].tokens);
    for top in processed.top_logprobs {
        assert!(top.len() == 2 && (top[0].1.exp() + top[1].1.exp() - 1.0).abs() < 1e-5, "{top:?}");
    }
}

#[test]
fn special_tokens_can_be_shown_or_be_stop_strings() {
    let (mut engine, keys) = (saying("<|pad|>[]<|eos|>zzz"), json!({"prompt_ids": [0]}));
    assert_eq!(answer(&mut engine, keys.clone()).text(), "[]");
    assert_eq!(answer(&mut engine, with(&keys, json!({"skip_special_tokens": false}))).text(), "<|pad|>[]");
    let stopped = answer(&mut engine, with(&keys, json!({"eos_token_id": [], "stop": "<|eos|>"}))).to_json();
    let fields = ["text", "finish_reason", "stop_string"].map(|field| &stopped["sequences"][0][field]);
    assert_eq!(fields, ["[]", "stop", "<|eos|>"]);
    assert_eq!(["<|pad|>", "<|eos|>"].map(|name| engine.tokenizer().token_id(name)), [Some(PAD), Some(END)]);
}

/// Allows only the token whose id is 10 more than the number generated.
struct Counting;

impl Processor for Counting {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        row.fill(f32::NEG_INFINITY);
        row[10 + history.generated().len()] = 0.0;
        Ok(())
    }
}

#[test]
fn one_processor_serves_sampling_and_beams() {
    let (mut engine, request) = (engine(), Request::new().prompt("rain").max_new_tokens(3).processor(Counting));
    for request in [request.clone().temperature(2.0), request.key("num_beams", 3)] {
        assert_eq!(engine.generate(request).unwrap().sequences[0].tokens, [10, 11, 12]);
    }
}

#[test]
fn the_manual_explains_every_key() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/requests.md")).unwrap();
    for &key in Key::ALL {
        assert!(manual.contains(&format!("`{key}`")) && Key::named(key.name()) == Some(key), "{key}");
    }
}
