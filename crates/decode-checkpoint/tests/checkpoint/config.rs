//! What `config.json` and `generation_config.json` can say.

use decode_checkpoint::{Block, Loader};
use serde_json::{Value, json};

use crate::common::{Folder, assert_says};
use crate::gguf::writer::layer;

#[test]
fn every_listed_end_token_counts_and_so_does_the_tokenizers() {
    let ends = |config: Value, generation: Option<Value>| {
        let mut folder = Folder::sentencepiece().config(json!({"eos_token_id": config}));
        if let Some(ids) = generation {
            folder = folder.set("generation_config.json", json!({"eos_token_id": ids}));
        }
        folder.open().map(|checkpoint| checkpoint.end_tokens().to_vec())
    };
    assert_eq!(ends(json!(2), Some(json!([2, 9]))).unwrap(), [2, 9]);
    assert_eq!(ends(json!([7, 5]), Some(json!(6))).unwrap(), [2, 5, 6, 7]);
    assert_eq!(ends(json!(5), Some(Value::Null)).unwrap(), [2, 5]);
    assert_eq!(ends(json!([5, 50256]), None).unwrap(), [2, 5]);
    assert_eq!(ends(json!(-1), Some(json!([-1, 9]))).unwrap(), [2, 9]);
    assert_eq!(ends(Value::Null, None).unwrap(), [2], "the tokenizer's own");
    assert_says(ends(json!(2), Some(json!("two"))), "generation_config.json is malformed: `eos_token_id`");
}

#[test]
fn gpt2_takes_the_names_of_other_models_for_its_sizes() {
    let checkpoint = Folder::tiny("gpt2").config(json!({"num_attention_heads": 8})).open().unwrap();
    let (attention, _) = layer(checkpoint.architecture(), 0);
    assert_eq!((attention.heads, attention.head_dim), (8, 8));
}

#[test]
fn the_generation_config_is_its_own_file_or_else_part_of_the_config() {
    let folder = Folder::tiny("llama").config(json!({"temperature": 0.5, "top_k": null}));
    let generation = |folder: &Folder| Value::from(folder.open().unwrap().generation_config().clone());
    assert_eq!(generation(&folder), json!({"temperature": 0.5, "bos_token_id": 0, "eos_token_id": 1}));
    assert_eq!(generation(&folder.set("generation_config.json", json!({"top_p": 0.9}))), json!({"top_p": 0.9}));
}

#[test]
fn metadata_needs_no_weights_and_no_known_architecture() {
    let config = json!({"model_type": "gemma3", "top_k": 3, "text_config": {"eos_token_id": [7], "top_k": 4}});
    let folder = Folder::sentencepiece().remove("model.safetensors").write("config.json", config.to_string());
    let metadata = Loader::new().open_metadata(folder.path()).unwrap();
    assert_eq!((metadata.end_tokens(), &metadata.generation_config()["top_k"]), (&[2, 7][..], &json!(3)));
    let folder = folder.remove("config.json");
    assert_eq!(Loader::new().open_metadata(folder.path()).unwrap().end_tokens(), [2]);
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    for (model, keys, words) in [
        ("llama", json!({"model_type": "mamba"}), "architecture `mamba`"),
        ("llama", json!({"architectures": ["LlamaForSequenceClassification"]}), "SequenceClassification"),
        ("llama", json!({"model_type": null, "architectures": null}), "`model_type` is missing"),
        ("llama", json!({"sliding_window": 16}), "sliding window"),
        ("qwen3", json!({"layer_types": ["full_attention", "sliding_attention"]}), "no window is switched on"),
        ("qwen3", json!({"layer_types": ["full_attention", "linear_attention"]}), "`linear_attention`"),
        ("qwen3", json!({"layer_types": ["full_attention"]}), "has 1 items for 2 layers"),
        ("llama", json!({"sliding_window": 512, "rope_scaling": {"type": "linear", "factor": 2}}), "sliding window"),
        ("llama", json!({"attention_chunk_size": 16}), "`attention_chunk_size`"),
        ("llama", json!({"is_causal": false}), "`is_causal`"),
        ("gpt2", json!({"is_causal": false}), "`is_causal`"),
        ("llama", json!({"per_layer_config": {"1": {"rms_norm_eps": 1.0}}}), "`per_layer_config`"),
        ("llama", json!({"transformers_weights": "other.safetensors"}), "`transformers_weights`"),
        ("qwen3", json!({"rope_parameters": {"full_attention": null}}), "without rotary positions"),
        ("qwen3", json!({"rope_parameters": {"rope_type": "axial"}}), "`axial`"),
        ("llama", json!({"rope_scaling": {"type": "longrope", "long_factor": [1]}}), "must have 8 numbers above 0"),
        ("llama", json!({"hidden_act": "relu"}), "`relu`"),
        ("gpt2", json!({"activation_function": "gelu"}), "`gelu`"),
        ("llama", json!({"partial_rotary_factor": 0.5}), "partial rotary"),
        ("llama", json!({"rope_parameters": {"partial_rotary_factor": 0.5}}), "partial rotary"),
        ("llama", json!({"rope_scaling": {"factor": 2}}), "`rope_type` is missing"),
        ("llama", json!({"rope_theta": 0}), "`rope_theta` is 0"),
        ("llama", json!({"quantization_config": {"quant_method": "awq"}}), "quantised"),
        ("gpt2", json!({"scale_attn_by_inverse_layer_idx": true}), "scale_attn_by_inverse_layer_idx"),
        ("gpt2", json!({"scale_attn_weights": false}), "scale_attn_weights"),
        ("gpt2", json!({"n_head": 5}), "`n_embd` (64) is not a multiple of `n_head` (5)"),
        ("llama", json!({"num_attention_heads": 0}), "`num_attention_heads` is 0"),
        ("llama", json!({"num_key_value_heads": 4}), "not a multiple of `num_key_value_heads` (4)"),
        ("llama", json!({"head_dim": 15}), "even"),
        ("llama", json!({"hidden_size": -96}), "`hidden_size`"),
        ("llama", json!({"vocab_size": null}), "`vocab_size` is missing"),
        ("llama", json!({"head_dim": 4_000_000_000_u32}), "the limit is"),
        ("llama", json!({"intermediate_size": 161}), "has shape [160, 96] and config.json needs [161, 96]"),
        ("llama", json!({"num_hidden_layers": 3}), "no tensor `layers.2."),
        ("llama", json!({"num_hidden_layers": 1}), "have a tensor `layers.1."),
        ("llama", json!({"attention_bias": true}), "q_proj.bias"),
        ("qwen2", json!({"model_type": "llama", "architectures": null}), "k_proj.bias"),
    ] {
        assert_says(Folder::tiny(model).config(keys).open(), words);
    }
}

