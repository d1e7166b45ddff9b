//! Each family from both formats, and in the other forms that its real files have.

use decode_checkpoint::{Architecture, Block, BlockType, Checkpoint, Routing};
use serde_json::{Map, Value, json};

use crate::common::{Folder, assert_says, read_json, reference};
use crate::compare::{assert_same, matrices};
use crate::weights::{append, remove, stored};

fn model(folder: &Folder) -> Architecture {
    folder.open().unwrap().architecture().clone()
}

fn config_of(name: &str) -> Map<String, Value> {
    read_json(&reference("families").join(name).join("config.json")).as_object().unwrap().clone()
}

fn without(name: &str, keys: &str) -> Value {
    let mut config = config_of(name);
    for key in keys.split_whitespace() {
        config.remove(key).expect(key);
    }
    config.into()
}

fn renamed(folder: Folder, rename: impl Fn(&str) -> String) -> Folder {
    folder.edit_weights(|header, _| {
        header.remove("__metadata__");
        *header = header.iter().map(|(name, entry)| (rename(name), entry.clone())).collect();
    })
}

#[test]
fn a_gguf_file_gives_the_model_that_it_was_converted_from() {
    let files = std::fs::read_dir(reference("families")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.is_file() && path.with_extension("").is_dir()).collect();
    assert!(files.len() >= 14);
    for file in files {
        println!("{}", file.display());
        let [actual, expected] = [file.clone(), file.with_extension("")].map(|path| {
            let mut model = Checkpoint::open(path).unwrap().architecture().clone();
            // Its heads are in another order, so only logits can be compared.
            model.blocks.retain(|one| !matches!(one.block, Block::DeltaNet(_)));
            model
        });
        assert_same(&actual, &expected);
    }
}

#[test]
fn keys_that_are_left_out_have_the_defaults_of_the_class() {
    for (name, keys) in [
        ("gemma3", "layer_types hidden_activation rms_norm_eps tie_word_embeddings"),
        ("gemma4", "rope_parameters hidden_activation rms_norm_eps tie_word_embeddings attention_k_eq_v"),
        ("gpt_oss", "layer_types attention_bias swiglu_alpha swiglu_limit rms_norm_eps"),
        ("granitemoehybrid", "mamba_d_conv mamba_expand mamba_conv_bias time_step_limit position_embedding_type"),
        ("lfm2_moe", "norm_eps conv_L_cache use_expert_bias norm_topk_prob routed_scaling_factor rope_parameters"),
        ("lfm3", "rope_parameters conv_L_cache use_sandwich_norm use_attention_gate tie_word_embeddings"),
        ("ministral3", "rms_norm_eps sliding_window hidden_act"),
        ("smollm3", "no_rope_layers layer_types rope_parameters tie_word_embeddings"),
    ] {
        println!("{name}");
        let shorter = Folder::family(name).write("config.json", without(name, keys).to_string());
        assert_same(&model(&shorter), &model(&Folder::family(name)));
    }
}

#[test]
fn older_keys_give_the_same_model() {
    let long_rope = &config_of("phi3")["rope_parameters"];
    let su = json!({"type": "su", "short_factor": long_rope["short_factor"], "long_factor": long_rope["long_factor"]});
    for (name, newer, older) in [
        ("gemma3", "rope_parameters layer_types", json!({"rope_scaling": {"rope_type": "linear", "factor": 8}})),
        ("gemma4_moe", "per_layer_config", json!({"global_head_dim": 32, "num_global_key_value_heads": 1})),
        ("phi3", "rope_parameters", json!({"rope_scaling": su, "partial_rotary_factor": 0.75})),
        ("qwen3_moe", "num_local_experts", json!({"num_experts": 4})),
        ("lfm2_moe", "tie_word_embeddings", json!({"tie_embedding": true})),
    ] {
        println!("{name}");
        let folder = Folder::family(name).write("config.json", without(name, newer).to_string()).config(older);
        assert_same(&model(&folder), &model(&Folder::family(name)));
    }
}

#[test]
fn a_text_model_is_read_from_among_other_towers() {
    for (name, model_type, class, prefix) in [
        ("gemma3", "gemma3", "Gemma3ForConditionalGeneration", "language_model.model."),
        ("gemma4", "gemma4", "Gemma4ForConditionalGeneration", "model.language_model."),
        ("ministral3", "mistral3", "Mistral3ForConditionalGeneration", "language_model.model."),
    ] {
        let text = without(name, "architectures tie_word_embeddings");
        let config = json!({"model_type": model_type, "architectures": [class], "tie_word_embeddings": true, "text_config": text});
        let nested = renamed(Folder::family(name), |name| name.replacen("model.", prefix, 1));
        let nested = nested.write("config.json", config.to_string()).edit_weights(|header, data| {
            append(header, data, "model.vision_tower.layers.0.weight", json!({"dtype": "I8", "shape": [1]}), &[1]);
        });
        assert_same(&model(&nested), &model(&Folder::family(name)));
    }
}

#[test]
fn experts_are_read_fused_or_one_by_one() {
    let fused = Folder::family("qwen3_moe").edit_weights(|header, data| {
        for (fused, parts, rows) in [("gate_up_proj", &["gate", "up"][..], 64), ("down_proj", &["down"], 32)] {
            let mut bytes = Vec::new();
            for (expert, part) in (0..4).flat_map(|expert| parts.iter().map(move |part| (expert, part))) {
                bytes.extend(remove(header, data, &format!("model.layers.1.mlp.experts.{expert}.{part}_proj.weight")));
            }
            let entry = json!({"dtype": "BF16", "shape": [4, rows, 32]});
            append(header, data, &format!("model.layers.1.mlp.experts.{fused}"), entry, &bytes);
        }
    });
    assert_same(&model(&fused), &model(&Folder::family("qwen3_moe")));

    let newer = renamed(Folder::family("granitemoehybrid"), |name| {
        let name = name.replace("moe.input_linear.weight", "moe.experts.gate_up_proj");
        name.replace("moe.output_linear.weight", "moe.experts.down_proj").replace("router.layer", "router")
    });
    assert_same(&model(&newer), &model(&Folder::family("granitemoehybrid")));
}

