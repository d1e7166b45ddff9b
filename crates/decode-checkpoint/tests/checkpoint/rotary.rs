//! Rotary settings in `config.json`.

use decode_checkpoint::Architecture;
use serde_json::{Value, from_value, json};

use crate::common::{Folder, read_json};

fn model(name: &str, keys: Value) -> Architecture {
    Folder::tiny(name).config(keys).open().unwrap().architecture().clone()
}

fn frequencies(name: &str, keys: Value) -> Vec<f32> {
    model(name, keys).rotaries.remove(0).frequencies
}

#[test]
fn every_scaling_gives_the_tables_of_transformers() {
    let cases = read_json(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/rotary.json").as_ref());
    for case in cases.as_array().unwrap() {
        let model = model("llama", json!({"rope_scaling": case["scaling"]}));
        for (position, expected) in case["tables"].as_object().unwrap() {
            let (position, expected): (usize, Vec<f32>) =
                (position.parse().unwrap(), from_value(expected.clone()).unwrap());
            let rotary = model.for_context(position + 1).rotaries.remove(0);
            let actual: Vec<_> = rotary.frequencies_at(position).collect();
            let is_close = actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 2e-6 * b);
            assert!(actual.len() == expected.len() && is_close, "{case} at {position}: {actual:?}");
            assert!((f64::from(rotary.amplitude) - case["amplitude"].as_f64().unwrap()).abs() < 1e-6, "{case}");
        }
    }
}

#[test]
fn scaling_stretches_the_context_unless_the_config_has_done_so() {
    let context = |scaling| model("llama", json!({"rope_scaling": scaling})).context;
    assert_eq!(context(json!({"type": "linear", "factor": 1.5})), 768);
    assert_eq!(context(json!({"type": "dynamic", "factor": 4})), 2048);
    assert_eq!(context(json!({"type": "yarn", "factor": 4})), 2048);
    assert_eq!(context(json!({"type": "yarn", "factor": 4, "original_max_position_embeddings": 64})), 512);
    assert_eq!(model("llama3", json!({})).context, 512);
    assert_eq!(Folder::family("gemma3").open().unwrap().architecture().context, 512, "its windows are not scaled");
}

#[test]
fn long_rope_keeps_its_short_table_until_more_context_is_asked_for() {
    let short = Folder::family("phi3").open().unwrap().architecture().clone();
    let (same, long) = (short.for_context(256), short.for_context(257));
    assert_eq!((short.context, same.context, long.context), (256, 256, 512));
    assert!(same.rotaries == short.rotaries && long.rotaries != short.rotaries);
}

#[track_caller]
fn assert_close(actual: &[f32], expected: impl Fn(f64) -> f64) {
    assert_eq!(actual.len(), 8);
    for (pair, &actual) in actual.iter().enumerate() {
        assert!((f64::from(actual) / expected(pair as f64 / 8.0) - 1.0).abs() < 1e-5, "pair {pair}: {actual}");
    }
}

#[test]
fn rotary_settings_are_read_in_the_old_form_and_the_new() {
    let nested = json!({"rope_theta": null, "rope_parameters": {"rope_type": "default", "rope_theta": 500_000}});
    assert_close(&frequencies("llama", nested), |part| 500_000_f64.powf(-part));
    let linear = json!({"rope_scaling": {"type": "linear", "factor": 4}});
    assert_close(&frequencies("llama", linear), |part| 10_000_f64.powf(-part) / 4.0);
}

#[test]
fn rotary_settings_may_be_nested_by_layer_type() {
    let nested = json!({"rope_theta": null, "rope_parameters": {"full_attention": {"rope_theta": 500_000}}});
    assert_close(&frequencies("llama", nested), |part| 500_000_f64.powf(-part));
    let unused = json!({
        "layer_types": ["full_attention", "full_attention"],
        "rope_parameters": {"sliding_attention": {"rope_theta": 7}, "full_attention": {"type": "linear", "factor": 2}},
    });
    assert_close(&frequencies("llama", unused), |part| 10_000_f64.powf(-part) / 2.0);
}

#[test]
fn rotary_keys_win_over_each_other_as_in_transformers() {
    let both = |scaling| frequencies("llama", json!({"rope_parameters": {"rope_theta": 500}, "rope_scaling": scaling}));
    assert_close(&both(json!({"type": "linear", "factor": 2})), |part| 10_000_f64.powf(-part) / 2.0);
    assert_close(&both(json!({})), |part| 500_f64.powf(-part));
    // With so long an original context, every wave counts as short.
    let at_the_top = json!({"original_max_position_embeddings": 1_000_000_000});
    assert_close(&frequencies("llama3", at_the_top), |part| 50_000_f64.powf(-part));
}

#[test]
fn llama3_scaling_slows_only_long_waves() {
    assert_close(&frequencies("llama3", json!({})), |part| {
        let frequency = 50_000_f64.powf(-part);
        match std::f64::consts::TAU / frequency {
            ..16.0 => frequency,
            64.0.. => frequency / 8.0,
            wave => frequency * (1.0 / 8.0 + (64.0 / wave - 1.0) / 3.0 * 7.0 / 8.0),
        }
    });
}