#[test]
fn layers_have_a_window_where_transformers_uses_one() {
    let qwen = |window: Value| json!({"use_sliding_window": true, "sliding_window": window, "max_window_layers": 1});
    let alternating = ["sliding_attention", "full_attention"];
    for (model, keys, expected) in [
        ("qwen2", json!({"sliding_window": 16}), &[None; 3][..]),
        ("qwen2", json!({"use_sliding_window": true, "sliding_window": 16}), &[None; 3]),
        ("qwen2", qwen(json!(16)), &[None, Some(16), Some(16)]),
        ("qwen2", qwen(json!(512)), &[None; 3]),
        ("qwen2", qwen(Value::Null), &[None; 3]),
        ("llama", json!({"model_type": "mistral", "max_position_embeddings": 8192}), &[Some(4096); 2]),
        ("llama", json!({"model_type": "mistral", "sliding_window": 16, "use_sliding_window": false}), &[Some(16); 2]),
        (
            "llama",
            json!({"model_type": "mistral", "sliding_window": 16, "layer_types": alternating}),
            &[Some(16), None],
        ),
    ] {
        let checkpoint = Folder::tiny(model).config(keys.clone()).open().unwrap();
        let windows = checkpoint.architecture().blocks.iter().filter_map(|one| match &one.block {
            Block::Attention(attention) => Some(attention.window),
            _ => None,
        });
        assert_eq!(windows.collect::<Vec<_>>(), expected, "{keys}");
    }
}

#[test]
fn an_adapter_beside_the_weights_is_refused() {
    assert_says(Folder::tiny("llama").set("adapter_config.json", json!({"r": 8})).open(), "`adapter_config.json`");
}

#[test]
fn a_mistral_without_a_window_is_a_llama() {
    let embedding = |folder: Folder| folder.open().unwrap().architecture().embedding.to_f32().unwrap();
    for keys in [
        json!({"architectures": ["MistralForCausalLM"], "sliding_window": null, "max_position_embeddings": 8192}),
        json!({"attention_bias": true}),
    ] {
        let mistral = Folder::tiny("llama").config(json!({"model_type": "mistral"})).config(keys);
        assert!(embedding(mistral) == embedding(Folder::tiny("llama")));
    }
}

#[test]
fn json_may_start_with_a_byte_order_mark() {
    let files = ["config.json", "tokenizer.json", "model.safetensors.index.json"];
    let marked = files.into_iter().fold(Folder::tiny("llama3"), |folder, file| {
        let bytes = ["\u{feff}".as_bytes(), &folder.read(file)].concat();
        folder.write(file, bytes)
    });
    marked.open().unwrap();
}
