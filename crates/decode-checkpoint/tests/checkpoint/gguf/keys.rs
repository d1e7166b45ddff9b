use decode_checkpoint::Loader;
use serde_json::{Value, json};

use super::writer::layer;
use super::{converted, open};

#[test]
fn linear_scaling_slows_every_wave_and_stretches_the_context() {
    let slowing = |keys: Value| {
        let checkpoint = open(&converted("llama").set_all("llama.rope", keys)).unwrap();
        let frequencies = &checkpoint.architecture().rotaries[0].frequencies;
        (1.0 / frequencies[0], checkpoint.architecture().context)
    };
    assert_eq!(slowing(json!({"scaling.type": "linear", "scaling.factor": 4.0})), (4.0, 2048));
    assert_eq!(slowing(json!({"scale_linear": 2.0})), (2.0, 1024));
    assert_eq!(slowing(json!({"scaling.type": "none", "scaling.factor": 4.0})), (1.0, 512));
    assert_eq!(slowing(json!({"scaling.factor": 0.0})), (1.0, 512));
}

#[test]
fn a_size_may_be_given_for_each_layer() {
    let checkpoint = open(&converted("llama").set("llama.attention.head_count_kv", json!([2, 2]))).unwrap();
    assert_eq!(layer(checkpoint.architecture(), 0).0.kv_heads, 2);
}

#[test]
fn suppressed_tokens_are_those_of_the_vocabulary_in_order() {
    let checkpoint =
        open(&converted("llama").set("tokenizer.ggml.suppress_tokens", json!([9, 4, -1, 384, 9]))).unwrap();
    assert_eq!(checkpoint.architecture().suppressed_tokens, [4, 9]);
}

#[test]
fn sampling_keys_become_a_generation_config() {
    let config = |keys| {
        Value::from(open(&converted("llama").set_all("general.sampling", keys)).unwrap().generation_config().clone())
    };
    assert_eq!(
        config(json!({"temp": 0.6, "top_k": 20, "top_p": 0.95, "penalty_repeat": 1.1})),
        json!({"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.1})
    );
    assert_eq!(config(json!({"temp": 0.0})), json!({"do_sample": false, "temperature": 0.0}));
    assert_eq!(config(json!({})), json!({}));
}

#[test]
fn the_metadata_of_any_architecture_can_be_read() {
    let file = converted("llama").set("general.architecture", "mamba").set("general.sampling.top_k", 7).write();
    let metadata = Loader::new().open_metadata(&file).unwrap();
    assert_eq!((metadata.end_tokens(), &metadata.generation_config()["top_k"]), (&[1][..], &json!(7)));
    assert_eq!(metadata.tokenizer().encode("").unwrap(), [0]);
}
