//! Gemma 4's assistant and DFlash, which have checkpoints of their own.

use std::path::PathBuf;

use decode_checkpoint::{Block, Checkpoint, DFlash, DraftFiles, Error, Head, Loader, Result};
use serde_json::{Value, json};

use super::{assert_same_heads, editable, family, keeping, without_head};
use crate::common::{Folder, assert_says, read_json, reference};
use crate::gguf::writer::Tensor;

const TARGETS: [(&str, &str); 4] = [
    ("assistant", "gemma4"),
    ("assistant_clusters", "gemma4_moe"),
    ("dflash", "muse_glimmer"),
    ("dflash_qwen", "qwen3_5"),
];

fn head(name: &str) -> PathBuf {
    reference("heads").join(name)
}

fn attach(target: &str, folder: &Folder) -> Result<Checkpoint> {
    without_head(family(target)).with_head(folder.path())
}

/// Sets some keys of an object in a config.
fn within(folder: Folder, object: &str, keys: Value) -> Folder {
    let mut inner = read_json(&folder.path().join("config.json"))[object].take();
    inner.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    folder.config(json!({object: inner}))
}

fn dflash(checkpoint: Result<Checkpoint>) -> DFlash {
    let Some(Head::DFlash(head)) = checkpoint.unwrap().head().cloned() else { panic!("not DFlash") };
    head
}

#[test]
fn a_gguf_file_gives_the_head_that_it_was_converted_from() {
    for (name, target) in TARGETS {
        // The converter drops clusters.
        let expected = attach(target, &Folder::head(name).config(json!({"use_ordered_embeddings": false}))).unwrap();
        let mut gguf = editable(&head(&format!("{name}.gguf")));
        gguf.tensors.insert("masked_embd_ordering".into(), Tensor { shape: vec![1], type_id: 26, bytes: vec![0; 4] });
        let actual = without_head(family(&format!("{target}.gguf"))).with_head(gguf.write()).unwrap();
        assert_same_heads(&actual, &expected);
    }
}

#[test]
fn a_head_is_told_from_a_model_and_is_not_taken_for_one() {
    for path in TARGETS.into_iter().flat_map(|(name, _)| [head(name), head(&format!("{name}.gguf"))]) {
        assert_eq!(Loader::new().fetch_draft(&path).unwrap(), DraftFiles::Head(path.clone()));
        assert!(matches!(Checkpoint::open(path), Err(Error::HeadAsModel { .. })));
    }
}

#[test]
fn each_missing_tensor_is_refused_by_name() {
    for (name, target) in TARGETS {
        let (header, _) = Folder::head(name).weights("model.safetensors");
        // transformers has 1 for a layer's scalar that is left out.
        for lost in header.keys().filter(|name| !name.ends_with("__") && !name.ends_with("layer_scalar")) {
            let words = format!("it has no tensor `{}`", lost.trim_start_matches("model."));
            assert_says(attach(target, &keeping(Folder::head(name), |name| name != lost)), &words);
        }
    }
}

#[test]
fn a_head_for_another_model_is_refused() {
    let assistant = |keys| within(Folder::head("assistant"), "text_config", keys);
    let qwen = |keys| Folder::head("dflash_qwen").config(keys);
    for (target, folder, words) in [
        ("gemma4", assistant(json!({"vocab_size": 400})), "its vocabulary size is 400"),
        ("gemma4", assistant(json!({"sliding_window": 8})), "its window is 8, and the model's is 7"),
        ("gemma4", assistant(json!({"head_dim": 8})), "its width of an attention head is 8"),
        ("gemma4", Folder::head("assistant").config(json!({"backbone_hidden_size": 64})), "its width is 64"),
        ("gemma4_moe", Folder::head("assistant"), "its number of key and value heads is 1"),
        ("gemma3", Folder::head("assistant"), "no layer of Gemma 4's"),
        ("qwen3_5", qwen(json!({"vocab_size": 383})), "its vocabulary size is 383"),
        ("qwen3_5", qwen(json!({"hidden_size": 64})), "its width is 64"),
        ("gemma4", qwen(json!({})), "its number of layers is 2, and the model's is 4"),
        ("muse_glimmer", Folder::head("dflash").config(json!({"target_layer_ids": [0, 2]})), "it reads layer 2"),
        ("muse_glimmer", Folder::head("dflash").config(json!({"mask_token_id": 384})), "its mask is token 384"),
    ] {
        ["made for another model", words].into_iter().for_each(|words| assert_says(attach(target, &folder), words));
    }
}

#[test]
fn clusters_must_share_out_the_vocabulary() {
    let clusters = || Folder::head("assistant_clusters");
    assert_says(attach("gemma4_moe", &clusters().config(json!({"num_centroids": 5}))), "not a multiple");
    assert_says(attach("gemma4_moe", &clusters().config(json!({"centroid_intermediate_top_k": 13}))), "limit is 12");
    let repeated = clusters().edit_weights(|header, data| {
        let start = header["masked_embedding.token_ordering"]["data_offsets"][0].as_u64().unwrap() as usize;
        data[start..][..16].fill(0);
    });
    assert_says(attach("gemma4_moe", &repeated), "every token once");
}

#[test]
fn the_settings_of_the_first_dflash_heads_are_followed_or_refused() {
    let with = |keys| attach("qwen3_5", &within(Folder::head("dflash_qwen"), "dflash_config", keys));
    let windows = |head: &DFlash| {
        [0, 2].map(|index| if let Block::Attention(one) = &head.blocks[index].block { one.window } else { panic!() })
    };
    assert_eq!(windows(&dflash(with(json!({})))), [Some(8), None]);
    assert_eq!(windows(&dflash(with(json!({"use_sliding_window": false})))), [None, None]);
    let causal = dflash(with(json!({"use_swa": true, "swa_window_size": 5, "causal": true})));
    assert_eq!((windows(&causal), causal.is_causal), ([Some(5); 2], true));
    let scaled = dflash(with(json!({"input_embedding_scale": 2, "output_multiplier": 3, "attention_value_scale": 4})));
    assert_eq!([scaled.embedding_scale, scaled.logit_scale, scaled.blocks[0].scale], [2.0, 3.0, 4.0]);
    assert_says(with(json!({"rope_is_neox_style": false})), "interleaved");
    assert_says(with(json!({"block_size": 1})), "no token to guess");

    let scale_on = |target| dflash(attach(target, &Folder::head("dflash"))).embedding_scale;
    assert_eq!([scale_on("gemma4"), scale_on("granitemoehybrid")], [32f32.sqrt(), 1.0]);
}