#[test]
fn mxfp4_in_safetensors_comes_as_ggml_blocks() {
    const NAME: &str = "model.layers.0.mlp.experts.gate_up_proj";
    const LEVELS: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let folder = Folder::family("gpt_oss").config(json!({"quantization_config": {"quant_method": "mxfp4"}}));
    let folder = folder.edit_weights(|header, data| {
        let noise = remove(header, data, NAME);
        let exponents: Vec<u8> = noise[..256].iter().map(|byte| 120 + byte % 16).collect();
        append(
            header,
            data,
            &format!("{NAME}_blocks"),
            json!({"dtype": "U8", "shape": [4, 64, 1, 16]}),
            &noise[..4096],
        );
        append(header, data, &format!("{NAME}_scales"), json!({"dtype": "U8", "shape": [4, 64, 1]}), &exponents);
    });
    let (header, data) = folder.weights("model.safetensors");
    let [codes, exponents] = ["blocks", "scales"].map(|part| stored(&header, &data, &format!("{NAME}_{part}")));
    let number = |row: usize, column: usize| {
        let code = usize::from(codes[16 * row + column / 2] >> (column % 2 * 4));
        LEVELS[code & 7] * if code & 8 == 0 { 1.0 } else { -1.0 } * 2_f32.powi(i32::from(exponents[row]) - 127)
    };
    let Block::Experts(block) = model(&folder).blocks.remove(1).block else { panic!("no experts") };
    for (index, expert) in block.experts.iter().enumerate() {
        for (offset, projection) in [expert.gate.as_ref().unwrap(), &expert.up].into_iter().enumerate() {
            assert_eq!(projection.weight.block_type(), Some(BlockType::Mxfp4));
            let rows = (5..32).map(|row| 64 * index + 2 * row + offset);
            let expected: Vec<_> = rows.flat_map(|row| (0..32).map(move |column| number(row, column))).collect();
            assert_eq!(projection.weight.some_rows(5..32).to_f32().unwrap(), expected);
        }
    }
}

#[test]
fn a_router_follows_its_settings() {
    let router = |name, keys| match model(&Folder::family(name).config(keys)).blocks.remove(3).block {
        Block::Experts(block) => block.router,
        other => panic!("{}", other.name()),
    };
    assert_eq!(router("qwen3_moe", json!({"norm_topk_prob": false})).routing, Routing::Softmax { normalised: false });
    let scaled = router("lfm2_moe", json!({"norm_topk_prob": false, "routed_scaling_factor": 2.5}));
    assert!(matches!(scaled.routing, Routing::Sigmoid { normalised: false, .. }) && scaled.scales == [2.5; 4]);
}

#[test]
fn a_setting_that_is_not_implemented_is_refused_by_name() {
    for (name, keys, words) in [
        ("gemma3", json!({"attn_logit_softcapping": 50}), "`attn_logit_softcapping`"),
        ("gemma3", json!({"use_bidirectional_attention": true}), "later tokens"),
        ("gemma4", json!({"use_bidirectional_attention": "all"}), "later tokens"),
        ("gemma4", json!({"per_layer_config": {"1": {"sliding_window": 3}}}), "differ in `sliding_window`"),
        ("gemma4", json!({"vocab_size_per_layer_input": 100}), "`vocab_size_per_layer_input`"),
        ("granitemoehybrid", json!({"time_step_limit": [0.001, 0.1]}), "`time_step_limit`"),
        ("granitemoehybrid", json!({"hidden_act": "gelu_new"}), "other than SiLU"),
        ("ministral3", json!({"quantization_config": {"quant_method": "fp8"}}), "`fp8`"),
        ("lfm2_moe", json!({"layer_types": ["conv", "sliding_attention"]}), "`sliding_attention`"),
    ] {
        let folder = Folder::family(name).config(keys);
        [words, "llama-cpp", "decode_llm.transformers"].into_iter().for_each(|words| assert_says(folder.open(), words));
    }
}

/// Each number in a config in turn is replaced by an extreme one.
#[test]
fn any_size_gives_an_error_or_a_model_that_can_be_read() {
    let (mut opened, mut refused) = (0, 0);
    for name in ["gemma4", "gemma4_moe", "gpt_oss", "granitemoehybrid", "lfm2_moe", "phi3", "qwen3_5_moe"] {
        let (config, mut folder) = (Value::from(config_of(name)), Folder::family(name));
        let place = if config.get("text_config").is_some() { "/text_config" } else { "" };
        let keys = config.pointer(place).unwrap().as_object().unwrap().iter().filter(|(_, value)| value.is_u64());
        for (key, size) in keys.flat_map(|(key, _)| [0, 1, 3, 1 << 24, u32::MAX].map(|size| (key, size))) {
            let mut changed = config.clone();
            changed.pointer_mut(place).unwrap()[key] = size.into();
            folder = folder.write("config.json", changed.to_string());
            let Ok(checkpoint) = folder.open() else {
                refused += 1;
                continue;
            };
            for matrix in matrices(checkpoint.architecture()) {
                matrix.read_rows(matrix.rows() - 1..matrix.rows(), &mut Vec::new()).unwrap();
            }
            opened += 1;
        }
    }
    assert!(opened > 100 && refused > 100, "{opened} opened, {refused} refused");
}
