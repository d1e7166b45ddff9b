//! Flags, keys and what is refused.

use std::io::Read;

use serde_json::json;

use super::{answers, generate, sequences, tiny, with};
use crate::common::{command, decode};

#[test]
fn a_bad_request_gets_its_cause_and_the_others_still_run() {
    let bad = [
        (json!({"temprature": 1}), "did you mean \"temperature\""),
        (json!({"max_tokens": 1}), "did you mean \"max_new_tokens\""),
        (json!({"prompt": ""}), "empty"),
        (json!({"prompt": null}), "no prompt"),
        (json!({"prompt_ids": [1]}), "both set"),
        (json!({"prompt": null, "prompt_ids": []}), "empty"),
        (json!({"prompt": null, "prompt_ids": [384]}), "384 is outside the vocabulary"),
        (json!({"prompt": null, "prompt_ids": [-1]}), "-1 is not a token id"),
        (json!({"prompt": null, "prompt_ids": vec![1; 513]}), "context of 512"),
        (json!({"prompt": "a ".repeat(100_000)}), "context of 512"),
        (json!({"chat": true}), "chat template"),
        (json!({"max_new_tokens": -1}), "max_new_tokens"),
        (json!({"max_new_tokens": 1.5}), "max_new_tokens"),
        (json!({"eos_token_id": [999]}), "eos_token_id"),
        (json!({"stop": [""]}), "stop string is empty"),
        (json!({"max_time": -1}), "max_time"),
        (json!({"repetition_penalty": 0}), "repetition_penalty"),
        (json!({"bad_words_ids": [[999]]}), "bad_words_ids"),
        (json!({"sampler_order": "vllm"}), "vllm"),
        (json!({"chain": [{"type": "top_q"}]}), "top_q"),
        (json!({"chain": [], "top_k": 3}), "does not combine with chain"),
        (json!({"num_beams": 0}), "beam"),
        (json!({"num_beams": 1_000_000}), "4096"),
        (json!({"num_beams": 4, "num_beam_groups": 3, "diversity_penalty": 1}), "groups"),
        (json!({"num_beams": 2, "num_return_sequences": 3}), "3"),
        (json!({"num_beams": 2, "chain": []}), "chain"),
        (json!({"num_beams": 2, "top_p": 0.5}), "top_p"),
        (json!({"num_beams": 2, "draft": "ngram"}), "draft"),
        (json!({"num_beams": 2, "force_words": [""]}), "empty"),
        (json!({"num_beams": 2, "force_words_ids": [[999]]}), "999"),
        (json!({"num_beams": 2, "force_words_ids": [[7, 7, 8]], "max_new_tokens": 2}), "unmet"),
        (json!({"length_penalty": 2}), "length_penalty is for beam search"),
        (json!({"json_schema": {"type": "nothing"}}), "nothing"),
        (json!({"regex": "a", "lark": "start: \"a\""}), "both set"),
        (json!({"draft": "model"}), "--draft-model"),
        (json!({"verify": "rejection"}), "--draft-model"),
        (json!({"draft": "ngram", "verify": "rejection"}), "biased"),
        (json!({"draft_size": 257}), "256"),
    ];
    let good = json!({"prompt": "rain", "max_new_tokens": 3, "id": 7, "category": "c"});
    let requests: Vec<_> = bad.iter().flat_map(|(keys, _)| [with(&good, keys.clone()), good.clone()]).collect();
    for ((line, pair), (keys, cause)) in (1..).step_by(2).zip(answers(&[], &requests).chunks(2)).zip(&bad) {
        let error = pair[0]["error"].as_str().unwrap_or_else(|| panic!("{keys} was not refused"));
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(cause), "{error}");
        assert!(pair.iter().all(|answer| answer["id"] == 7 && answer["category"] == "c"));
        assert_eq!(pair[1]["stats"]["generated_tokens"], 3);
    }
}

