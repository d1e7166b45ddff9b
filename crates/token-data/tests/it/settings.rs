use serde_json::json;
use token_data::{Chain, Dry, Error, Preset, Processors, Stage};

use crate::traps::one_of_each;

fn refusal(stages: serde_json::Value) -> String {
    serde_json::from_value::<Chain>(stages).unwrap_err().to_string()
}

#[test]
fn nan_is_refused_in_every_field_that_can_hold_it() {
    let mut refused = 0;
    for stage in one_of_each() {
        let written = serde_json::to_value(&stage).unwrap();
        for (key, _) in written.as_object().unwrap().iter().filter(|(_, value)| value.is_f64()) {
            let mut broken = written.clone();
            broken[key] = json!("nan");
            let message = refusal(json!([broken]));
            assert!(message.starts_with(&format!("stage `{}`: `{key}` is NaN; it must be", stage.name())), "{message}");
            refused += 1;
        }
    }
    assert_eq!(refused, 28);
}

#[test]
fn a_refusal_names_the_stage_and_the_value() {
    for (stage, start) in [
        (json!({"type": "top_p", "p": -0.5}), "stage `top_p`: `p` is -0.5;"),
        (json!({"type": "min_p", "p": 1.5}), "stage `min_p`: `p` is 1.5;"),
        (json!({"type": "temp", "t": "inf"}), "stage `temp`: `t` is inf;"),
        (json!({"type": "temp", "t": "hot"}), "stage `temp`: `t` is \"hot\";"),
        (json!({"type": "top_k", "k": 1.5}), "stage `top_k`: `k` is 1.5;"),
        (json!({"type": "top_k_ties", "k": 0}), "stage `top_k_ties`: `k` is 0;"),
        (json!({"type": "typical", "p": 0.5, "min_keep": -1}), "stage `typical`: `min_keep` is -1;"),
        (json!({"type": "penalties", "repeat": 0}), "stage `penalties`: `repeat` is 0.0;"),
        (json!({"type": "penalties", "last_n": -2}), "stage `penalties`: `last_n` is -2;"),
        (json!({"type": "xtc", "probability": 2}), "stage `xtc`: `probability` is 2.0;"),
        (json!({"type": "eta_cutoff", "epsilon": 1}), "stage `eta_cutoff`: `epsilon` is 1.0;"),
        (json!({"type": "mirostat", "m": 1}), "stage `mirostat`: `m` is 1;"),
        (json!({"type": "no_repeat_ngram", "n": 0}), "stage `no_repeat_ngram`: `n` is 0;"),
        (json!({"type": "logit_bias", "bias": [[3, "nan"]]}), "stage `logit_bias`: `bias` is NaN for token 3;"),
        (json!({"type": "logit_bias", "bias": [[-1, 2]]}), "stage `logit_bias`: `bias` is [[-1, 2]];"),
        (json!({"type": "bad_words", "words": [[]]}), "stage `bad_words`: `words` is a list with an empty entry;"),
        (json!({"type": "dry", "multiplier": 1, "breakers": [[]]}), "stage `dry`: `breakers` is a list with an empty"),
        (json!({"type": "top_h", "h": 0}), "stage `top_h`: `h` is 0.0;"),
        (json!({"type": "top_h", "h": 1.5}), "stage `top_h`: `h` is 1.5;"),
        (json!({"type": "adaptive_p", "target": 1.5}), "stage `adaptive_p`: `target` is 1.5;"),
        (json!({"type": "adaptive_p", "target": 0.5, "decay": 1}), "stage `adaptive_p`: `decay` is 1.0;"),
        (json!({"type": "presence_penalty", "penalty": "inf"}), "stage `presence_penalty`: `penalty` is inf;"),
        (json!({"type": "sequence_bias", "bias": [[[], 1]]}), "stage `sequence_bias`: `bias` is a list with an empty"),
        (json!({"type": "sequence_bias", "bias": [[3, 1]]}), "stage `sequence_bias`: `bias` is [[3, 1]];"),
        (json!({"type": "top_p", "pp": 0.5}), "stage `top_p` has no field `pp`; its fields are p, min_keep"),
        (json!({"type": "top_p", "p": null}), "stage `top_p` needs `p`"),
        (json!({"type": "topp"}), "unknown stage type \"topp\"; use one of logit_bias,"),
        (json!({"p": 0.5}), "a stage has no `type`"),
        (json!("top_p"), "a stage is \"top_p\"; it must be a map"),
    ] {
        let message = refusal(json!([stage]));
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn chains_that_cannot_work_are_refused() {
    let message = |stages: Vec<Stage>| Chain::new(stages).unwrap_err().to_string();
    assert!(message(vec![Stage::top_k(5).min_keep(2)]).starts_with("stage `top_k`: `min_keep` is 2"));
    assert!(message(vec![Stage::mirostat_v2(5.0, 0.1), Stage::temp(0.5)]).ends_with("put `mirostat_v2` last"));
    assert!(message(vec![Stage::adaptive_p(0.5, 0.9), Stage::temp(0.5)]).ends_with("put `adaptive_p` last"));
    assert_eq!(message(vec![Stage::top_k(5); 257]), "the chain has 257 stages; use at most 256");
    assert!(message(vec![Stage::xtc(0.5, 0.1); 5]).ends_with("use at most 4"));
    assert!(matches!(Processors::new([Stage::top_k(5)]), Err(Error::NotAProcessor { stage: "top_k" })));
    assert!(matches!(Processors::new([Stage::repetition_penalty(-1.0)]), Err(Error::InvalidSetting { .. })));
}

#[test]
fn omitted_fields_get_their_defaults() {
    let chain: Chain =
        serde_json::from_str(r#"[{"type": "dry", "multiplier": 0.5}, {"type": "top_p", "p": 0.5}]"#).unwrap();
    let dry =
        json!({"type": "dry", "multiplier": 0.5, "base": 1.75, "allowed_length": 2, "last_n": -1, "breakers": []});
    let written = serde_json::to_value(&chain).unwrap();
    assert_eq!(written, json!([dry, {"type": "top_p", "p": 0.5, "min_keep": 0}]));
    assert_eq!(serde_json::to_value(serde_json::from_value::<Chain>(written.clone()).unwrap()).unwrap(), written);
}

#[test]
fn ids_are_checked_against_a_vocabulary_on_request() {
    for stage in [
        Stage::logit_bias([(9, 1.0)]),
        Stage::sequence_bias([([9, 1], 1.0)]),
        Stage::dry(Dry::new(1.0).breakers([[9]])),
        Stage::bad_words([[1, 9]], []),
        Stage::min_length(1, [9]),
        Stage::min_new_tokens(1, [9]),
        Stage::suppress_tokens([9]),
        Stage::begin_suppress_tokens([9]),
    ] {
        let message = stage.check_vocab_size(9).unwrap_err().to_string();
        assert!(message.starts_with(&format!("stage `{}`: token id 9 ", stage.name())), "{message}");
        let (chain, processors) = (Chain::new([stage.clone()]).unwrap(), Processors::new([stage]).unwrap());
        assert!(chain.check_vocab_size(10).is_ok() && processors.check_vocab_size(10).is_ok());
        for outcome in [chain.check_vocab_size(9), processors.check_vocab_size(9)] {
            assert!(matches!(outcome, Err(Error::UnknownToken { token: 9, vocab_size: 9, .. })));
        }
    }
}

#[test]
fn presets_give_each_librarys_order() {
    let order = |preset: &str| {
        let mut stages = [
            Stage::xtc(0.5, 0.1),
            Stage::min_p(0.1),
            Stage::temp(0.5),
            Stage::top_p(0.9),
            Stage::typical(0.9),
            Stage::top_k(9),
            Stage::top_h(0.5),
            Stage::repetition_penalty(1.1),
        ];
        preset.parse::<Preset>().unwrap().sort(&mut stages);
        stages.each_ref().map(Stage::name).join(" ")
    };
    assert_eq!(order("llama.cpp"), "repetition_penalty top_h top_k typical top_p min_p xtc temp");
    assert_eq!(order("transformers"), "repetition_penalty temp top_h top_k top_p min_p typical xtc");
    assert!(matches!("vllm".parse::<Preset>(), Err(Error::UnknownPreset { .. })));
}