#[test]
fn neutral_values_are_never_a_conflict() {
    let cuts = json!({"do_sample": false, "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "typical_p": 1});
    let beams = json!({"num_beam_groups": 1, "length_penalty": 1.0, "early_stopping": false, "force_words_ids": []});
    for num_beams in [1, 3] {
        let bare =
            json!({"prompt": "rain", "max_new_tokens": 8.0, "num_beams": num_beams, "draft": "none", "seed": null});
        let got = sequences(&answers(&[], &[with(&with(&bare, cuts.clone()), beams.clone()), bare]));
        assert_eq!(got[0], got[1]);
    }
}

#[test]
fn each_flag_does_what_its_key_does_and_the_key_wins() {
    let pairs = [
        (
            "--temp 0.7 --top-k 9 --seed 1 --stop zz --stop ab",
            json!({"temperature": 0.7, "top_k": 9, "seed": 1, "stop": ["zz", "ab"]}),
        ),
        ("--do-sample true --seed 2 --eos-token-id 5,6", json!({"do_sample": true, "seed": 2, "eos_token_id": [5, 6]})),
        (
            "--num-beams 3 --early-stopping never --length-penalty -1",
            json!({"num_beams": 3, "early_stopping": "never", "length_penalty": -1}),
        ),
        (
            "--num-beams 2 --force-words the --force-words [[\"a\",\"b\"]]",
            json!({"num_beams": 2, "force_words": ["the", ["a", "b"]]}),
        ),
        ("--json-schema {\"type\":\"boolean\"}", json!({"json_schema": {"type": "boolean"}})),
        (
            "--top-h 0.5 --seed 3 --num-return-sequences 2 --top-logprobs 2 --logprobs-mode processed --scope a",
            json!({"top_h": 0.5, "seed": 3, "num_return_sequences": 2, "top_logprobs": 2, "logprobs_mode": "processed"}),
        ),
        (
            "--presence-penalty -1 --frequency-penalty 2 --logit-bias {\"2\":9} --skip-special-tokens false",
            json!({"presence_penalty": -1, "frequency_penalty": 2, "logit_bias": {"2": 9}, "skip_special_tokens": false}),
        ),
        ("--choices a --choices [\"b\",\"c\"]", json!({"choices": ["a", "b", "c"]})),
        (
            "--token-healing --split-special-tokens --generation-config {\"num_beams\":2}",
            json!({"token_healing": true, "split_special_tokens": true, "num_beams": 2}),
        ),
        (
            "--json-schema {\"not\":{\"const\":1}} --lenient-schema --grammar-after a",
            json!({"json_schema": {"not": {"const": 1}}, "lenient_schema": true, "grammar_after": "a"}),
        ),
    ];
    for (flags, keys) in pairs {
        let flags: Vec<_> = flags.split(' ').collect();
        let by_flags = generate(&[&flags[..], &["rain", "--json", "-n", "12"]].concat(), "").lines();
        let by_keys =
            answers(&["-n", "1", "--prompt", "sun"], &[with(&keys, json!({"prompt": "rain", "max_new_tokens": 12}))]);
        assert_eq!(sequences(&by_flags), sequences(&by_keys), "{keys}");
    }
}

#[test]
fn generation_ends_at_the_context_and_at_the_time_limit() {
    let requests = [json!({"prompt_ids": vec![5; 509]}), json!({"prompt": "a", "max_time": 0})];
    let got = sequences(&answers(&["--eos-token-id", "[]"], &requests));
    let ends = got
        .iter()
        .map(|got| (got[0]["token_ids"].as_array().unwrap().len(), got[0]["finish_reason"].as_str().unwrap()));
    assert_eq!(ends.collect::<Vec<_>>(), [(3, "length"), (1, "time")]);
}

#[test]
fn a_failure_ends_with_status_1_and_wrong_usage_with_2() {
    for (args, status) in [
        (&["rain", "-n", "2"][..], 0),
        (&[""], 1),
        (&["--input", "no-such-file"], 1),
        (&[], 2),
        (&["rain", "--temperature", "nan"], 2),
        (&["rain", "--input", "-"], 2),
        (&["rain", "--batch", "0"], 2),
    ] {
        assert_eq!(generate(args, "").status, Some(status), "{args:?}");
    }
    let missing = decode(&["generate", "rain", "-m", "./no-such-folder"], "");
    assert!(missing.status == Some(1) && missing.stderr.contains("no-such-folder"), "{missing:?}");
}

#[test]
fn control_characters_are_spelled_out_in_text_and_kept_in_json() {
    let args = ["rain", "--regex", "a\\x1b\\[2J\\x{9b}b"];
    assert_eq!(generate(&args, "").stdout, "a\\u{1b}[2J\\u{9b}b\n");
    let json = generate(&[&args[..], &["--json"]].concat(), "");
    assert!(!json.stdout.contains(['\x1b', '\u{9b}']));
    assert_eq!(json.lines()[0]["sequences"][0]["text"], "a\x1b[2J\u{9b}b");
    assert!(!generate(&["--input", "-"], "{\"stop\": 1, \"draft\": \"\\u001b[2J\"}").stderr.contains('\x1b'));
}

#[test]
fn beams_are_printed_with_their_rank_and_score() {
    let ranked =
        generate(&["rain", "--num-beams", "3", "--num-return-sequences", "2", "--regex", "[a-z]{5}"], "").stdout;
    assert_eq!(ranked.lines().map(|line| &line[..5]).collect::<Vec<_>>(), ["1. [-", "2. [-"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = command(&["generate", "-m", &tiny("llama"), "rain"]).spawn().unwrap();
    drop(child.stdout.take());
    let mut stderr = String::new();
    child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    assert_eq!((child.wait().unwrap().code(), stderr.as_str()), (Some(0), ""));
}
